import pytest

from pidexd.pidex.primary.minimal_run import asks_for_minimal_run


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
