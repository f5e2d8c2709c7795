"""Generated reviews of real source files, with the truth about every finding in them."""

import json
import keyword
import re
import sysconfig
import textwrap
from dataclasses import dataclass, replace
from pathlib import Path

ROOT = "/srv/project"
LANES = ("one", "two", "three")

# Each defect in three reviewers' words, as "title / risk". The merger's phrases were written
# with the first KNOWN_KINDS in view. Keep it from the rest, or they measure nothing.
KNOWN_KINDS = 12
DEFECTS = [
    (
        "SQL injection through {} / An attacker can read any table",
        "The query is built from user input / Crafted {} changes the statement",
        "Unescaped {} reaches the database / Injection of arbitrary SQL",
    ),
    (
        "{} may be None here / AttributeError at run time",
        "Missing null check / Crashes when {} is absent",
        "Crash when the lookup finds nothing / {} is None and is dereferenced",
    ),
    (
        "Race condition on {} / Two threads can overwrite each other",
        "{} is updated without a lock / Lost updates under load",
        "Shared state is not thread-safe / Concurrent callers corrupt {}",
    ),
    (
        "File handle leak / {} stays open after an exception",
        "{} is never closed / The process runs out of descriptors",
        "No cleanup on the error path / Descriptors pile up because {} stays open",
    ),
    (
        "Off-by-one in the range / The last element of {} is skipped",
        "The loop stops one short / {} loses its last element",
        "Wrong upper bound for {} / The final element is never visited",
    ),
    (
        "Errors are silently ignored / A failure in {} goes unnoticed",
        "Exception swallowed around {} / Callers think that it worked",
        "The handler hides failures / Nobody learns that {} failed",
    ),
    (
        "Naive datetime is compared with an aware one / {} is wrong outside UTC",
        "Time zone is dropped from {} / Wrong by hours for users not in UTC",
        "{} assumes local time / The comparison shifts with the time zone",
    ),
    (
        "Mutable default argument / {} is shared between calls",
        "State carries over between calls / The default list {} is mutated",
        "{} defaults to one shared list / Later calls see earlier items",
    ),
    (
        "Cache is not invalidated / {} returns stale data after a write",
        "Stale {} is served after an update / The cached entry lives for ever",
        "Readers see old values / The write does not evict {} from the cache",
    ),
    (
        "Retry loop has no backoff / {} hammers the server",
        "{} retries at once, without delay / A struggling server is flooded",
        "Tight retry loop / Outages get worse as {} repeats requests",
    ),
    (
        "Money is held in a float / Rounding errors add up in {}",
        "{} loses cents / Floating point rounding of amounts",
        "Precision loss in the total / {} should be a Decimal, as floats round",
    ),
    (
        "Breaking change to the public API / Callers of {} will fail",
        "{} is no longer backward compatible / Existing callers break",
        "Signature changed without deprecation / Old callers of {} get a TypeError",
    ),
    (
        "Only the first page is fetched / {} misses every later result",
        "Pagination is ignored / Results beyond page one never reach {}",
        "{} drops the continuation cursor / Large accounts get incomplete results",
    ),
    (
        "Comparison is case-sensitive / {} treats Bob and bob as different users",
        "{} is not normalised before matching / Upper-case addresses create duplicates",
        "Lookup fails for mixed case / Lower-case {} before the comparison",
    ),
    (
        "List is modified during iteration / {} skips entries",
        "{} is mutated while the loop runs over it / Some entries are never processed",
        "Removing inside the loop / Iterate over a copy of {}",
    ),
    (
        "File is opened without an encoding / {} is garbled on Windows",
        "{} relies on the platform's default encoding / Non-ASCII text is corrupted",
        "UTF-8 is assumed but not requested / {} raises UnicodeDecodeError in other locales",
    ),
    (
        "Handler is not idempotent / A redelivered message charges {} twice",
        "Duplicate deliveries are processed again / {} is applied twice",
        "{} has no deduplication / The same message takes effect more than once",
    ),
    (
        "Seconds are passed where milliseconds are expected / {} expires a thousand times early",
        "Unit mismatch in {} / The callee takes milliseconds",
        "{} is off by a factor of 1000 / Seconds and milliseconds are mixed up",
    ),
]
SEVERITY_WORDS = {
    "critical": ("critical", "Critical", "CRITICAL", "Blocker"),
    "high": ("high", "High", "Major", "HIGH"),
    "medium": ("medium", "Medium", "Moderate"),
    "low": ("low", "Minor", "Low", "Nit"),
}
NOISE = (
    "## Summary\n\nThe change is mostly sound.\n\n- Critical: 0\n- High: 2\n",
    "## Overview\n\n| Severity | Count |\n|---|---|\n| High | 1 |\n| Low | 3 |\n",
    "## Positive observations\n\n- Good names in {file}:3\n- High test coverage\n",
    "## Resolved since the last round\n\n- [high] Old crash in {file}:9\n",
    "## Verdict\n\nThe high findings in `{file}` must be fixed first.\n",
)
_OPERATORS = {" == ": " != ", " < ": " <= ", " > ": " >= ", " + ": " - ", " and ": " or "}


