from tests.benchmarks.findings import measure


def test_a_small_benchmark_meets_its_floors():
    tally = measure(seed=3, reviews=50)
    # With room to spare: the sample is small, and differs with the Python version.
    floors = {
        "reader: precision": 0.99,
        "reader: recall": 0.99,
        "verifier: recall": 0.97,
        "verifier: invented not verified": 0.96,
        "merger: precision": 0.97,
        "merger: recall": 0.8,
        "merger: two defects on a line kept apart": 0.96,
        "dismissal: holds in other words, known kinds": 0.9,
        "dismissal: spares another on the line": 0.97,
    }
    assert {name: tally.share(name) for name in floors if tally.share(name) < floors[name]} == {}
