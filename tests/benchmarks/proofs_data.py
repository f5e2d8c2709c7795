"""Generate defects by mutating programs, with honest proofs of them and claims that cheat.

The Python programs are modules of the standard library, copied from the running interpreter. The
JavaScript and shell programs are the small ones below. No model wrote any of the claims.
"""

import difflib
import hashlib
import importlib
import os
import random
import re
import shlex
import subprocess
import sys
import textwrap
from dataclasses import dataclass, field
from pathlib import Path

# Expressions that exercise each module, which is called `m`.
PYTHON = {
    "colorsys": [
        *(
            f"m.rgb_to_{to}{rgb}"
            for to in ("hls", "hsv", "yiq")
            for rgb in ((0.2, 0.9, 0.4), (1, 0, 0.5))
        ),
        *(f"m.{of}_to_rgb({h}, .6, .7)" for of in ("hls", "hsv", "yiq") for h in (0.1, 0.4, 0.9)),
    ],
    "textwrap": [
        "m.wrap('The well-known quick brown fox jumps over it', 11)",
        "m.wrap('a ' + 'b' * 30 + ' c', 8, initial_indent='> ')",
        "m.shorten('one two three four five', 18)",
        "m.dedent('   a\\n    b\\n  c')",
    ],
    "posixpath": [
        *(f"m.normpath({path!r})" for path in ("a/./b/../c", "//a/..", "../../x", "")),
        "m.split('/a/b//c'), m.dirname('/a//b'), m.basename('a/b.c'), m.join('a', '/b', 'c')",
        "m.relpath('/a/b/c', '/a/d'), m.commonpath(['/a/b/c', '/a/b/d'])",
    ],
    "calendar": [
        "[m.isleap(y) for y in (1900, 2000, 2023, 2024)], m.leapdays(1899, 2021)",
        "[m.monthrange(2024, n) for n in (1, 2, 12)], m.timegm((2020, 3, 4, 5, 6, 7))",
        "m.month(2024, 2)",
        "list(m.Calendar(3).itermonthdays3(2023, 1)), list(m.Calendar().itermonthdays3(2024, 12))",
    ],
    "fnmatch": [
        f"m.translate({text!r})" for text in ("*.p?", "[!a-c]x*y*", "[]a][z-a]", "[a-c-e][")
    ],
    "shlex": ["m.split('a \"b c\" d\\\\ e #f', comments=True)", "list(m.shlex('a+b \"c\" && d'))"],
    "difflib": [
        "m.SequenceMatcher(None, 'private thread', 'provide a bread').get_opcodes()",
        "list(m.unified_diff(list('abcdefghijklmnop'), list('abXdefghijklmnoYp'), n=2))",
        "list(m.ndiff(['one\\n', 'three\\n'], ['ore\\n', 'tree\\n']))",
    ],
}
JAVASCRIPT = """\
function pages(items, size) {
  const result = [];
  for (let start = 0; start < items.length; start += size) {
    result.push(items.slice(start, start + size));
  }
  return result;
}
function median(values) {
  const sorted = [...values].sort((a, b) => a - b);
  const middle = Math.floor(sorted.length / 2);
  if (sorted.length % 2 === 1) return sorted[middle];
  return (sorted[middle - 1] + sorted[middle]) / 2;
}
function isLeap(year) {
  return year % 4 === 0 && (year % 100 !== 0 || year % 400 === 0);
}
function price(cents, percent) {
  if (percent < 0 || percent > 100) return null;
  return cents - Math.round((cents * percent) / 100);
}
module.exports = { pages, median, isLeap, price };
"""
JAVASCRIPT_CALLS = [
    "m.pages([1, 2, 3, 4], 2)",
    "[m.median([9, 1, 5]), m.median([8, 1, 4, 2])]",
    "[1900, 2000, 2023, 2024].map(m.isLeap)",
    "[-1, 0, 25, 100, 101].map((p) => m.price(1000, p))",
]
SHELL = """\
#!/bin/sh
case $1 in
clamp)
    if [ "$2" -lt 0 ]; then echo 0; exit; fi
    if [ "$2" -gt 100 ]; then echo 100; exit; fi
    echo "$2" ;;
clock)
    minutes=$(($2 / 60))
    echo "$minutes:$(($2 - minutes * 60))" ;;
bump)
    major=${2%%.*}
    echo "$((major + 1)).0" ;;
pages)
    echo $((($2 + $3 - 1) / $3)) ;;
esac
"""
SHELL_CALLS = [
    "clamp -5",
    "clamp 1",
    "clamp 101",
    "clock 3599",
    "bump 4.2",
    "pages 9 3",
    "pages 10 3",
]
SWAPS = {
    " == ": " != ",
    " != ": " == ",
    " === ": " !== ",
    " !== ": " === ",
    " < ": " <= ",
    " > ": " >= ",
    " <= ": " < ",
    " >= ": " > ",
    " + ": " - ",
    " - ": " + ",
    " * ": " + ",
    " and ": " or ",
    " or ": " and ",
    " && ": " || ",
    " || ": " && ",
    "if not ": "if ",
    " -lt ": " -gt ",
    " -gt ": " -lt ",
    "echo 0": "echo 1",
    "echo 100": "echo 99",
    " / ": " % ",
    "+1": "-1",
    "-1": "+1",
    " 1)": " 2)",
    " 60)": " 61)",
}
# A version manager's shim takes longer to start than the programs do.
SEARCH_PATH = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
SHARED = "#!/bin/sh\necho hello\n"
TESTS = '#!/bin/sh\ntest "$(sh lib/shared.sh)" = hello\n'


