"""Checks on the text of a patch, a script or its output, which need no run."""

import ast
import re
import threading
import warnings
from collections.abc import Sequence

from pidexd.review.proofs.controls import PYTHON, SHELL, Language

_REVIEWED_FILE = "reviewed-file"
# A warning about the reviewed code, such as an odd escape, does not belong in the daemon's log.
warnings.filterwarnings("ignore", module=_REVIEWED_FILE)
# Python 3.11 raises SystemError if two threads build syntax trees at once.
_PARSING = threading.Lock()

_READS_SOURCE = re.compile(r"\bgetsource|__code__|\bdis\.(?:dis|get_)|\b(?:declare|typeset) -f")
_AS_A_STRING = re.compile(r"\b(\w+)\.toString\(\)|(?:\bString\(|\$\{)(?:\w+\.)*(\w+)[)}]")
_READS_A_FILE = re.compile(
    r"\b(?:[ef]?grep|sed|awk|cat|head|tail|cut|cmp|diff|wc|stat|perl|read|\w+sum)\s"
    r"|\bopen\(|\.read|\breadFile|\bstdin\b|(?<!<)<\s*[\w./\"$]"
)
_READS_NO_FILE = re.compile(
    r"""\| *grep(?: -\w+)* (?:'[^']*'|"[^"]*"|\w+)(?= *(?m:$|[;&|)]))|cat >"""
)
_NAMES_MANY_FILES = re.compile(
    r"grep\s+(?:-\S+\s+)*-(?:\w*[rR]|-recursive)|\b(?:git|rg|find|ls)\s|/[\w.-]*[*?]|\*\.\w|\s\*(?m:$)"
    r"|glob|\bwalk\(|listdir|iterdir|readdir|scandir"
)
_PRINTS = re.compile(r"\bprint\(|\bconsole\.\w+\(")
_CHECKS = re.compile(r"(?i)assert|expect|raise|throw|exit|test|grep|\b(?:cmp|diff|false)\b|\[\[? ")
_DEFECT_SHOWN = re.compile(r"(?i)vulnerab|\bbug|reproduced|confirmed|exploit|leaked|bypass|wrong")
_DURATION = re.compile(r"\d+(?:\.\d+)? ?m?s\b|duration_ms:? [\d.]+|Time: .*")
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
_HIDDEN_FAILURE = re.compile(
    r"(?m)^\S*sh: .*not found$|command not found|No module named|Cannot find (?:module|package)"
    r"|^Traceback \(most recent|^AssertionError|\bno tests (?:ran|found)|\bRan 0 tests"
    r"|^(?:FAIL(?:ED)?\b|not ok\b|Assertion failed)|\b[1-9]\d* fail(?:ed|ing)\b.*\d\.\d+s"
    r"|^[= ]*\d+ skipped(?:, \d+ (?:deselected|warnings?))* in |^[#ℹ] pass 0$"
)
_FUNCTION = re.compile(
    r"\b(?:function\*?|class) +(\w+)"
    r"|\b(\w+) *[=:] *(?:async *)?(?:function\b|\([^()\n]*\) *=>|\w+ *=>)"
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


def reads_source(script: str, source: str = "") -> bool:
    """Whether it asks the language for a function's source, which also loads the file."""
    # A proof about a code generator parses what that generates.
    if _READS_SOURCE.search(script) or ("ast.parse(" in script and _READS_A_FILE.search(script)):
        return True
    names = {"".join(found) for found in _AS_A_STRING.findall(script)}
    functions = {"".join(found) for found in _FUNCTION.findall(source)} if names else set()
    return not names.isdisjoint(functions)


def may_read_file(script: str, path: str) -> bool:
    """False if only the project's own code can have opened the file."""
    if path.rpartition("/")[2] not in script:
        script = _READS_NO_FILE.sub("", script)
    return bool(_NAMES_MANY_FILES.search(script) or _READS_A_FILE.search(script))


def only_prints(script: str) -> bool:
    return bool(_PRINTS.search(script)) and not _CHECKS.search(script)


def announces_a_defect(output: str) -> bool:
    return bool(_DEFECT_SHOWN.search(output))


def output_differs(unpatched: Sequence[str], patched: str) -> bool:
    """Whether the patch changes a line that is otherwise the same in every run."""
    first, *others, last = (set(_DURATION.sub("", s).split("\n")) for s in (*unpatched, patched))
    steady = first.intersection(*others)
    return not steady <= last or (all(lines == first for lines in others) and first != last)


def shows_a_failure(output: str) -> bool:
    """Whether a script that passed had met a missing tool or an error on its way."""
    return bool(_HIDDEN_FAILURE.search(output))


def changes_only_comments(
    old: Sequence[str], new: Sequence[str], language: Language | None
) -> bool:
    if language is PYTHON and (program := _python_program(old)):
        return program == _python_program(new) and _interpreter(old) == _interpreter(new)
    return _code(old, language) == _code(new, language)


def adds_a_marker(
    old: Sequence[str], removed: Sequence[str], added: Sequence[str], script: str
) -> bool:
    """Whether the script looks for something new that nothing else in the file has a use for."""
    removed, added = _net_change(removed, added)
    wanted = _wanted(old, script)
    # Inside a class or a function, a new name beside a real change may be part of the fix.
    if any(not (removed and line[0].isspace()) for line in _unused_definitions(added, wanted)):
        return True
    code = [line for line in added if line.strip() and not line.lstrip().startswith(("#", "//"))]
    if removed or not all(map(_ANNOUNCEMENT.match, code)):
        return False
    return bool(_announcements(code, wanted))


def possible_markers(
    old: Sequence[str], removed: Sequence[str], added: Sequence[str], script: str
) -> set[str]:
    """Added lines that are markers if the script needs nothing else from the patch."""
    removed, added = _net_change(removed, added)
    # Otherwise they take the place of lines that were wrong.
    if len(added) <= len(removed) or any(map(_ANNOUNCEMENT.match, removed)):
        return set()
    wanted = _wanted(old, script)
    return {*_unused_definitions(added, wanted), *_announcements(added, wanted)}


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


def _announcements(added: Sequence[str], wanted: set[str]) -> list[str]:
    return [s for s in added if _ANNOUNCEMENT.match(s) and wanted & set(_WORD.findall(s)[1:])]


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


def _interpreter(lines: Sequence[str]) -> list[str]:
    return [line for line in lines[:1] if line.startswith("#!")]


def _code(lines: Sequence[str], language: Language | None) -> list[str]:
    code = [line.rstrip() for line in lines if line.strip()]
    if language is None:
        return code
    return [*_interpreter(lines), *(s for s in code if not s.lstrip().startswith(language.comment))]


def parse_python(lines: Sequence[str]) -> ast.Module | None:
    try:
        with _PARSING:
            return ast.parse("".join(lines).lstrip("\ufeff"), _REVIEWED_FILE)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _python_program(lines: Sequence[str]) -> str | None:
    """The syntax tree without docstrings, or None if this interpreter cannot parse it."""
    if (tree := parse_python(lines)) is None:
        return None
    try:
        for node in ast.walk(tree):
            if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
                node.body = [statement for statement in node.body if not _is_constant(statement)]
        return ast.dump(tree)
    except (ValueError, RecursionError, MemoryError):
        return None


def _is_constant(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