@dataclass(frozen=True)
class Planted:
    defect: int
    kind: str  # true, shifted, foreign, near-miss or no-file
    severity: str
    title: str
    risk: str
    file: str
    line: int
    true_line: int
    quote: str

    @property
    def is_real(self):
        return self.kind in ("true", "shifted")


def source_files():
    paths = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    texts = {f"lib/{path.name}": path.read_text("utf-8", "replace") for path in paths}
    return {path: text for path, text in texts.items() if len(_quotable(text)) > 60}


def _quotable(text):
    statement = re.compile(r"\s+(?:if |return |raise |for |[\w.]+ = |[\w.]+\().{8,}")
    return [n for n, line in enumerate(text.split("\n")[:-8], 1) if statement.match(line)]


def _near_miss(rng, line):
    code = line.partition("  #")[0]
    swaps = [operator for operator in _OPERATORS if operator in code]
    if swaps and rng.random() < 0.6:
        return line.replace(swaps[0], _OPERATORS[swaps[0]], 1)
    names = [m for m in re.finditer(r"[A-Za-z_]\w+", code) if not keyword.iskeyword(m[0])]
    name = rng.choice(names or [re.search(r"\w+", code)])
    other = rng.choice([name[0] + "s", "_" + name[0], name[0][:-1], "payload"])
    return line[: name.start()] + other + line[name.end() :]


def _drift(rng, lines, first):
    """A quote as a model may give it."""
    style = rng.choice(
        ["exact"] * 3 + ["wrapped", "spaces", "marks", "gutter", "diff", "elided", "note"]
    )
    if style == "elided" and len(lines) > 2:
        lines = [lines[0], rng.choice(["...", "    # ...", "…"]), lines[-1]]
    elif style == "gutter":
        lines = [f"{first + n}: {line}" for n, line in enumerate(lines)]
    elif style == "diff":
        lines = ["+" + line for line in lines]
    elif style == "note":
        lines = [lines[0] + "  # <-- here", *lines[1:]]
    text = textwrap.dedent("\n".join(lines)).strip("\n")
    if style == "wrapped":
        return " ".join(text.split())
    if style == "spaces":
        return text.replace(", ", ",").replace(" = ", "=")
    return text.replace("'", '"') if style == "marks" else text


