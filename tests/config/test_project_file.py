import codecs

import pytest

from pidexd.config.project_file import ProjectFile, parse_project_file

WHOLE = """\
guidelines = "Money is always Decimal, even in €."
guideline_files = ["CONTRIBUTING.md"]
exclude = ["vendor/"]
fail_on = "medium"
require_lanes = 1
allow_partial = true
test_command = "pytest -q"
prune_artifacts = 20

[[rules]]
paths = ["payments/"]
guidelines = "Round half up."
fail_on = "low"

[[dismissed]]
fingerprint = "3f9a1c2e77b0"
reason = "Bound by the caller."
"""


def test_every_key_is_read():
    file, fault = parse_project_file(WHOLE.encode())

    assert fault is None
    assert file.model_dump() == {
        "guidelines": "Money is always Decimal, even in €.",
        "guideline_files": ["CONTRIBUTING.md"],
        "exclude": ["vendor/"],
        "fail_on": "medium",
        "require_lanes": 1,
        "allow_partial": True,
        "test_command": "pytest -q",
        "prune_artifacts": 20,
        "rules": [{"paths": ["payments/"], "guidelines": "Round half up.", "fail_on": "low"}],
        "dismissed": [
            {"fingerprint": "3f9a1c2e77b0", "reason": "Bound by the caller.", "folder": "."}
        ],
    }


@pytest.mark.parametrize(
    "saved",
    [
        codecs.BOM_UTF8 + WHOLE.encode(),
        WHOLE.encode("utf-16"),
        WHOLE.replace("\n", "\r\n").encode(),
        WHOLE.replace('"medium"', '"Medium "').replace("3f9a", "3F9A").encode(),
        WHOLE.replace('["vendor/"]', '"vendor/"').replace("= 1", '= "1"').encode(),
        WHOLE.replace('"CONTRIBUTING', '"./CONTRIBUTING').encode(),
        WHOLE.replace("[[dismissed]]", "[dismissed]").encode(),
        WHOLE.replace('"Money', '["Money').replace('€."', '€."]').encode(),
    ],
)
def test_a_file_as_people_save_it_means_the_same(saved):
    assert parse_project_file(saved) == parse_project_file(WHOLE.encode())


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('fail_in = "low"', "fail_in: unknown field (did you mean fail_on?)"),
        ('fail-on = "low"', "did you mean fail_on?"),
        ('fail_on = "blocker"', "fail_on: Input should be 'critical', 'high', 'medium' or 'low'"),
        ("fail_on = “low”", "invalid TOML"),
        ('lanes = ["codex"]', "lanes: this belongs in each user's own pidexd.toml"),
        ('[runners.x]\ncommand = ["sh"]', "runners: this belongs in each user's own"),
        ('guideline_files = ["../../.ssh/id_rsa"]', "must be a path inside the repository"),
        ('guideline_files = ["/etc/passwd"]', "must be a path inside the repository"),
        ("prune_artifacts = 0", "prune_artifacts: Input should be greater than or equal to 1"),
        ('[[dismissed]]\nfingerprint = "3f9a"\nreason = "x"', "must be the 12 characters"),
        ('[[dismissed]]\nfingerprint = "3f9a1c2e77b0"', "dismissed.0.reason: is required"),
        (f"{WHOLE}exclude = []", "did you mean exclude, above the first [table]?"),
    ],
)
def test_a_fault_is_named(text, said):
    fault = parse_project_file(text.encode()).fault

    assert fault.startswith(".pidexd.toml: ")
    assert said in fault


def test_the_sound_keys_of_a_faulty_file_are_kept():
    file, _ = parse_project_file(b'fail_on = "low"\nexlude = ["src/"]\nrequire_lanes = -1\n')

    assert file == ProjectFile(fail_on="low")
