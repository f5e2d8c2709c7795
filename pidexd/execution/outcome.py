"""Decide what a lane came to, from its process, its artifact and its fence."""

import time
from dataclasses import dataclass

from pidexd.core.clock import timestamp
from pidexd.core.errors import ConfigError
from pidexd.core.redact import MESSAGE_LIMIT, redact, safe_message
from pidexd.core.text import count, decode
from pidexd.execution import answers
from pidexd.execution.supervisor import ProcessResult
from pidexd.health.classify import classify
from pidexd.health.cooldown import LONGEST_SECONDS, stated_reset
from pidexd.records.job import LaneJob
from pidexd.records.routing import REJECTING, Routing, read_routing
from pidexd.records.run import FENCE_FAILED, FENCE_VIOLATION, FenceReport, LaneOutcome
from pidexd.runners.base import Answer
from pidexd.source.base import WorkspaceError

SECONDARY_ROUTE = "orchestrator"


class ArtifactExistsError(WorkspaceError):
    code = "expected-output-exists"

    def __init__(self, job: LaneJob) -> None:
        super().__init__(f"{job.artifact} already exists")


@dataclass(frozen=True)
class ArtifactContent:
    """What was found at the artifact's path: its bytes, or what is wrong with it."""

    data: bytes = b""
    problem: str | None = None

    @classmethod
    def of(cls, data: bytes, limit: int) -> "ArtifactContent":
        """`data` was read up to one byte past the limit."""
        if len(data) > limit:
            return cls(problem=f"is larger than {limit // 1024:,} KiB (limits.artifact_kb)")
        return cls(data) if decode(data).strip() else cls(problem="is missing or empty")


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
    """`artifact` is set on the outcome if the artifact is to be published."""
    answer = ended.answer
    if report.violations:
        outcome = violated(report)
    elif answer.failure is not None:
        outcome = _provider_failure(answer.failure, answer)
    elif not job.publish and (answer.response.strip() or written.data):
        outcome = LaneOutcome(status="success")
    elif notice := _as_notice(job, decode(written.data) or answer.response):
        outcome = notice
    elif written.problem:
        outcome = failed("expected-output-missing", f"the artifact {written.problem}")
    else:
        outcome = _routed(job, read_routing(answer.response), read_routing(decode(written.data)))
        outcome.artifact = job.artifact
    if outcome.status == "failed" and _is_review(job) and not report.violations:
        # A rejection counts whatever became of its lane.
        text = decode(written.data)
        outcome.verdict = answers.rejection_in(text, answer.response)
        if answers.holds_an_objection(text):
            outcome.artifact = job.artifact
    outcome.exit_code, outcome.fence = ended.exit_code, report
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


def _as_notice(job: LaneJob, text: str) -> LaneOutcome | None:
    """Some programs exit 0 when their quota is spent or their login has lapsed."""
    kind = answers.kind_of_notice(text) if _is_review(job) else None
    return failed("child-pi-failed", text, kind) if kind else None


def response_in_place_of(
    content: ArtifactContent, job: LaneJob, response: str
) -> ArtifactContent | None:
    """The response as the artifact, if the lane wrote none and the response can stand in."""
    if content != ArtifactContent.of(b"", 0):
        return None
    if job.response_is_artifact or (_is_review(job) and answers.holds_a_review(response)):
        return ArtifactContent.of(response.encode("utf-8", "replace"), job.max_artifact_bytes)
    return None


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