def plant(rng, files):
    """One review's findings by lane. A fifth of the defects share a line with another."""
    by_lane = {lane: [] for lane in LANES}
    file, other = rng.sample(sorted(files), 2)
    lines, line = files[file].split("\n"), None
    for defect in rng.sample(range(len(DEFECTS)), 8):
        kind = rng.choice(["true"] * 6 + ["foreign", "near-miss", "near-miss", "no-file"])
        if line is None or rng.random() > 0.2:
            line = rng.choice(_quotable(files[file]))
        reporters = rng.sample(LANES, rng.choice([1, 2, 3]) if kind == "true" else 1)
        for lane, words in zip(reporters, rng.sample(DEFECTS[defect], 3), strict=False):
            quoted = lines[line - 1 : line - 1 + rng.choice([1, 1, 1, 2, 4])]
            name = re.findall(r"\w+", quoted[0])[-1]
            if kind == "near-miss":
                quoted[0] = _near_miss(rng, quoted[0])
            elif kind == "foreign":
                quoted = [files[other].split("\n")[rng.choice(_quotable(files[other])) - 1]]
            if kind in ("near-miss", "foreign") and quoted[0].strip() in files[file]:
                continue  # By chance it is real.
            title, risk = words.format(f"`{name}`").split(" / ")
            severity, quote = rng.choice(list(SEVERITY_WORDS)), _drift(rng, quoted, line)
            item = Planted(defect, kind, severity, title, risk, file, line, line, quote)
            if kind == "no-file":
                item = replace(item, file=file.replace(".py", "_utils.py"))
            elif kind == "true" and rng.random() < 0.3:
                shifted = max(1, line + rng.choice([-1, 1]) * rng.randint(8, 60))
                item = replace(item, kind="shifted", line=shifted)
            by_lane[lane].append(item)
    return by_lane


_FORMS = (
    "### [{word}] {title}\n- file: {path}\n- line: {line}\n- risk: {risk}\n- evidence: {quote}\n",
    "### {n}. {title}\n\n**Severity:** {word}\n**Location:** {place}\n\n{risk}.\n{fenced}\n",
    "{n}. **{word}**: {title} ({place})\n   - Impact: {risk}\n   - Evidence: {nested}\n",
    "**F{n} — {title}** ({word})\nWhere: {place}\nWhy it matters: {risk}\nCode: {quote}\n",
    "Severity: {word}\nTitle: {title}\nFile: {place}\nRisk: {risk}\nQuote: {quote}\n",
    "## {word}\n\n#### {title}\n- **File/line**: {place}\n- **Impact**: {risk}\n{fenced}\n",
    "| {n} | {word} | {place} | {title} | {risk} | {cell} |",
    "json",
)


def _fields(rng, n, item):
    path = rng.choice(["", "", "./", f"{ROOT}/", "b/"]) + item.file
    place = rng.choice(["{}:{}", "`{}:{}`", "{}#L{}", "`{}`, line {}", "{} (line {})"])
    fenced = f"\n```python\n{item.quote}\n```"
    quote = fenced if "\n" in item.quote or "`" in item.quote else f"`{item.quote}`"
    return {
        "n": n,
        "word": rng.choice(SEVERITY_WORDS[item.severity]),
        "title": item.title,
        "risk": item.risk,
        "path": path,
        "line": item.line,
        "place": place.format(path, item.line),
        "quote": quote,
        "fenced": fenced,
        "nested": quote.replace("\n", "\n     "),
        "cell": "`` " + item.quote.replace("|", "\\|").replace("\n", "<br>") + " ``",
    }


def write_artifact(rng, items):
    form = rng.choice(_FORMS)
    fields = [_fields(rng, n, item) for n, item in enumerate(items, 1)]
    if form == "json":
        objects = [
            {"severity": f["word"], "code": item.quote}
            | {name: f[name] for name in ("title", "path", "line", "risk")}
            for f, item in zip(fields, items, strict=True)
        ]
        body = f"```json\n{json.dumps(objects, indent=2)}\n```"
    else:
        body = "\n".join(form.format(**f) for f in fields)
    if form.startswith("|"):
        body = "| # | Severity | Location | Issue | Impact | Evidence |\n|-|-|-|-|-|-|\n" + body
    file = items[0].file if items else "a.py"
    before, after = (noise.format(file=file) for noise in rng.sample(NOISE, 2))
    routing = "<!-- ROUTING\nverdict: REJECTED\nreason: high: see above\n-->\n"
    return f"# Review\n\n{before}\n## Findings\n\n{body}\n\n{after}\n{routing}"
