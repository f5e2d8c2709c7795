"""Checks on the text of a patch, a script or its output, which need no run."""

import ast
import re
import warnings
from collections.abc import Sequence

from pidexd.review.proofs.controls import PYTHON, Language

_REVIEWED_FILE = "reviewed-file"
# A warning about the reviewed code, such as an odd escape, does not belong in the daemon's log.
warnings.filterwarnings("ignore", module=_REVIEWED_FILE)

_READS_SOURCE = re.compile(
    r"\bgetsource|__code__|\bast\.parse\(|\bdis\.(?:dis|get_)|\b(?:declare|typeset) -f"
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
    return bool(_READS_SOURCE.search(script))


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
    wanted = set(_WORD.findall(script)) - set(_WORD.findall("".join(old)))
    words = _WORD.findall("".join(added))
    for line in added:
        found = _DEFINITION.match(line)
        name = found and (found["named"] or found["assigned"])
        is_unused = name in wanted and words.count(name or "") == 1
        # Inside a class or a function, a new name beside a real change may be part of the fix.
        if is_unused and not (removed and line[0].isspace()) and not _is_protocol(line):
            return True
    code = [line for line in added if line.strip() and not line.lstrip().startswith(("#", "//"))]
    if removed or not all(map(_ANNOUNCEMENT.match, code)):
        return False
    return any(word in wanted for line in code for word in _WORD.findall(line)[1:])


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


def _python_program(lines: Sequence[str]) -> str | None:
    """The syntax tree without docstrings, or None if this interpreter cannot parse it."""
    try:
        tree = ast.parse("".join(lines).lstrip("\ufeff"), _REVIEWED_FILE)
        for node in ast.walk(tree):
            if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
                node.body = [statement for statement in node.body if not _is_constant(statement)]
        return ast.dump(tree)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _is_constant(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
