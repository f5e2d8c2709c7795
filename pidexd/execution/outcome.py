"""Decide what a lane came to, from its process, its artifact and its fence."""

import time
from dataclasses import dataclass, replace

from pidexd.core.clock import timestamp
from pidexd.core.errors import ConfigError
from pidexd.core.redact import MESSAGE_LIMIT, redact, safe_message
from pidexd.core.text import count, decode
from pidexd.execution.supervisor import ProcessResult
from pidexd.findings.answer.reading import read_answer
from pidexd.findings.places import find_place
from pidexd.findings.read.verdict import routing_of, verdict_of
from pidexd.health.classify import AUTH, USAGE, classify, states_a_refusal
from pidexd.health.cooldown import LONGEST_SECONDS, stated_reset
from pidexd.records.job import LaneJob
from pidexd.records.reading import UNREADABLE
from pidexd.records.routing import REJECTING, Routing, read_routing, without_routing
from pidexd.records.run import FENCE_FAILED, FENCE_VIOLATION, FenceReport, LaneOutcome
from pidexd.runners.base import Answer
from pidexd.runners.registry import PROGRAMS
from pidexd.source.base import WorkspaceError

SECONDARY_ROUTE = "orchestrator"
NO_REPORT = "The lane gave no report."
_LONGEST_NOTICE = 600


class ArtifactExistsError(WorkspaceError):
    code = "expected-output-exists"

    def __init__(self, job: LaneJob) -> None:
        super().__init__(f"{job.artifact} already exists")


@dataclass(frozen=True)
class ArtifactContent:
    """What was found at the artifact's path: its bytes, or what is wrong with it."""

    data: bytes = b""
    problem: str | None = None
    # The lane wrote no artifact, and this is its last message.
    is_response: bool = False

    @classmethod
    def of(cls, data: bytes, limit: int, *, is_cut: bool = False) -> "ArtifactContent":
        """`data` was read up to one byte past the limit."""
        if is_cut or len(data) > limit:
            return cls(problem=f"is larger than {limit // 1024:,} KiB (limits.artifact_kb)")
        return cls(data) if decode(data).strip() else cls(problem="is missing or empty")

    def followed_by(self, message: str, limit: int) -> "ArtifactContent":
        both = f"{decode(self.data)}\n\n## Its last message\n\n{message}"
        return ArtifactContent(both.encode("utf-8", "replace")[:limit])


_NOTHING = ArtifactContent.of(b"", 0)


def failed(error: str, message: str, warning_type: str | None = "tooling-error") -> LaneOutcome:
    return LaneOutcome(
        status="failed", error=error, warning_type=warning_type, message=safe_message(message)
    )


def fence_failed(backend: str, error: ConfigError | WorkspaceError | OSError) -> LaneOutcome:
    """The outcome of a lane that could not be started or judged."""
    code = error.code if isinstance(error, WorkspaceError) else FENCE_FAILED
    outcome = failed("child-pi-failed" if isinstance(error, ConfigError) else code, str(error))
    outcome.fence = FenceReport(backend=backend)
    return outcome


def violated(report: FenceReport) -> LaneOutcome:
    first = report.violations[0]
    others = report.violation_count - 1
    more = f" and {count(others, 'more path')}" if others else ""
    outcome = failed(
        FENCE_VIOLATION, f"the lane broke its fence: {first.path} {first.change}{more}"
    )
    outcome.fence = report
    return outcome


def conclude(
    job: LaneJob, ended: ProcessResult, written: ArtifactContent, report: FenceReport
) -> LaneOutcome:
    """Say what the lane came to. Its `artifact` is set if the artifact is to be published.

    A reviewer's answer is read here, once.
    """
    answer = ended.answer
    if report.violations:
        outcome = violated(report)
    elif _is_review(job):
        outcome = _of_a_review(job, answer, written)
    elif answer.failure is not None:
        outcome = _provider_failure(answer.failure, answer)
    elif job.role == "fix":
        outcome = LaneOutcome(status="success", artifact=job.artifact)
    elif not job.publish and (answer.response.strip() or written.data):
        outcome = LaneOutcome(status="success")
    else:
        outcome = _of_an_artifact(job, answer, written)
    outcome.exit_code, outcome.fence = ended.exit_code, report
    return outcome


