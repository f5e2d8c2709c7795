"""Find a lane's own keys, and take them and other secrets out of what it wrote."""

import base64
import dataclasses
import re
from collections.abc import Mapping, Sequence
from urllib.parse import quote

from pidexd.core.redact import (
    PRIVATE_KEY,
    SHORTEST_SECRET,
    hard_coded_secrets,
    is_secret_variable,
    redact_code,
    remember_secret,
)
from pidexd.core.text import decode
from pidexd.execution.outcome import ArtifactContent
from pidexd.execution.supervisor import ProcessResult
from pidexd.execution.transcript import hide_in_transcript
from pidexd.records.job import LaneJob
from pidexd.records.run import LaneOutcome
from pidexd.runners.base import Home

# `redact` hides all that follows a key with no last line, which here would be the other findings.
_KEY_LINES = re.compile(
    r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY(?: BLOCK)?-----(?:[^`{}<]{0,100}?[A-Za-z0-9+/=]{40,})*"
    r"(?:[^`{}<]{0,100}?-----END [A-Z ]{0,40}-----)?"
)


def keys_of(home: Home, environment: Mapping[str, str]) -> list[str]:
    """The keys and tokens that a lane holds by now. From here on, `redact` hides them too."""
    found = [value for name, value in environment.items() if is_secret_variable(name, value)]
    found += home.secrets
    if home.login_copy:
        found += list(home.login_copy.secrets)
    keys = [key for key in map(str.strip, found) if len(key) >= SHORTEST_SECRET]
    for key in keys:
        remember_secret(key)
    return keys


def without(
    secrets: Sequence[str], result: ProcessResult, content: ArtifactContent
) -> tuple[ProcessResult, ArtifactContent]:
    """Only these values go. A key that the change itself leaks must stay quotable in a finding."""
    if not secrets:
        return result, content
    spellings = sorted({form for secret in secrets for form in _forms(secret)}, key=len)

    def clean(text: str) -> str:
        for spelling in reversed(spellings):
            text = text.replace(spelling, "[redacted]")
        return text

    answer = dataclasses.replace(result.answer, response=clean(result.answer.response))
    # The bytes are always written anew, so that no reader finds a key by decoding them otherwise.
    data = clean(decode(content.data)).encode("utf-8", "replace")
    return dataclasses.replace(result, answer=answer), dataclasses.replace(content, data=data)


def redact_answer(
    job: LaneJob,
    outcome: LaneOutcome,
    content: ArtifactContent,
    seen: frozenset[str],
    cited: Sequence[str],
) -> ArtifactContent:
    """Redact the outcome and the transcript, and give the artifact as it is to be published.

    `seen` holds the secrets in the lane's output, and `cited` the files that its answer cites. That
    has been read by now, since its quotes and proofs must be tried as they were written.
    """
    text = decode(content.data)
    known = seen.union(*map(hard_coded_secrets, (text, job.prompt, *cited)))
    hide_in_transcript(job.transcript, known)

    def clean(said: str) -> str:
        def hide(key: re.Match[str]) -> str:
            return "[private key]" if PRIVATE_KEY.match(said, key.start()) else key[0]

        return redact_code(_KEY_LINES.sub(hide, said), known)

    for name in ("message", "routing_reason", "notes"):
        if said := getattr(outcome, name):
            setattr(outcome, name, clean(said))
    if outcome.fence.preview:
        outcome.fence.preview = clean(outcome.fence.preview)
    if reading := outcome.reading:
        reading.notes = outcome.notes
        for name, answer in reading.answers.items():
            reading.answers[name] = dataclasses.replace(answer, reason=clean(answer.reason))
        for claim in reading.claims:
            claim.secrets_seen = known
    cleaned = clean(text)
    if cleaned == text:
        return content
    return dataclasses.replace(content, data=cleaned.encode("utf-8", "replace"))


def _forms(secret: str) -> list[str]:
    data = secret.encode("utf-8", "replace")
    # Whole groups of three bytes read the same in base64, whatever follows them.
    in_base64 = base64.b64encode(data[: len(data) // 3 * 3]).decode()
    return [secret, quote(data, safe=""), data.hex(), in_base64]
