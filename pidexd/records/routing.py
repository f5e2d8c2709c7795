"""The ROUTING block that ends an artifact."""

import re
from dataclasses import dataclass

from pidexd.core.redact import safe_message
from pidexd.core.text import one_line

APPROVING = frozenset({"APPROVED", "APPROVED_WITH_COMMENTS", "COMPLETE"})
REJECTING = frozenset({"REJECTED", "BLOCKED"})

_MAX_BLOCK = 16_000
_OPENING = re.compile(r"<!--[\s*_`]{0,20}ROUTING(?![a-z0-9])[*_`:]{0,5}", re.IGNORECASE)
_KEY = r"[*_`]{0,3}(verdict|route[_ -]to|reason|context[_ -]file)[*_`]{0,3}[^\S\n]{0,5}[:=：]"
_FIELD_ON_A_LINE = re.compile(rf"^(?:[^\S\n]|[>*+-]){{0,20}}{_KEY}", re.IGNORECASE | re.MULTILINE)
_FIELD_ANYWHERE = re.compile(rf"(?<![a-z]){_KEY}", re.IGNORECASE)
_DECORATION = " \t\u00a0*_`\"'“”‘’,;"


@dataclass(frozen=True)
class Routing:
    # None for a draft, or for a word that is no verdict.
    verdict: str | None
    route_to: str | None = None
    reason: str | None = None
    written_verdict: str = ""
    offset: int = 0


def read_verdict(written: str) -> str | None:
    verdict = re.sub(r"[\s-]+", "_", written.strip(_DECORATION + ".")).upper()
    return verdict if verdict in APPROVING | REJECTING else None


def read_route(written: str) -> str | None:
    return one_line(written.strip(_DECORATION + "."), 100).lower() or None


def read_routing(text: str) -> Routing | None:
    """The last block of the text, or None if it has none."""
    openings = list(_OPENING.finditer(text))
    if not openings:
        return None
    opening = openings[-1]
    rest = text[opening.end() : opening.end() + _MAX_BLOCK]
    body, _, after = rest.partition("-->")
    if not body.strip():
        # The paired form: the fields stand between `<!-- ROUTING -->` and `<!-- /ROUTING -->`.
        body = after.partition("<!--")[0]
    body = body.strip()
    fields: dict[str, str] = {}
    keys = list((_FIELD_ON_A_LINE if "\n" in body else _FIELD_ANYWHERE).finditer(body))
    for key, following in zip(keys, [*keys[1:], None], strict=False):
        value = body[key.end() : following.start() if following else None].partition("\n")[0]
        name = re.sub("[ -]", "_", key[1].lower())
        if name == "verdict" and read_verdict(fields.get(name, value)) != read_verdict(value):
            value = f"{fields[name]} and {value}"
        fields[name] = value
    written = fields.get("verdict", "")
    return Routing(
        verdict=read_verdict(written),
        route_to=read_route(fields.get("route_to", "")),
        reason=safe_message(fields.get("reason", "").strip(_DECORATION)) or None,
        written_verdict=safe_message(written)[:80],
        offset=opening.start(),
    )


def without_routing(text: str) -> str:
    """The text less its last block, and less a code fence around that block."""
    routing = read_routing(text)
    if routing is None:
        return text
    before, (body, _, after) = text[: routing.offset], text[routing.offset :].partition("-->")
    if not _FIELD_ANYWHERE.search(body):
        after = after.partition("-->")[2]
    start, _, last_line = before.rstrip().rpartition("\n")
    if last_line.startswith("```") and after.lstrip().startswith("```"):
        return start + after.lstrip().lstrip("`")
    return before + after


def render_routing(verdict: str, route_to: str, reason: str, context_file: str) -> str:
    return (
        f"<!-- ROUTING\nverdict: {verdict}\nroute_to: {inert(route_to)}\n"
        f"reason: {inert(reason)}\ncontext_file: {context_file}\n-->\n"
    )


def inert(text: str) -> str:
    """One line that can neither open nor close a comment, nor split a table row."""
    return one_line(text).replace("<!--", "<!-").replace("-->", "→").replace("|", "¦")
