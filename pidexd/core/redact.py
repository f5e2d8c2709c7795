"""The one place that keeps secrets out of logs, state, telemetry and alerts."""

import json
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from pidexd.core.text import one_line, shorten

MESSAGE_LIMIT = 500
_SHORTEST_SECRET = 8
_SHORTEST_ABBREVIATED = 24

_SECRET_NAME = re.compile(
    r"(?:(?:^|_)(?:API_?)?(?:KEY|TOKEN|SECRET|CREDENTIALS?)|PASSWORD|PASSWD)(?:$|_)", re.IGNORECASE
)
# A word also starts after a JSON escape, a percent escape or a terminal's colour.
_WORD_START = r"(?:(?<![A-Za-z0-9_-])|(?<=\\[nrt])|(?<=%[0-9A-F]{2})|(?<=[0-9]m))"
PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY(?: BLOCK)?-----.*?(?:-----END [A-Z ]{0,40}-----|\Z)",
    re.DOTALL,
)
ACCESS_TOKEN = re.compile(
    "(?=[Aeghnrsxy])"
    + _WORD_START
    + r"""(?:
        (?:sk|rk)[-_](?=[A-Za-z_-]{0,40}[A-Z0-9])[A-Za-z0-9_-]{20,}
      | (?:gh[pousr]_|github_pat_|glpat-|gsk_|xai-|hf_|npm_|xox[abeprs]-|AIza|ya29\.)
        (?=[a-z_-]{0,40}[A-Z0-9])[A-Za-z0-9_-]{20,}
      | (?:AKIA|ASIA)[A-Z0-9]{16}
      | eyJ[A-Za-z0-9_-]{8,}+\.[A-Za-z0-9_-]{8,}+\.[A-Za-z0-9_-]+
    )
    | (?<![0-9])[0-9]{6,12}(?::|%3A)[A-Za-z0-9_-]{30,}""",
    re.VERBOSE,
)
_LABELLED_SECRET = re.compile(
    r"(?P<label>[Bb]earer\s{1,3})(?P<secret>[A-Za-z0-9._~+/=-]{12,})"
    r"|(?P<user>://[^\s/:@]{1,100}:)(?P<password>[^\s/@]{1,200})(?=@)"
)
_LONG_WORD = re.compile(r"[A-Za-z0-9_+=-]{24,}")
_LONG_TOKEN = re.compile(r"[A-Za-z0-9_-][A-Za-z0-9_./+=:-]{22,}[A-Za-z0-9_-]")
_UNBROKEN = re.compile(r"[A-Za-z0-9]{20}")

_known: tuple[str, ...] = ()


def remember_secret(value: str) -> None:
    """From now on this process hides the value wherever it redacts."""
    global _known
    value = value.strip()
    if len(value) >= _SHORTEST_SECRET and value not in _known:
        spellings = {*_known, value, json.dumps(value)[1:-1], quote(value, "", errors="replace")}
        # The longest is replaced first, or masking a secret inside it would stop it from matching.
        _known = tuple(sorted(spellings, key=len, reverse=True))


def is_secret_variable(name: str, value: str) -> bool:
    names_a_file = value.startswith("/") and value.count("/") > 1
    return bool(_SECRET_NAME.search(name)) and not (names_a_file or name.startswith("GIT_CONFIG_"))


def remember_environment(environ: Mapping[str, str]) -> None:
    for name, value in environ.items():
        if is_secret_variable(name, value):
            remember_secret(value)


def _mask(secret: str) -> str:
    if len(secret) < _SHORTEST_ABBREVIATED:
        return "[redacted]"
    return f"{secret[:4]}…{secret[-4:]}"


def _mask_labelled(found: re.Match[str]) -> str:
    if found["label"]:
        return found["label"] + _mask(found["secret"])
    return found["user"] + "[redacted]"


def redact(text: str) -> str:
    """Hide remembered secrets and those with a well-known shape. The rest stays as it is."""
    for secret in _known:
        text = text.replace(secret, _mask(secret))
    text = PRIVATE_KEY.sub("[private key]", text)
    text = ACCESS_TOKEN.sub(lambda found: _mask(found[0]), text)
    return _LABELLED_SECRET.sub(_mask_labelled, text)


def redact_all(value: Any) -> Any:
    """`redact` for every text in a JSON-like value."""
    if isinstance(value, str):
        return redact(value)
    if isinstance(value, Mapping):
        return {key: redact_all(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [redact_all(item) for item in value]
    return value


def safe_message(text: str) -> str:
    """One short line from a lane, with any word that could be a key cut. Paths stay readable."""
    hidden = _LONG_WORD.sub(
        lambda found: _mask(found[0]) if _UNBROKEN.search(found[0]) else found[0],
        redact(one_line(redact(text), 100_000)),
    )
    return shorten(hidden, MESSAGE_LIMIT)


def status_message(text: str) -> str:
    """A message as status.json holds it: every token of 24 or more characters is cut."""
    return _LONG_TOKEN.sub(lambda found: _mask(found[0]), redact(text))[:MESSAGE_LIMIT]