def _of_a_review(job: LaneJob, answer: Answer, written: ArtifactContent) -> LaneOutcome:
    text, said = decode(written.data), verdict_of(routing_of(answer.response))
    message = answer.response if written.data and not written.is_response else ""
    reading = read_answer(text, said, job.instructions, job.asked, message)
    # In a pipeline, a short last message that says nothing readable is taken for a sign-off.
    is_sign_off = job.in_pipeline and written.is_response and 0 < len(text) <= _LONGEST_NOTICE
    is_unreadable = reading.no_review == UNREADABLE and not is_sign_off
    notice = _kind_of_notice(job, answer, written) if reading.no_review else None
    # A last message is the answer if it has words that object, or that may.
    is_answer = without_routing(text).strip() and (reading.objects or is_unreadable)
    if written.is_response and written.data and not (is_answer or reading.form == "asked"):
        written = replace(written, problem=_NOTHING.problem)
    if answer.failure is not None:
        outcome = _provider_failure(answer.failure, answer)
    elif notice:
        outcome = failed("child-pi-failed", text, notice)
    else:
        outcome = _of_an_artifact(job, answer, written)
    may_object = is_unreadable and not notice and written.problem != _NOTHING.problem
    if outcome.status == "success":
        outcome.take_reading(reading)
    elif reading.objects or may_object:
        # What objects, or may, counts whatever became of its lane.
        verdicts = (verdict_of(routing_of(text)), said)
        outcome.verdict = next((verdict for verdict in verdicts if verdict in REJECTING), None)
        outcome.artifact = job.artifact if written.data else None
        outcome.take_reading(reading)
    return outcome


def _of_an_artifact(job: LaneJob, answer: Answer, written: ArtifactContent) -> LaneOutcome:
    if written.problem:
        return failed("expected-output-missing", f"the artifact {written.problem}")
    read = routing_of if job.role in ("secondary", "merge") else read_routing
    outcome = _routed(job, read(answer.response), read(decode(written.data)))
    outcome.artifact = job.artifact
    return outcome


def _provider_failure(failure: str, answer: Answer) -> LaneOutcome:
    kind = answer.warning_type or _classify(failure, answer.status)
    # A program's last words say why it stopped, but a reset may stand in those that are cut off.
    outcome, now = failed("child-pi-failed", safe_ending(failure), kind), time.time()
    retry_at = answer.retry_at or stated_reset(kind, failure, now)
    if retry_at and now < retry_at <= now + LONGEST_SECONDS:
        outcome.retry_at = timestamp(retry_at)
    return outcome


def _is_review(job: LaneJob) -> bool:
    return job.role == "secondary" and job.publish


def _kind_of_notice(job: LaneJob, answer: Answer, written: ArtifactContent) -> str | None:
    """The class of failure, if an answer that is no review is only a provider's notice.

    Some programs print one and exit 0. But a model that wrote a file, or names one, was reached.
    """
    text = decode(written.data)
    if len(text) > _LONGEST_NOTICE or (job.runner in PROGRAMS and not written.is_response):
        return None
    if find_place(text).file or read_routing(text) or not states_a_refusal(text):
        return None
    kind = classify(text)
    # A review may speak of a 503, so one in the artifact of a lane that ended well is no notice.
    if written.is_response or answer.failure is not None or kind in (USAGE, AUTH):
        return kind
    return None


def response_in_place_of(
    content: ArtifactContent, job: LaneJob, answer: Answer
) -> ArtifactContent | None:
    """The response as the artifact, if the lane wrote none and the job allows that."""
    if job.role == "fix" and content.problem:
        # Its work is its edits, so it may be silent. After a crash, the artifact shows it ended.
        data = (answer.response.strip() or NO_REPORT).encode("utf-8", "replace")
        return ArtifactContent(data[: job.max_artifact_bytes])
    if content != _NOTHING or not (job.response_is_artifact or _is_review(job)):
        return None
    data = answer.response.encode("utf-8", "replace")
    saved = ArtifactContent.of(data, job.max_artifact_bytes, is_cut=answer.is_cut)
    return replace(saved, is_response=not job.response_is_artifact)


def safe_ending(text: str) -> str:
    words = " ".join(redact(text).split())
    if len(words) <= MESSAGE_LIMIT or "\n" not in text.strip():
        return words
    ending = words[-(MESSAGE_LIMIT - 1) :]
    return "…" + (ending.partition(" ")[2] or ending)


def _classify(failure: str, status: int | None) -> str:
    """Earlier lines may be a log that merely mentions a timeout or a key."""
    if status:
        return classify(failure, status)
    kind = classify(failure.strip().rpartition("\n")[2])
    return classify(failure) if kind == "unknown-error" else kind


def _routed(job: LaneJob, said: Routing | None, written: Routing | None) -> LaneOutcome:
    # A cheerful sign-off must not overrule a rejection that the artifact argues for.
    overruled = said and written and written.verdict in REJECTING and said.verdict not in REJECTING
    routing = written if overruled else said or written
    if routing is None and job.role == "merge":
        return failed("routing-invalid", "the merge has no ROUTING block")
    routing = routing or Routing("COMPLETE")
    if routing.verdict is None:
        return failed("routing-invalid", f"{routing.written_verdict!r} is not a final verdict")
    route = routing.route_to
    if job.role == "merge" and route is None:
        return failed("routing-invalid", "the merge's ROUTING block has no route_to")
    if job.role == "secondary" and route not in (None, SECONDARY_ROUTE):
        return failed("routing-invalid", f"a secondary must route to orchestrator, not {route}")
    return LaneOutcome(
        status="success",
        verdict=routing.verdict,
        route_to=route or SECONDARY_ROUTE,
        routing_reason=routing.reason,
        routing_recovered=routing is not said,
    )
