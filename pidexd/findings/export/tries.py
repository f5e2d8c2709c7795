"""What a fix's tries came to, in words for its user, its lane and its reviewers."""

from pidexd.core.text import one_line
from pidexd.records.fix import Fixing, Try

_STAGES = {
    "editing": "the lane is editing",
    "checking": "the proofs and the tests are running",
    "reviewing": "it is being reviewed",
}


def describe_try(fixing: Fixing, attempt: Try) -> str:
    facts = []
    if attempt.proofs:
        passing = list(attempt.proofs.values()).count("passes")
        facts.append(f"proofs pass for {passing} of {len(attempt.proofs)}")
    if attempt.tests == "passes":
        facts.append("test_command passes")
    if telling := [test for test in attempt.new_tests if test.without_fix == "fails"]:
        facts.append(f"{len(telling)} of {len(attempt.new_tests)} new tests fail without the fix")
    facts += [fault.reason for fault in attempt.faults]
    if attempt.stage == "passed":
        facts.append(f"review {attempt.review_run_id} passes it")
    stage = _STAGES.get(attempt.stage, attempt.stage)
    return one_line("; ".join([f"try {attempt.number} of {fixing.rounds}: {stage}", *facts]), 2000)


def warnings_of(attempt: Try) -> list[str]:
    """What a reader of the try's patch should know of it."""
    warnings = [
        f"the fix has {test.change} a test in {test.path}: {test.detail}"
        for test in attempt.weakened_tests
    ]
    for test in attempt.new_tests:
        if test.without_fix == "passes":
            warnings.append(f"`{one_line(test.command, 200)}` passes without the fix too")
    if attempt.patch and all(test.without_fix != "fails" for test in attempt.new_tests):
        warnings.append("no new test was seen to fail without the fix")
    if attempt.tests == "fails" and not attempt.faults:
        warnings.append("test_command fails without the fix too, so it checked nothing")
    if attempt.left_out:
        names = one_line(", ".join(attempt.left_out))
        warnings.append(f"edits to rules, agent settings or ignored files were left out: {names}")
    return warnings