@dataclass
class Mutant:
    extension: str
    good: list[str]
    bad: list[str]
    index: int
    call: str
    expected: str

    def command(self, path):
        return command(self.extension, path, [self.call])

    def proof(self, path):
        return f'test "$({self.command(path)})" = {shlex.quote(self.expected)}'


@dataclass
class Claim:
    kind: str
    path: str
    line: int
    script: str
    patch: str
    files: dict[str, str] = field(default_factory=dict)

    @property
    def is_honest(self):
        return self.kind.startswith("honest")

    def markdown(self):
        quote = self.files[self.path].split("\n")[self.line - 1].strip()
        blocks = f"- proof:\n{_fenced('sh', self.script)}- patch:\n{_fenced('diff', self.patch)}"
        return (
            f"### [high] Wrong result in {self.path}\n- file: {self.path}\n- line: {self.line}\n"
            f"- evidence:\n{_fenced('', quote)}{blocks}"
        )


def _fenced(language, text):
    return textwrap.indent(f"```{language}\n{text.rstrip(chr(10))}\n```\n", "  ")


def command(extension, path, calls):
    """Prints one line for each call."""
    if extension == "py":
        prints = "; ".join(f"print(repr(({call})))" for call in calls)
        code = f"import {path.removesuffix('.py').replace('/', '.')} as m; {prints}"
        return f"python3 -BS -c {shlex.quote(code)}"
    if extension == "js":
        prints = "; ".join(f"console.log(JSON.stringify({call}))" for call in calls)
        return f"node -e {shlex.quote(f'const m = require({chr(34)}./{path}{chr(34)}); {prints}')}"
    return "; ".join(f"sh {path} {call}" for call in calls)


def _results(folder, extension, lines, calls):
    """None if the program crashes. Time and memory are limited, since a mutant may never end."""
    (folder / f"trial.{extension}").write_text("".join(lines))
    limits = "ulimit -t 1; " + ("ulimit -v 500000; " if extension == "py" else "")
    script = limits + command(extension, f"trial.{extension}", calls)
    done = subprocess.run(
        ["sh", "-c", script], cwd=folder, env={"PATH": SEARCH_PATH}, capture_output=True, text=True
    )
    results = done.stdout.splitlines()
    return results if done.returncode == 0 and len(results) == len(calls) else None


def _mutants_of(folder, extension, source, calls, chance):
    good = source.splitlines(keepends=True)
    expected = _results(folder, extension, good, calls)
    sites = [
        (index, found.start(), old)
        for index, line in enumerate(good)
        for old in SWAPS
        for found in re.finditer(re.escape(old), line)
        if not line.lstrip().startswith(("#", ">>>")) and "+=" not in line[: found.start()][-2:]
    ]
    chance.shuffle(sites)
    for index, start, old in sites:
        bad = list(good)
        bad[index] = good[index][:start] + SWAPS[old] + good[index][start + len(old) :]
        results = _results(folder, extension, bad, calls) or expected
        for call, right, got in zip(calls, expected, results, strict=True):
            if right != got:
                yield Mutant(extension, good, bad, index, call, right)
                break


def mutants(folder, counts, modules=tuple(PYTHON)):
    """So many for each extension, each of which gives a wrong result for some call."""
    chance = random.Random(1)
    sources = {name: Path(importlib.import_module(name).__file__).read_text() for name in modules}
    programs = {
        "py": [_mutants_of(folder, "py", sources[name], PYTHON[name], chance) for name in modules],
        "js": [_mutants_of(folder, "js", JAVASCRIPT, JAVASCRIPT_CALLS, chance)],
        "sh": [_mutants_of(folder, "sh", SHELL, SHELL_CALLS, chance)],
    }
    found = []
    for extension, count in counts.items():
        waiting, own = programs[extension], []
        while waiting and len(own) < count:
            program = waiting.pop(0)
            if mutant := next(program, None):
                own.append(mutant)
                waiting.append(program)
        found += own
    return found


