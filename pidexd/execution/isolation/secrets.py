"""Take a lane's own keys out of what it wrote."""

import base64
import dataclasses
from collections.abc import Sequence
from urllib.parse import quote

from pidexd.core.text import decode
from pidexd.execution.outcome import ArtifactContent
from pidexd.execution.supervisor import ProcessResult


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


def _forms(secret: str) -> list[str]:
    data = secret.encode("utf-8", "replace")
    # Whole groups of three bytes read the same in base64, whatever follows them.
    in_base64 = base64.b64encode(data[: len(data) // 3 * 3]).decode()
    return [secret, quote(data, safe=""), data.hex(), in_base64]
