"""One row of a pipeline's event file. A model wrote it, so the reading is tolerant."""

import contextlib
import hashlib
import json
import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pidexd.config.lanes import AGENT_FOR_TRIGGER
from pidexd.core.clock import parse_timestamp
from pidexd.core.errors import ConfigError, UsageError
from pidexd.core.formats.documents import parse_json
from pidexd.core.text import display_path
from pidexd.pidex.primary.rulings import TRIGGER_FOR_GATE

STARTED = "pipeline_started"
STAGE_STARTED = "pipeline_stage_started"
STAGE_COMPLETED = "pipeline_stage_completed"
TRIGGER = "parallel_trigger"
# PIDEX's own code writes these two for each review. They name no project, pipeline or actor.
RECEIPT = "completion_prepared"
OUTCOME = "review_outcome"
ENDINGS = ("pipeline_completed", "pipeline_failed", "pipeline_aborted", "pipeline_cancelled")
# Whose artifact is the input of which review.
AUTHORS = {"pidex-planner": "after-plan", "pidex-implementer": "after-implementation"}
_ACTED_ON = frozenset(
    {STARTED, STAGE_STARTED, STAGE_COMPLETED, TRIGGER, RECEIPT, OUTCOME, *ENDINGS}
)


@dataclass(frozen=True)
class Row:
    type: str
    project: str
    pipeline_id: str
    actor: str
    time: float | None
    plan_key: str | None
    mode: str | None
    message: str | None
    metadata: dict[str, Any]
    digest: str

    @property
    def pipeline(self) -> tuple[str, str]:
        return self.project, self.pipeline_id

    def said(self, name: str) -> str | None:
        """A text from the metadata."""
        return _text(self.metadata, name)


def _lowered(value: object) -> dict[str, Any]:
    return {k.strip().lower(): v for k, v in value.items()} if isinstance(value, dict) else {}


def _text(fields: dict[str, Any], name: str) -> str | None:
    value = fields.get(name)
    is_text = isinstance(value, str | int) and not isinstance(value, bool)
    return (str(value).strip() or None) if is_text else None


def _metadata(value: object) -> dict[str, Any]:
    """A model may hand its script the JSON as a string."""
    if isinstance(value, str):
        with contextlib.suppress(ConfigError):
            value = parse_json(value, "metadata")
    return _lowered(value)


def _stem(path: str) -> str:
    return display_path(os.path.basename(path).rpartition(".")[0])


def read_row(text: str, path: str, start: Callable[[], Row | None] = lambda: None) -> Row | None:
    """None for a row that means nothing to pidexd. A bad one raises UsageError.

    `start` gives the row that started the file's pipeline, to which a review row belongs.
    """
    try:
        document = parse_json(text, "the row")
    except ConfigError as error:
        is_braced = text.startswith("{") and text.endswith("}")
        hint = "" if is_braced else "; a row is one whole JSON object on one line"
        raise UsageError(error.message.replace("line 1, ", "") + hint) from None
    fields = _lowered(document)
    kind = (_text(fields, "event_type") or "").lower()
    if not kind:
        raise UsageError("the row is not a JSON object with an event_type")
    if kind not in _ACTED_ON:
        return None
    metadata = _metadata(fields.get("metadata"))
    if kind in (RECEIPT, OUTCOME):
        trigger = TRIGGER_FOR_GATE.get(_text(metadata, "reviewgate") or "")
        if not trigger or not (owner := start()):
            return None
        fields |= {"project_path": owner.project, "pipeline_id": owner.pipeline_id}
        fields["actor"] = AGENT_FOR_TRIGGER[trigger]
    project = _text(fields, "project_path") or ""
    if (kind != TRIGGER and not os.path.isabs(project)) or "\0" in project:
        raise UsageError("project_path: it must be an absolute path")
    pipeline_id = _text(fields, "pipeline_id") or _stem(path)
    # By value, so that a file that was reformatted holds the same rows.
    identity = json.dumps([pipeline_id, document], sort_keys=True)
    return Row(
        type=kind,
        project=os.path.realpath(project) if os.path.isabs(project) else project,
        pipeline_id=pipeline_id,
        actor=(_text(fields, "actor") or "").lower(),
        time=parse_timestamp(fields.get("timestamp")),
        plan_key=_text(fields, "plan_key"),
        mode=(_text(fields, "project_mode") or "").lower() or None,
        message=_text(fields, "message"),
        metadata=metadata,
        digest=hashlib.sha256(identity.encode()).hexdigest()[:32],
    )
