import pytest

from pidexd.review.lanes.skips import asks_for_minimal_run, is_docs_only


@pytest.mark.parametrize(
    "task",
    [
        "Build a minimal v1",
        "An MVP, please",
        "Keep it SIMPLE.",
        "quick fix for the header",
        "Do a single-lane run",
        "No tests needed, just a small change",
        "Make it cheap; it need not be hardened",
    ],
)
def test_words_that_ask_for_a_proportional_run(task):
    assert asks_for_minimal_run(task)


@pytest.mark.parametrize(
    "task",
    [
        "Implement quicksort",
        "Find the simplest design",
        "This is not a quick fix",
        "It isn’t a small change",
        "Don't keep it simple",
        "A minimal but hardened login",
        "A small, high-assurance parser",
        "Rename simple.py and src/small/io.c",
        "This is anything but simple",
    ],
)
def test_words_that_do_not(task):
    assert not asks_for_minimal_run(task)


@pytest.mark.parametrize(
    ("path", "lines", "is_docs"),
    [
        ("README.md", ["+text"], True),
        ("CHANGELOG", ["+text"], True),
        ("docs/shot.PNG", [], True),
        ("VERSION", ["-1.0", "+1.1"], True),
        ("package.json", ['-  "version": "1.0.0",', '+  "version": "1.1.0",'], True),
        ("app/__init__.py", ['-__version__ = "1.0"', '+__version__ = "1.1"'], True),
        ("docs/conf.py", ["+import os"], False),
        ("docs/requirements.txt", ["+left-pad"], False),
        ("requirements.txt", ["+left-pad"], False),
        ("app/version.py", ['+__version__ = "1.1"; run()'], False),
        ("package.json", ['+  "version": "1.1.0",', '+  "postinstall": "sh x"'], False),
        ("Cargo.toml", [" [dependencies.serde]", '-version = "1"', '+version = "2"'], False),
    ],
)
def test_what_counts_as_docs_a_changelog_or_a_version(path, lines, is_docs):
    assert is_docs_only({"docs/guide.md": ["+text"], path: lines}) is is_docs
