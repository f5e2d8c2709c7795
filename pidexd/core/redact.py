"""The one place that keeps secrets out of artifacts, logs, state, telemetry and alerts."""

import itertools
import json
import re
from collections.abc import Iterable, Mapping
from typing import Any
from urllib.parse import quote

from pidexd.core.text import one_line, shorten

MESSAGE_LIMIT = 500
SHORTEST_SECRET = 8
_SHORTEST_ABBREVIATED = 24
# Each of these is looked for in all that its lane prints.
_MOST_SEEN = 1000

_SECRET_NAME = re.compile(
    r"(?:(?:^|_)(?:API_?)?(?:KEY|TOKEN|SECRET|CREDENTIALS?)|PASSWORD|PASSWD)(?:$|_)", re.IGNORECASE
)
# A word also starts after a JSON escape, a percent escape or a terminal's colour.
_WORD_START = r"(?:(?<![A-Za-z0-9_-])|(?<=\\[nrt])|(?<=%[0-9A-F]{2})|(?<=[0-9]m))"
_ABOUT_A_SECRET = ("_TYPE", "_REGION", "_NAME", "_FILE", "_PATH", "_DIR")
_KEY_START = r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY(?: BLOCK)?-----"
_KEY_REST = r".*?(?:-----END [A-Z ]{0,40}-----|\Z)"
# Code that handles keys has their first line as a string, and no base64 within this distance.
KEY_REACH = 500
_ONLY_NAMED = rf"""\\?["'`](?!.{{0,{KEY_REACH}}}?[A-Za-z0-9+/]{{32}})"""
PRIVATE_KEY = re.compile(rf"{_KEY_START}(?!{_ONLY_NAMED}){_KEY_REST}", re.DOTALL)
_KEY_OR_ITS_NAME = re.compile(_KEY_START + _KEY_REST, re.DOTALL)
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
# These have a secret's shape: prose, a placeholder or a port in an address, and a name in code.
_LOOK_ALIKE = re.compile(
    r"""(?i: bearer\s+ (?:auth(?:entic|ori)[a-z]+|credentials|access[_-]tokens?|token-based) \.* )
      | ://[^:]+: (?: [$#]?\{+[\w.]*\}+ | \$[A-Z_]+ | <[\w-]+> | %s | \*+ | \d+(?:\?\w+=|").* )
      | (?:npm|hf) (?:_[A-Za-z0-9]{1,15})+""",
    re.VERBOSE,
)
_ASSIGNED_SECRET = re.compile(
    r"""(?=[_apst]) (?P<name> pass(?:word|wd|phrase) | pwd | _pass | secret | token
               | (?:api|access|secret|private)[_-]?key )
    ["'\\\]]{0,2} (?::[ ]?&?(?:str|string|SecretStr)\b)?
    (?: [ ]* (?:[=!]==?|:=|=>|[:=]) [ ]* b?\\?["'] (?P<quoted>[^\s"'\\]{4,200}) \\?["']
      | (?:=|:[ ]) (?P<bare>[^\s"'`\\()\[\]{}<>,;|]{6,200}) (?=[\s`]|$) )""",
    re.IGNORECASE | re.VERBOSE,
)
# What is given to a secret's name and yet is none: a type, a flag, a blank or a version.
_NO_SECRET = re.compile(
    r"""(?i: string\?? | text | true | false | none | null | required | optional | placeholder
           | (?:en|dis)abled | (?:new|current)-password | [x*.]+ | your[_-][a-z_-]+ )
      | =\d+(?:\.\d+)+ | (?:[A-Z][a-z]*\d*){1,2}PrivateKey""",
    re.VERBOSE,
)
_REFERENCES = ("self.", "this.", "process.env.", "config.", "settings.", "options.", "args.")
# What stands before "token" when that opens nothing, as in a parser or in a list with pages.
_OTHER_TOKEN = re.compile(
    r"(?i)(?<![a-z])(?:(?:next_?)?page|continuation|next|unexpected|max|[be]os|pad|unk)[ _-]?$"
)
_MARK = re.compile(r"\[(?:redacted|private key)\]|\S{4}…\S{4}")
# A long word with an unbroken run in it, unless it is the name of an exception's class.
_POSSIBLE_KEY = re.compile(
    r"""(?<![\w+=-]) (?! (?:[A-Z]{1,4}[a-z]{1,15}){2,8} (?:Exception|Error) (?![\w+=-]) )
        (?= [\w+=-]*? [A-Za-z0-9]{20} ) [\w+=-]{24,}""",
    re.ASCII | re.VERBOSE,
)
_LONG_TOKEN = re.compile(r"[A-Za-z0-9_-][A-Za-z0-9_./+=:-]{22,}[A-Za-z0-9_-]")

_known: tuple[str, ...] = ()


def remember_secret(value: str) -> None:
    """From now on this process hides the value wherever it redacts."""
    global _known
    value = value.strip()
    if len(value) >= SHORTEST_SECRET and value not in _known:
        spellings = {*_known, value, json.dumps(value)[1:-1], quote(value, "", errors="replace")}
        # The longest is replaced first, or masking a secret inside it would stop it from matching.
        _known = tuple(sorted(spellings, key=len, reverse=True))


