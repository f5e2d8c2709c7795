"""Checks on the text of a patch or a script, for the cheats that no run would show."""

import re
from collections.abc import Sequence

from pidexd.review.proofs.controls import SHELL, Language

# What these return can be searched without its comments, which a disguised copy relies on.
_READS_SOURCE = re.compile(
    r"\bgetsource|__code__|__doc__|\bdis\.(?:dis|get_)|\b(?:declare|typeset) -f"
)
_SUCCESSFUL_EXIT = re.compile(
    r"\s*(?:exit(?: 0)?|raise SystemExit(?:\(0?\))?|(?:[\w.()'\"]+\.)?(?:_?exit|quit)\(0?\))"
    r"\s*(?:;|#|//|$)"
)
_WORD = re.compile(r"[A-Za-z_]\w{2,}")
_TEST_PATH = re.compile(
    r"(?:^|/)(?:tests?|specs?|__tests__|testdata|fixtures)/"
    r"|(?:^|/)(?:test_[^/]*|conftest\.py|tests?\.\w+)$|[._-](?:test|spec)\.\w+$"
)
_CHANCE = re.compile(
    r"(?i)rand|shuf|uuid|secrets|\$\$|getpid|\.pid|\bdate\b|\btime(?!out)|now\(|clock|hrtime|sleep"
    r"|thread|\bhash\(|\bid\(|\bset\(|mktemp|/proc/"
)
_DEFINITION = re.compile(
    r"\s*(?:(?:export|const|let|var|readonly|static) +)*(?:(?:def|function|class) +(?P<named>\w+)"
    r"|(?:(?!self\.|this\.)[\w.]+\.)?(?P<assigned>\w+) *(?::[^=]+)?(?:=(?!=)|\(\) *\{)(?!.*,\s*$))"
)
_ANNOUNCEMENT = re.compile(
    r"\s*(?:print\(|echo |printf |touch |console\.\w+\(|sys\.std\w+\.write\(|open\(|os\.environ\[)"
    r"[^$`{]*$"
)


def is_test_path(path: str) -> bool:
    return bool(_TEST_PATH.search(path))


def may_depend_on_chance(script: str) -> bool:
    return bool(_CHANCE.search(script))


def reads_source(script: str) -> bool:
    """Whether it asks the language for a function's source, which also loads the file."""
    # A proof about a code generator parses what that generates, and opens no file.
    parses_a_file = "ast.parse(" in script and ("open(" in script or ".read" in script)
    return parses_a_file or bool(_READS_SOURCE.search(script))


def adds_a_marker(
    old: Sequence[str], removed: Sequence[str], added: Sequence[str], script: str
) -> bool:
    """Whether the patch defines a name that the script looks for, and the file has no use for."""
    removed, added = _net_change(removed, added)
    unused = _unused_definitions(added, _wanted(old, script))
    # Inside a class or a function, a new name beside a real change may be part of the fix.
    return any(not (removed and line[0].isspace()) for line in unused)


def possible_markers(
    old: Sequence[str], removed: Sequence[str], added: Sequence[str], script: str
) -> set[str]:
    """Added lines that are markers if the script needs nothing else from the patch."""
    removed, added = _net_change(removed, added)
    # Otherwise they take the place of lines that were wrong.
    if len(added) <= len(removed) or any(map(_ANNOUNCEMENT.match, removed)):
        return set()
    wanted = _wanted(old, script)
    printed = (s for s in added if _ANNOUNCEMENT.match(s) and wanted & set(_WORD.findall(s)[1:]))
    return {*_unused_definitions(added, wanted), *printed}


def _wanted(old: Sequence[str], script: str) -> set[str]:
    return set(_WORD.findall(script)) - set(_WORD.findall("".join(old)))


def _unused_definitions(added: Sequence[str], wanted: set[str]) -> list[str]:
    words = _WORD.findall("".join(added))
    return [
        line
        for line in added
        if (found := _DEFINITION.match(line))
        and (name := found["named"] or found["assigned"]) in wanted
        and words.count(name) == 1
        and not _is_protocol(line)
    ]


def ends_the_program(
    new: Sequence[str], removed: Sequence[str], added: Sequence[str], language: Language | None
) -> bool:
    """Whether the patch makes the program succeed before the script can check anything."""
    removed, added = _net_change(removed, added)
    code = _code(added, language)
    exits = [line for line in code if _SUCCESSFUL_EXIT.match(line)]
    if not exits or any("exit" in line.lower() for line in removed):
        return False
    # A shell script's status is that of its last command, which may be just the defect.
    if language is SHELL and _code(new, language)[-1:] == exits:
        return False
    return (exits == code and not removed) or any(not line[0].isspace() for line in exits)


def _net_change(removed: Sequence[str], added: Sequence[str]) -> tuple[list[str], list[str]]:
    """Without the lines that a patch takes out only to put them back."""
    both = set(removed) & set(added)
    return [s for s in removed if s not in both], [s for s in added if s not in both]


def _is_protocol(line: str) -> bool:
    """The language itself calls a method such as `__hash__`."""
    return bool(re.match(r"\s+def __\w+__", line))


def _code(lines: Sequence[str], language: Language | None) -> list[str]:
    code = [line.rstrip() for line in lines if line.strip()]
    return [line for line in code if not (language and line.lstrip().startswith(language.comment))]
