"""Every lane can write to its HOME, and the real one does not change."""

from pidexd.config.places import Places
from tests.execution.rig import contents, under
from tests.support.project import Project

WRITES = """set -e; cd; cat notes/today .tool/state/count
echo new > .newrc; echo more >> .toolrc; echo 2 > .tool/state/count
mkdir -p .cache/tool .local/share/tool "$XDG_CONFIG_HOME/tool"; cat .toolrc; cd - >/dev/null"""


def furnish(home):
    for name, text in {"notes/today": "notes", ".tool/state/count": "1", ".toolrc": "rc"}.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(f"{text}\n")
    return contents(home)


async def test_a_lane_reads_and_writes_a_home_that_is_thrown_away(rig, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", f"{rig.home}/.config")
    before = furnish(rig.home)

    for _ in range(2):
        outcome = await rig.run(WRITES)

        assert outcome.status == "success", outcome.message
        assert rig.transcript().startswith("notes\n1\nrc\nmore\n")
    assert contents(rig.home) == before
    assert not (rig.home / ".config").exists()


@under("overlay", "landlock")
async def test_with_the_project_and_the_state_in_it(rig, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", f"{rig.home}/.config")
    furnish(rig.home)
    rig.places = Places(str(rig.home / ".pidex"))
    secret = rig.home / ".runtime/secret"
    secret.parent.mkdir()
    secret.write_text("old secret\n")
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(secret.parent))
    script = f"cat ~/.runtime/secret\n{WRITES}"

    outcome = await rig.run(script, project=Project.with_a_bug(rig.home / "shop"))

    assert outcome.status == "success", outcome.message
    assert "old secret" not in rig.transcript()
    assert (rig.home / ".toolrc").read_text() == "rc\n"


async def test_what_it_holds_counts_as_scratch_space(rig):
    script = 'head -c 3000000 /dev/zero > "$HOME/large"; sleep 60'

    outcome = await rig.run(script, max_scratch_bytes=1 << 20)

    assert "limits.scratch_mb" in outcome.message