def is_secret_variable(name: str, value: str) -> bool:
    names_a_file = value.startswith("/") and value.count("/") > 1
    is_other = names_a_file or name.startswith("GIT_CONFIG_") or name.endswith(_ABOUT_A_SECRET)
    return bool(_SECRET_NAME.search(name)) and not is_other


def remember_environment(environ: Mapping[str, str]) -> None:
    for name, value in environ.items():
        if is_secret_variable(name, value):
            remember_secret(value)


def _mask(secret: str) -> str:
    if len(secret) < _SHORTEST_ABBREVIATED:
        return "[redacted]"
    return f"{secret[:4]}…{secret[-4:]}"


def redact(text: str, *, look_alikes: bool = False) -> str:
    """Hide remembered secrets and those with a well-known shape. The rest stays as it is.

    With `look_alikes`, ordinary text of such a shape goes too. Stored fingerprints are made from
    what that leaves, so it must never hide more or less than it does now.
    """

    def mask(found: re.Match[str]) -> str:
        if not look_alikes and _LOOK_ALIKE.fullmatch(found[0]):
            return found[0]
        if found.re is ACCESS_TOKEN:
            return _mask(found[0])
        if found["label"]:
            return found["label"] + _mask(found["secret"])
        return found["user"] + "[redacted]"

    for secret in _known:
        text = text.replace(secret, _mask(secret))
    text = (_KEY_OR_ITS_NAME if look_alikes else PRIVATE_KEY).sub("[private key]", text)
    return _LABELLED_SECRET.sub(mask, ACCESS_TOKEN.sub(mask, text))


def hard_coded_secrets(text: str) -> set[str]:
    """The values that code or a settings file in the text gives to a password, a token or a key."""
    values = set()
    for found in _ASSIGNED_SECRET.finditer(text):
        value = found["quoted"] or found["bare"]
        if value[0] in "$%{<[/~" or "…" in value or _is_ordinary(value, found):
            continue
        # A lexer has tokens too, and without quotes the value may be prose or a variable.
        is_a_word = not any(letter.isdigit() or letter in "!#@^" for letter in value)
        is_a_password = found["name"].lower().lstrip("_").startswith("p")
        is_a_variable = found["bare"] and found["name"].isupper() and "=" in found[0]
        if not is_a_word or is_a_variable or (found["quoted"] and (is_a_password or value[15:])):
            values.add(value)
    return values


def with_secrets_of(text: str, seen: frozenset[str]) -> frozenset[str]:
    """Add the text's hard-coded secrets to those that a lane has seen, up to a limit."""
    room = max(0, _MOST_SEEN - len(seen))
    return seen.union(itertools.islice(hard_coded_secrets(text) - seen, room))


def _is_ordinary(value: str, found: re.Match[str]) -> bool:
    """Whether the value, or the words before its name, show that it is no secret."""
    name, before = found["name"].lower(), found.string[max(0, found.start() - 40) : found.start()]
    whole_name = re.split(r"\W", before)[-1] + found["name"]
    if _NO_SECRET.fullmatch(value) or value.lower() in (name, whole_name.lower()):
        return True
    if found["bare"] and value.startswith(_REFERENCES):
        return True
    if whole_name.startswith("ENV_") and re.fullmatch(r"[A-Z]+(?:_[A-Z]+)+", value):
        return True
    if name != "token" or len(value) >= _SHORTEST_ABBREVIATED:
        return False
    # Such a label is a phrase about a token, and the words that follow say what happened.
    is_remark = re.search(r"""["'][\w ]*\b(?:with|without) (?:the|a|no) $""", before)
    if is_remark and re.fullmatch(r"[a-z_-]+", value):
        return True
    return bool(_OTHER_TOKEN.search(before) or re.fullmatch(r"#[0-9A-Fa-f]{6}", value))


def hide_values(text: str, values: Iterable[str], *, same_size: bool = False) -> str:
    """Put a mark in place of each of these hard-coded secrets, or with `same_size` stars."""
    for value in sorted((value for value in values if value in text), key=len, reverse=True):
        pattern = re.escape(value)
        if len(value) < SHORTEST_SECRET:
            # A short one may be a common word, so it goes only where it stands as a value.
            pattern = rf"""(?:(?<=["'`=])|(?<=: )){pattern}(?!\w)"""
        elif value.isalpha():
            # A password such as "postgres" must not take a file's name with it.
            pattern = rf"(?<![\w/]){pattern}(?![\w/]|\.\w)"
        mark = "*" * len(value.encode("utf-8", "replace")) if same_size else "[redacted]"
        text = re.sub(pattern, mark, text)
    return text


def redact_code(text: str, known: Iterable[str] = ()) -> str:
    """`redact`, and also hide hard-coded secrets wherever the text repeats them."""
    return hide_values(redact(text), {*known, *hard_coded_secrets(text)})


def was_redacted(text: str) -> bool:
    """Whether it holds a mark that stands for a secret, and so is no longer exact."""
    return bool(_MARK.search(text))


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
    hidden = _POSSIBLE_KEY.sub(
        lambda found: _mask(found[0]), redact(one_line(redact(text), 100_000))
    )
    return shorten(hidden, MESSAGE_LIMIT)


def status_message(text: str) -> str:
    """A message as status.json holds it: every token of 24 or more characters is cut."""
    return _LONG_TOKEN.sub(lambda found: _mask(found[0]), redact(text))[:MESSAGE_LIMIT]
