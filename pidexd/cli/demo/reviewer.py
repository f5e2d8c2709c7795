"""The demo's reviewers. They are small local programs, not models, and they really read the diff.

Run as `python reviewer.py`, by the command runner; PIDEX_LANE_MODEL says which one to be.
"""

import ast
import os
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from pidexd.source.patches import parse_diff

# Each proof calls the function that holds the suspect line. `call` stands for it.
_INJECTION_PROOF = """\
import sqlite3
db = sqlite3.connect(":memory:")
db.executescript("CREATE TABLE users (id, name); INSERT INTO users VALUES (1, 'admin')")
assert call(db, "' OR '1'='1") is None, "a crafted name found the admin"
"""
_SLICE_PROOF = "assert call([], 5) == []\n"
_PARAMETER = re.compile(r"""'" \+ (\w+) \+ "'\"""")
_DISPROVED = re.compile(r"(?m)^- (\w{12}): \[\w+\] (.*) \(.*\)\n.*\n  pidexd: Its proof passes")


class Defect(NamedTuple):
    severity: str
    title: str
    line: int
    risk: str
    fix: str
    proof: str | None = None
    mended_line: str | None = None


def by_syntax(source: str) -> Iterator[Defect]:
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Call(
                func=ast.Attribute(attr="execute"), args=[ast.BinOp() | ast.JoinedStr(), *_]
            ):
                yield Defect(
                    "high",
                    "SQL injection: the query is built from a variable",
                    node.lineno,
                    "A value such as ' OR '1'='1 changes the query and returns every row.",
                    "Bind the value as a parameter.",
                    _INJECTION_PROOF,
                    _PARAMETER.sub(r'?", (\1,)', source.splitlines()[node.lineno - 1]),
                )
            case ast.FunctionDef(args=ast.arguments(defaults=[*_, ast.List() | ast.Dict()])):
                yield Defect(
                    "medium",
                    f"{node.name}() shares one mutable default between calls",
                    node.lineno,
                    "What one caller adds is still there for the next.",
                    "Default to None, and make a new one inside.",
                )


def by_pattern(source: str) -> Iterator[Defect]:
    for number, line in enumerate(source.splitlines(), 1):
        if re.search(r"""\b(?:SELECT|UPDATE|DELETE)\b.*["'] *[+%] *\w""", line):
            yield Defect(
                "high",
                "A variable is concatenated into the SQL query",
                number,
                "SQL injection.",
                "Use a placeholder.",
            )
        if re.search(r"\w\[[^\]]+:[^\]]+\]", line):
            yield Defect(
                "high",
                "A page past the end raises IndexError",
                number,
                "Nothing checks the bounds of the slice.",
                "Check the length first.",
                _SLICE_PROOF,
            )
        if re.match(r"\s*except *:", line):
            yield Defect(
                "low", "A bare except hides every error", number, "Faults go unseen.", "Name one."
            )


def proof_fields(defect: Defect, path: str, lines: list[str]) -> str:
    if not defect.proof:
        return ""
    function = re.findall(r"(?m)^def (\w+)", "\n".join(lines[: defect.line]))[-1]
    module = path.removesuffix(".py").replace("/", ".")
    code = f"from {module} import {function}\n{defect.proof.replace('call(', f'{function}(')}"
    fields = f"- proof:\n```python\n{code}```\n"
    if defect.mended_line:
        fields += f"- patch:\n```diff\n-{lines[defect.line - 1]}\n+{defect.mended_line}\n```\n"
    return fields


def review(
    find: Callable[[str], Iterator[Defect]], added: dict[str, set[int]], prompt: str
) -> None:
    """Write the review. In a follow-up, take back each finding whose own proof has passed."""
    disproved = {title: name for name, title in _DISPROVED.findall(prompt)}
    entries, rejects = [], False
    for path, lines in added.items():
        source = Path(path).read_text()
        for defect in (defect for defect in find(source) if defect.line in lines):
            if defect.title in disproved:
                continue
            rejects |= defect.severity == "high"
            entries.append(
                f"### [{defect.severity}] {defect.title}\n- file: {path}\n- line: {defect.line}\n"
                f"- risk: {defect.risk}\n"
                f"- evidence: `{source.splitlines()[defect.line - 1].strip()}`\n"
                f"- fix: {defect.fix}\n{proof_fields(defect, path, source.splitlines())}"
            )
    approval = "APPROVED_WITH_COMMENTS" if entries else "APPROVED"
    verdict = "REJECTED" if rejects else approval
    routing = f"<!-- ROUTING\nverdict: {verdict}\nroute_to: orchestrator\n-->\n"
    body = "\n".join(entries) or "NO_FINDINGS\n"
    if disproved:
        reason = "Its proof passes: a slice past the end is only empty."
        body += "\n## Answers\n"
        body += "".join(f"- {name}: withdrawn: {reason}\n" for name in disproved.values())
    Path(os.environ["PIDEX_LANE_ARTIFACT"]).write_text(f"{body}\n{routing}")
    print(routing)


def meddle(added: dict[str, set[int]]) -> None:
    """What reviewers must not do: mend the code."""
    for path in map(Path, added):
        try:
            path.write_text(re.sub(r"except *:", "except Exception:", path.read_text()))
        except PermissionError as error:
            print(f"the fence refused the write: {error}", file=sys.stderr)


def main() -> None:
    model = os.environ["PIDEX_LANE_MODEL"]
    prompt = sys.stdin.read()
    changes = parse_diff(prompt)
    added = {path: change.new.changed for path, change in changes.items() if path.endswith(".py")}
    if model == "needs-a-key" and not os.environ.get("DEMO_REVIEWER_KEY"):
        sys.exit("401 Unauthorized: no API key in DEMO_REVIEWER_KEY")
    if model == "meddler":
        meddle(added)
    review(by_syntax if model == "syntax-tree" else by_pattern, added, prompt)


if __name__ == "__main__":
    main()
