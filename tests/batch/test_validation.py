import copy
import json
from pathlib import Path

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pidexd.batch.plan import Plan, plan_schema
from pidexd.batch.validation import validate
from tests.batch.plans import SYNTHESIS, change, plan, saved, task

DOCS = Path(__file__).parents[2] / "docs"


def codes(document, base="/srv"):
    answer = validate(document, base)
    return [(issue["code"], issue.get("taskId")) for issue in answer.get("issues", [])]


def many(number):
    return [task(f"t{index}") for index in range(number)]


def test_a_valid_plan_comes_back_with_its_concurrency():
    document = plan(*many(4))

    assert validate(document) == {
        "ok": True,
        "value": {**document, "maxConcurrency": 3},
        "warnings": [],
    }


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"maxConcurrency": 8}, 8),
        ({"maxConcurrency": 2.0}, 2),
        ({"maxConcurrency": None}, 3),
        ({"defaultMaxConcurrency": 5}, 5),
        ({"maxConcurrency": 12, "hardMaxConcurrency": 12}, 12),
        ({"maxConcurrency": 2, "hardMaxConcurrency": 2}, 2),
    ],
)
def test_concurrency_is_filled_in(fields, expected):
    filled = validate(plan(task("a"), **fields))["value"]["maxConcurrency"]

    assert (filled, type(filled)) == (expected, int)


@pytest.mark.parametrize(("tasks", "warned"), [(3, True), (4, False)])
def test_a_single_wave_is_warned_of(tasks, warned):
    assert any("single wave" in text for text in validate(plan(*many(tasks)))["warnings"]) == warned


@pytest.mark.parametrize(
    ("fields", "code"),
    [
        *(({"maxConcurrency": bad}, "invalid-concurrency") for bad in (0, -1, 9, 1.5, "3", True)),
        ({"defaultMaxConcurrency": 9, "maxConcurrency": 1}, "invalid-concurrency"),
        ({"hardMaxConcurrency": 2}, "invalid-concurrency"),
        ({"hardMaxConcurrency": 0}, "invalid-concurrency"),
        ({"tasks": []}, "invalid-task-count"),
        ({"tasks": None}, "invalid-task-count"),
        ({"tasks": many(21)}, "invalid-task-count"),
        *(
            ({"synthesis": {**SYNTHESIS, k: False}}, "invalid-synthesis-contract")
            for k in SYNTHESIS
        ),
        ({"synthesis": {**SYNTHESIS, "required": 1}}, "invalid-synthesis-contract"),
        ({"synthesis": None}, "invalid-synthesis-contract"),
        ({"synthesis": {**SYNTHESIS, "more": True}}, "unknown-field"),
        ({"approve": ["a"]}, "unknown-field"),
        ({"max_concurrency": 2}, "unknown-field"),
        ({"tasks": "a"}, "invalid-field"),
        ({"allowedAgentNames": "a"}, "invalid-field"),
    ],
)
def test_an_issue_of_the_whole_plan(fields, code):
    [issue] = validate({**plan(task("a")), **fields})["issues"]

    assert issue.keys() == {"code", "message"}
    assert issue["code"] == code
    assert any(name in issue["message"] for name in (*fields, "defaultMaxConcurrency"))


@pytest.mark.parametrize(
    ("fields", "code"),
    [
        ({"scopeSummary": " \n"}, "missing-field"),
        ({"independenceRationale": ""}, "missing-field"),
        ({"agentName": None}, "missing-field"),
        ({"workspaceRoot": " "}, "missing-field"),
        ({"allowedTools": []}, "missing-field"),
        ({"allowedTools": [" "]}, "missing-field"),
        ({"category": "gardening"}, "unknown-category"),
        ({"recursiveDelegationAllowed": True}, "recursive-delegation"),
        ({"dependsOn": ["elsewhere", "b"]}, "dependent-task"),
        ({"requiresPreflight": False, "riskTier": "risky"}, "risky-preflight-required"),
        ({"requiresPreflight": False, "riskTier": "mutation"}, "risky-preflight-required"),
        (
            {"targetPaths": [" "], "category": "implementation", "requiresPreflight": True},
            "implementation-scope-required",
        ),
        (
            {"requiresPreflight": False, "category": "implementation", "targetPaths": ["x"]},
            "implementation-preflight-required",
        ),
        *(
            ({"targetPaths": [path]}, "target-outside-workspace")
            for path in ("..", "a/../../b", "/etc", "/srv-other/x", "~/x", "/**")
        ),
        ({"riskTier": "low"}, "invalid-field"),
        ({"requiresPreflight": "no"}, "invalid-field"),
        ({"allowedTools": "read"}, "invalid-field"),
        ({"targetPaths": ["a\0b"]}, "invalid-field"),
        ({"colour": "red"}, "unknown-field"),
    ],
)
def test_an_issue_of_one_task_names_its_field(fields, code):
    [issue] = validate(plan(task("b"), task("a", **fields)), "/srv")["issues"]

    assert (issue["code"], issue["taskId"]) == (code, "a")
    assert issue["message"].startswith(f"tasks[1].{next(iter(fields))}")


@pytest.mark.parametrize(
    ("allowed", "refused"),
    [(["a", "b"], []), (["a"], ["b"]), (["*", "A"], ["a", "b"]), ([], ["a", "b"])],
)
def test_the_allowlist_is_exact(allowed, refused):
    found = codes(plan(task("a"), task("b"), allowedAgentNames=allowed))

    assert found == [("unknown-agent", name) for name in refused]


