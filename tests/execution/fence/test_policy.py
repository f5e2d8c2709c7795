"""The policy alone: examples, and properties over made-up lists of changes."""

import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pidexd.config.settings import DEFAULT_CACHE_PATHS
from pidexd.execution.fence.policy import Change, GitFacts, Rules, is_cache, judge

ARTIFACT = "agents.output/parallel-agents/mine.md"
seeded = settings(derandomize=True, max_examples=100, deadline=None, database=None)

PLAIN = ["src", "a b", "é", "new\nline", "\udcff", "*", "!x", "#x", "targets", "index", "..."]
LOADED = [
    *("target", "build", "__pycache__", ".cache", "node_modules", "wiki", "agents.output"),
    *(".git", "hooks", "refs", "modules", "a.pyc", ".coverage", ".tox", "site-packages"),
]
KINDS = st.sampled_from(["created", "modified", "deleted", "mode-changed"])


def paths(names):
    return st.lists(st.sampled_from(names), min_size=1, max_size=5).map("/".join)


@st.composite
def cases(draw):
    named = draw(st.lists(paths(PLAIN + LOADED) | st.just(ARTIFACT), max_size=8, unique=True))
    changes = [Change(path, draw(KINDS), contested=draw(st.booleans())) for path in named]
    tracked, ignored = ({path for path in named if draw(st.booleans())} for _ in range(2))
    return changes, GitFacts(tracked, ignored)


def rules(discards=True, cache_paths=DEFAULT_CACHE_PATHS, **more):
    return Rules(ARTIFACT, tuple(cache_paths), discards, **more)


def is_violation(change, given_rules, **facts):
    return judge([change], given_rules, GitFacts(**facts)).violations == [change]


@seeded
@given(cases(), st.booleans(), st.randoms(use_true_random=False))
def test_a_change_is_judged_alike_alone_and_in_any_company(case, discards, random):
    changes, facts = case
    alone = {c for c in changes if judge([c], rules(discards), facts).violations}
    random.shuffle(changes)

    judgement = judge(changes, rules(discards), facts)

    assert judgement.violations == sorted(alone, key=lambda change: change.path)
    assert ARTIFACT not in {change.path for change in alone}
    assert judgement.report("any").model_dump_json()


@seeded
@given(cases())
def test_discarding_only_ever_excuses_an_ignored_file_that_is_new_or_built(case):
    changes, facts = case
    lenient, strict = (judge(changes, rules(discards), facts) for discards in (True, False))

    assert set(strict.violations) >= {*lenient.violations, *lenient.discarded}
    for change in set(strict.violations) - {*lenient.violations, *lenient.discarded}:
        assert change.path in set(facts.ignored) - set(facts.tracked)
        assert "build" in change.path.split("/")
    assert strict.discarded == []
    for change in lenient.discarded:
        assert change.path in set(facts.ignored) - set(facts.tracked)
        assert change.kind == "created" or change.contested


@seeded
@given(paths([name for name in PLAIN + LOADED if name != ".git"]), KINDS)
def test_no_list_of_caches_or_ignore_rule_excuses_a_tracked_file(path, kind):
    assert is_violation(Change(path, kind), rules(cache_paths="*"), tracked={path}, ignored={path})


@seeded
@given(
    st.sampled_from(["wiki", "agents.output", ".git/hooks", ".git/refs", ".git/objects"]),
    paths([name for name in PLAIN + LOADED if name != ".git"]),
    KINDS,
)
def test_nothing_excuses_a_change_in_a_protected_folder(folder, below, kind):
    change = Change(f"{folder}/{below}", kind)

    assert is_violation(change, rules(cache_paths="*"), ignored={change.path})


@seeded
@given(paths(PLAIN), st.sampled_from(["__pycache__", "target", ".mypy_cache"]), paths(PLAIN), KINDS)
def test_a_cache_is_excused_and_a_plain_path_is_not(above, cache, below, kind):
    assert not is_violation(Change(f"{above}/{cache}/{below}", kind), rules(discards=False))
    assert is_violation(Change(f"{above}/{below}", kind), rules())


@seeded
@given(cases(), st.lists(paths(PLAIN + LOADED) | st.just("."), min_size=1, max_size=3))
def test_a_changing_task_gets_only_its_targets_and_never_git_or_artifacts(case, targets):
    changes, facts = case

    for change in judge(changes, rules(targets=tuple(targets)), facts).wanted:
        assert any(t == "." or f"{change.path}/".startswith(f"{t}/") for t in targets)
        assert ".git" not in change.path.split("/")
        assert change.path.partition("/")[0] != "agents.output"


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("build/lib/a.py", True),
        ("src/build/a.py", False),
        ("crates/core/target/debug/a", True),
        ("node_modules/target/index.js", False),
        ("node_modules/a/.next/b.js", False),
        ("web/node_modules/.vite/deps/a.js", True),
        (".venv/lib/site-packages/a/__pycache__/b.pyc", True),
        (".venv/lib/site-packages/a/target/b.py", False),
        (".tox/py/lib/site-packages/a/b.py", True),
        (".tox/py/src/a/.git/config", True),
        ("dist/.git/config", False),
        (".git/refs/heads/target", False),
        (".coveragerc", False),
    ],
)
def test_what_is_a_cache(path, expected):
    assert is_cache(path, DEFAULT_CACHE_PATHS) == expected


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        (".git/index.lock", False),
        (".git/worktrees/hooks/index", False),
        (".git/modules/libs/a/index", False),
        ("src/refs/nested/.git/index", False),
        (".git/modules/a/refs/heads/index", True),
        (".git/modules/a/config", True),
        ("docs/index", True),
    ],
)
def test_what_is_git_s_housekeeping(path, expected):
    assert is_violation(Change(path, "modified"), rules()) == expected


def test_a_task_that_is_aimed_at_a_cache_or_an_ignored_file_keeps_its_work():
    made = ["build/rules.mk", "build/__pycache__/a.pyc", ".env.example", "src/target/mod.rs"]
    aimed = rules(targets=("build", ".env.example", "src"))

    judgement = judge([Change(p, "created") for p in made], aimed, GitFacts(ignored={made[2]}))

    assert [change.path for change in judgement.wanted] == [".env.example", "build/rules.mk"]
    assert judgement.report("overlay").warnings == [
        "left out of the patch, as matching cache_paths: src/target/mod.rs"
    ]


def test_the_manual_lists_the_default_caches():
    manual = (Path(__file__).parents[3] / "docs/security.md").read_text()
    listed = re.search(r"### Caches.*?```text\n(.*?)```", manual, re.S)[1].split()

    assert listed == list(DEFAULT_CACHE_PATHS)
