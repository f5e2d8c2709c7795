import shutil

from tests.support.needs import need_fence


def test_the_demo_merges_shrugs_off_a_failure_and_stops_a_write(pidexd):
    need_fence("overlay")
    done = pidexd.cli("demo")

    assert done.returncode == 0, done.stderr
    for shown in (
        "small local programs, not models",
        "evidence verified",
        "auth-failed",
        "Withdrawn by local-program/patterns: A page past the end",
        'WHERE name = ?", (name,))',
        "Applied to shop/users.py",
        "Gate: needs-correction",
        "Gate: blocked (write-fence-violation)",
        "the stray write never reached it",
    ):
        assert shown in done.stdout
    assert not pidexd.state.exists()


def test_without_bubblewrap_it_uses_the_manifest_fence(pidexd, tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/git").symlink_to(shutil.which("git"))
    done = pidexd.cli("demo", environment={"PATH": str(tmp_path / "bin")})

    assert done.returncode == 0, done.stderr
    assert "manifest fence" in done.stdout
    assert "Gate: blocked (write-fence-violation)" in done.stdout
    assert "could not prevent it" in done.stdout