def test_every_issue_is_reported_at_once_whatever_the_shape():
    document = plan(
        change("a", ".", requiresPreflight=False, allowedTools=7),
        task("a", dependsOn=["t0"], scopeSumary="typo"),
        "not a task",
        *many(20),
        maxConcurrency=99,
        synthesis={**SYNTHESIS, "includeConflicts": False},
    )

    assert sorted(codes(document), key=str) == [
        ("dependent-task", "a"),
        ("duplicate-task-id", "a"),
        ("implementation-preflight-required", "a"),
        ("implementation-scope-required", "a"),
        ("invalid-concurrency", None),
        ("invalid-field", "a"),
        ("invalid-field", None),
        ("invalid-synthesis-contract", None),
        ("invalid-task-count", None),
        ("risky-preflight-required", "a"),
        ("unknown-field", "a"),
    ]
    assert "did you mean scopeSummary?" in json.dumps(validate(document))


@pytest.mark.parametrize(
    ("one", "other", "clash"),
    [
        (change("a", ".", "src"), change("b", ".", "./src/"), True),
        (change("a", ".", "src/x/y.py"), change("b", "/srv/", "src/**"), True),
        (change("a", ".", "."), change("b", ".", "docs"), True),
        (change("a", ".", "/srv/lib/x"), change("b", "lib", "x"), True),
        (change("a", ".", "x"), change("b", ".", "x", category="debugging"), True),
        (change("a", ".", "src", "src/x"), change("b", ".", "src-old", "src2"), False),
        (change("a", "one", "src"), change("b", "two", "src"), False),
        (change("a", ".", "src"), task("b", targetPaths=["src"]), False),
    ],
)
def test_changing_tasks_may_not_overlap(one, other, clash):
    assert codes(plan(one, other)) == [("overlapping-target-paths", "b")] * clash


def test_links_are_followed(tmp_path):
    (tmp_path / "shop/src").mkdir(parents=True)
    (tmp_path / "shop/out").symlink_to(tmp_path)
    (tmp_path / "shop/alias").symlink_to("src")
    (tmp_path / "link").symlink_to("shop")
    tasks = change("a", "shop", "src/x", "out/secret"), change("b", "link", "alias")

    assert codes(plan(*tasks), str(tmp_path)) == [
        ("target-outside-workspace", "a"),
        ("overlapping-target-paths", "b"),
    ]


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=8),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner, max_size=3)
    ),
    max_leaves=5,
)


@settings(max_examples=300, deadline=None, database=None)
@given(st.data(), JSON)
def test_any_value_anywhere_gives_an_answer(data, value):
    whole = {"plan": copy.deepcopy(plan(change("a", ".", "x", dependsOn=["z"]), maxConcurrency=2))}
    document = whole["plan"]
    first = document["tasks"][0]
    holders = [
        whole,
        document,
        document["tasks"],
        first,
        first["targetPaths"],
        document["synthesis"],
    ]
    holder = data.draw(st.sampled_from(holders))
    holder[data.draw(st.sampled_from(list(holder) if isinstance(holder, dict) else [0]))] = value

    answer = validate(whole["plan"], "/srv")

    if answer["ok"]:
        assert Plan.model_validate(answer["value"]).tasks
    else:
        assert answer["issues"] and all(issue["message"] for issue in answer["issues"])


def test_the_published_schema_is_current_and_agrees_with_the_validator(pidexd):
    published = (DOCS / "batch-plan.schema.json").read_text()
    assert pidexd.cli("batch", "schema").stdout == published

    jsonschema.Draft202012Validator.check_schema(plan_schema())
    checker = jsonschema.Draft202012Validator(plan_schema())
    assert checker.is_valid(plan(task("a"), change("b", ".", "src"), maxConcurrency=2))
    for wrong in (
        plan(),
        plan(task("a", colour="red")),
        plan(task("a", scopeSummary=" ")),
        plan(task("a"), maxConcurrency=0),
        plan(task("a"), synthesis={**SYNTHESIS, "required": False}),
    ):
        assert not checker.is_valid(wrong)


def test_the_plan_in_the_docs_is_valid():
    example = (DOCS / "batches.md").read_text().split("```json\n")[2].partition("```")[0]

    assert validate(json.loads(example))["ok"]


def test_the_command_needs_no_daemon_and_agrees_with_the_socket(pidexd):
    documents = [plan(task("a")), plan(task("a", category="x"), maxConcurrency=0), [1]]

    printed = [pidexd.cli("batch", "validate", saved(pidexd, item)) for item in documents]

    assert not pidexd.state.exists()
    assert [done.returncode for done in printed] == [0, 1, 1]
    pidexd.start()
    for document, done in zip(documents, printed, strict=True):
        assert pidexd.http("POST", "/v1/batches/validate", document) == (
            200,
            json.loads(done.stdout),
        )


def test_broken_json_is_an_issue_and_a_missing_file_an_error(pidexd):
    broken = pidexd.cli("batch", "validate", "-", stdin='{"tasks": [],\n}')
    missing = pidexd.cli("batch", "validate", "nowhere.json")

    [issue] = json.loads(broken.stdout)["issues"]
    assert (broken.returncode, issue["code"]) == (1, "invalid-json")
    assert "line 2" in issue["message"]
    assert missing.returncode == 1 and "cannot read nowhere.json" in missing.stderr
