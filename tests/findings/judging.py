"""From reviewers' texts to the gate, with the real reader, checks and rules, and no process."""

from pidexd.findings.answer.claims import claims_of
from pidexd.findings.answer.reading import read_answer
from pidexd.findings.assess import assess
from pidexd.findings.check.texts import Texts
from pidexd.pidex.primary.reading import reading_of_primary
from pidexd.pidex.primary.terms import terms_of
from pidexd.records.request import ReviewRequest
from pidexd.records.run import Lane, Primary, Run
from pidexd.review.gate import Facts, decide


def lane(name="lane", status="success", text=None, said=None, **fields):
    named = {"lane_id": name, "key": name, "agent": "a", "provider": "p", "model": name}
    made = Lane(**named, assigned_artifact=f"{name}.md", status=status, **fields)
    if text is not None:
        made.take_reading(read_answer(text, said))
    return made


def request(**fields):
    return ReviewRequest(project="/w", trigger="after-implementation", **fields)


def judge(sources, dismissed=(), fail_on="high", **reviews):
    """Each review is a verdict and a text. The one called `primary` is the primary's."""
    run, claims = Run(project="/w", trigger="after-implementation", fail_on=fail_on), []
    for source, (verdict, text) in reviews.items():
        if source == "primary":
            unreadable = None if verdict else "it has no verdict"
            run.primary = Primary(state="ready", verdict=verdict, unreadable=unreadable)
            reading = reading_of_primary(run.primary, text)
        else:
            run.lanes.append(lane(source, text=text, said=verdict))
            reading = run.lanes[-1].reading
        claims += claims_of(reading, source, "subject")
    run.findings = assess(claims, Texts(sources), dismissed=dismissed)
    return decide(Facts(run, request(), terms_of(run, request())))


def passes(decision):
    return decision.outcome.gate == "continue"
