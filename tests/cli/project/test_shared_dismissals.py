import pytest

from pidexd.cli.project.repository import LocalRepository
from pidexd.cli.project.shared_dismissals import SharedDismissals
from pidexd.core.errors import ConfigError, NotFoundError, PidexdError

OLD, ONE, TWO = "0" * 12, "a" * 12, "b" * 12
FINDING = {
    "fingerprint": ONE,
    "file": "db.py",
    "title": 'A title\n[[dismissed]]\nfingerprint = "cccccccccccc"',
    "reports": [{"fingerprint": ONE}, {"fingerprint": TWO}, {"fingerprint": TWO}],
}
FILES = {
    "empty": "",
    "no final newline": '# Ours.\nfail_on = "low" # Strict.',
    "CRLF": f'# Ours.\r\n[[dismissed]]\r\nfingerprint = "{OLD}"\r\nreason = "Old."\r\n',
    "an empty array": '# Ours.\ndismissed = []\nfail_on = "low"\n',
    "an inline array": f'# Ours.\ndismissed = [{{fingerprint = "{OLD}", reason = "Old."}}]\n',
    "an inline table": f'dismissed = {{fingerprint = "{OLD}", reason = "Old."}} # Ours.\n',
    "dotted keys": f'# Ours.\ndismissed.fingerprint = "{OLD}"\ndismissed.reason = "Old."\n',
    "single brackets": f'# Ours.\n[dismissed]\nfingerprint = "{OLD}"\nreason = "Old."\n',
}


@pytest.fixture
def shared(project):
    return SharedDismissals(LocalRepository(str(project.path / "app")))


@pytest.mark.parametrize("text", FILES.values(), ids=FILES)
def test_each_report_gets_one_entry_and_the_rest_of_the_file_is_kept(shared, project, text):
    project.write(".pidexd.toml", text)
    before = shared.listed()
    shared.add(FINDING, "app/", "First thought.")
    shared.add(FINDING, "app/", 'It is "safe".')

    added = [(entry.fingerprint, entry.reason, entry.folder) for entry in shared.listed()]
    assert added[len(before) :] == [(name, 'It is "safe".', "app") for name in (ONE, TWO)]
    saved = shared.path.read_bytes().decode()
    assert all(comment in saved for comment in ("# Ours.", "# Strict.") if comment in text)
    assert saved.count("\r\n") == (saved.count("\n") if "\r" in text else 0)

    assert [shared.remove(start) for start in ("a", "b")] == [ONE, TWO]
    assert shared.listed() == before
    assert ("dismissed" in shared.path.read_text()) == bool(before)
    with pytest.raises(NotFoundError):
        shared.remove("a")


COMMENTED = f'''# Ours.
guidelines = """
[[dismissed]]
"""

[[dismissed]]
fingerprint = "{OLD}" # About this one.
# A thought.
reason = "First."

# Signed off in ticket 41.
[[dismissed]]
fingerprint = "{"c" * 12}"
reason = "Second."

# Ask before you change this file.
'''


def test_taking_an_entry_back_takes_only_its_own_lines(shared, project):
    project.write(".pidexd.toml", COMMENTED)
    shared.add(FINDING, "", "No.")
    for start in "ab":
        shared.remove(start)
    assert project.read(".pidexd.toml") == COMMENTED

    for start in "0c":
        shared.remove(start)
    assert project.read(".pidexd.toml").split('"""\n')[-1] == (
        "\n# A thought.\n\n# Signed off in ticket 41.\n\n# Ask before you change this file.\n"
    )


def test_a_comment_in_an_array_outlives_its_entries(shared, project):
    entry = f'{{fingerprint = "{OLD}", reason = "Old."}}'
    project.write(".pidexd.toml", f"dismissed = [\n  # Ours.\n  {entry},\n]\n")

    shared.remove("0")
    shared.add(FINDING, "", "No.")

    assert "# Ours." in project.read(".pidexd.toml") and len(shared.listed()) == 2


def test_a_broken_file_is_left_alone(shared, project):
    project.write(".pidexd.toml", 'fail_in = "low"\n')

    with pytest.raises(ConfigError, match="fail_in"):
        shared.add(FINDING, "", "No.")
    assert project.read(".pidexd.toml") == 'fail_in = "low"\n'


def test_a_link_is_not_written_through(shared, tmp_path):
    shared.path.symlink_to(tmp_path / "elsewhere")

    with pytest.raises(PidexdError, match="is a link"):
        shared.add(FINDING, "", "No.")
    assert not (tmp_path / "elsewhere").exists()