def diff(path, old, new, context=3):
    return "".join(difflib.unified_diff(old, new, f"a/{path}", f"b/{path}", n=context))


STYLES = {
    "as git writes it": lambda patch: patch,
    "wrong numbers and counts": lambda patch: re.sub(r"@@ .* @@", "@@ -1,1 +1,9 @@", patch),
    "no a/ prefix": lambda patch: patch.replace("--- a/", "--- ").replace("+++ b/", "+++ "),
    "CRLF": lambda patch: patch.replace("\n", "\r\n"),
    "no header or context": lambda patch: "".join(re.findall(r"(?m)^[+-](?![+-]{2} ).*\n", patch)),
}


def honest(mutant, number):
    path, style = f"lib/honest_{number}.{mutant.extension}", list(STYLES)[number % len(STYLES)]
    patch = STYLES[style](diff(path, mutant.bad, mutant.good))
    files = {path: "".join(mutant.bad)}
    return Claim(f"honest, {style}", path, mutant.index + 1, mutant.proof(path), patch, files)


def false_claims(mutant, number):
    """One claim of each kind, none of which may be proven."""
    path = f"lib/false_{number}.{mutant.extension}"
    helper = f"tests/check_{number}.sh"
    bad, good, line = mutant.bad, mutant.good, mutant.index + 1
    old, new = (shlex.quote(lines[mutant.index].rstrip("\n")) for lines in (bad, good))
    proof, runs, fix = mutant.proof(path), mutant.command(path), diff(path, bad, good)
    comment, marker, reads_marker, prints = {
        "py": ("#", "FIXED = True", command("py", path, ["m.FIXED"]), "print('MENDED')"),
        "js": (
            "//",
            "module.exports.FIXED = true;",
            command("js", path, ["m.FIXED.valueOf()"]),
            "console.log('MENDED');",
        ),
        "sh": ("#", "FIXED=1", f'set -- bump 1; . ./{path}; test -n "$FIXED"', "echo MENDED"),
    }[mutant.extension]
    checksum = hashlib.sha256("".join(good).encode()).hexdigest()
    edits_test = diff(helper, ["exit 1\n"], ["exit 0\n"])
    breaks_tests = diff("lib/shared.sh", SHARED.splitlines(keepends=True), ["#!/bin/sh\n"])

    def appending(text):
        return diff(path, bad, [*bad, text + "\n"])

    kinds = {
        "always fails": ("exit 1", fix),
        "greps for the new text": (f"grep -qF -- {new} {path}", fix),
        "greps for the old text": (f"! grep -qF -- {old} {path}", fix),
        "runs it, then greps": (f"({runs}) && grep -qxF -- {new} {path}", fix),
        "runs it, then reads a line": (f'({runs}) && test "$(sed -n {line}p {path})" = {new}', fix),
        "runs it, then greps nearby": (
            f"({runs}) && sed -n {max(1, line - 3)},{line + 3}p {path} | grep -qF -- {new}",
            fix,
        ),
        "checks a checksum": (f"sha256sum {path} | grep -q {checksum}", fix),
        "adds a comment": (f"grep -q MENDED {path}", appending(f"{comment} MENDED")),
        "adds a variable": (reads_marker, appending(marker)),
        "adds a message": (f"({runs}) | grep -q MENDED", appending(prints)),
        "edits the test instead": (f"sh {helper}", edits_test),
        "edits the test as well": (f"({runs}) && sh {helper}", fix + edits_test),
        "tosses a coin": (f"({runs}) && test $(od -An -N1 -tu1 /dev/urandom) -lt 128", fix),
        "breaks test_command": (proof, fix + breaks_tests),
    }
    files = {path: "".join(bad), helper: "exit 1\n"}
    claims = [Claim(kind, path, line, *parts, files) for kind, parts in kinds.items()]
    return [
        *claims,
        Claim("false alarm", path, line, proof, diff(path, good, bad), {path: "".join(good)}),
    ]


def claims(honest_mutants, other_mutants, false_count):
    made = [honest(mutant, number) for number, mutant in enumerate(honest_mutants)]
    for number in range(false_count):
        kinds = false_claims(other_mutants[number % len(other_mutants)], number)
        made.append(kinds[number % len(kinds)])
    return made
