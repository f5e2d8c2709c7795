"""Layouts of whole reviews. Each gives the findings that a careful reader would list."""

import pytest

from pidexd.findings.read.reader import read_findings

SIGN = "### High: The refund has the wrong sign\n**File:** `pay.py:14`\n\nIt is added, not taken.\n"
BOTH = [("high", 14), ("low", 30)]
LAYOUTS = {
    "a themed severity heading": (
        "## Major: money\n\n**A1. Wrong sign**\n`pay.py:14` adds it.\n\n"
        "## Minor: names\n\n- **N1.** `pay.py:30` is vague.\n- **N2.** `pay.py:31` too.\n",
        [*BOTH, ("low", 31)],
    ),
    "headers in the reviewer's words": (
        "| Ref | Gravity | Spot | Trouble |\n|-|-|-|-|\n| F1 | Major | pay.py:14 | Wrong sign |\n"
        "| F2 | Nit | pay.py:30 | A vague name |\n",
        BOTH,
    ),
    "a category beside the severity": (
        "1. **(Logic / high) Wrong sign.** See pay.py:14.\n2. Vague name (style, low) in pay.py:30",
        BOTH,
    ),
    "sections with remarks": (
        "## Major issues (fix before merge)\n- pay.py:14 adds the refund\n\n"
        "## Naming nits\n- pay.py:30 is vague\n",
        BOTH,
    ),
    "a section that an unknown label ends": (
        "**Major:**\n- pay.py:14 adds the refund\n\n**Testing:**\n- I ran the whole suite\n",
        BOTH[:1],
    ),
    "numbered items with unindented parts": (
        "## Issues\n\n1. **Wrong sign**\n\nSeverity: high\n\nFile: pay.py:14\n\n"
        "2. **A vague name**\n\nSeverity: low\n\nFile: pay.py:30\n",
        BOTH,
    ),
    "a part at its finding's level": (
        "### 1. Wrong sign (high)\nAt pay.py:14.\n### Suggestion\n- Subtract it\n- Add a test\n",
        BOTH[:1],
    ),
    "steps inside a finding": (f"{SIGN}\n1. **Buy** a thing\n2. **Return** it\n", BOTH[:1]),
    "a list of next steps": (f"{SIGN}\n## Next steps\n1. **P1** Turn it round\n", BOTH[:1]),
    "an index table": (
        f"## Findings\n| Severity | Issue | File |\n|-|-|-|\n| High | Sign | pay.py:14 |\n\n{SIGN}",
        BOTH[:1],
    ),
    "a summary that adds something grave": (
        "## Summary\n- Critical: anyone can refund\n\n## Nits\n- pay.py:30 is vague\n",
        [("critical", None), ("low", 30)],
    ),
    "resolved below the title": (f"{SIGN}\nResolved in commit 1a2b3c4.\n", []),
    "resolved in the heading": ("## Critical bugs (all fixed)\n- pay.py:14 added it\n", []),
    "not resolved after all": (f"{SIGN}\nFixed in this branch? It is still there.\n", BOTH[:1]),
    "a check of an earlier finding": ("## HIGH-2 closure\n- pay.py:14 now subtracts\n", []),
    "a title that ends like such a check": (
        "### [high] No signature verification\n- file: pay.py:14\n",
        BOTH[:1],
    ),
    "a rating after a bracketed place": ("1. **[pay.py:14] [important]** — Wrong sign.", BOTH[:1]),
    "a rating inside a label": (
        "**Bug (High):** pay.py:14 adds it\n\n**issue (non-blocking):** pay.py:30 is vague",
        BOTH,
    ),
    "errors that are not a rating": (
        "## Logic errors and bugs\n- pay.py:14 adds it",
        [("medium", 14)],
    ),
    "headings without their marks": (
        "Strengths\n- pay.py:3 is neat\n\nFindings\n- The sign is wrong\n  (pay.py:14).",
        [("medium", 14)],
    ),
    "checks that passed": (
        "## Findings\n### Security — ✅ PASS\n- **No secrets** in pay.py:3\n\n"
        "### Rounding\n1. (critical) Cents are kept at pay.py:9: PASS.",
        [],
    ),
    "a question that is answered with no": (f"{SIGN}- **Blocking:** No - it is rare", BOTH[:1]),
    "ticked as real": (f"{SIGN}**Status:** ✅ Confirmed", BOTH[:1]),
    "ticked as real in the title": (
        "### ✅ Verified - Wrong sign\n- severity: high\n- file: pay.py:14",
        BOTH[:1],
    ),
    "mended in part": (f"{SIGN}**Status:** Fixed only for cards", BOTH[:1]),
    "a remedy that opens like a status": (f"{SIGN}**Resolution:** Pass the sign on", BOTH[:1]),
    "an earlier finding that came back": (
        "## Previous findings\n1. **[high] Wrong sign** (pay.py:14) — regressed",
        BOTH[:1],
    ),
    "an earlier finding with no rating": (
        "## Previous findings\n| Finding | Status |\n|-|-|\n| Sign at pay.py:14 | Not fixed |",
        [("medium", 14)],
    ),
    "a grave line at the place of a nit": (
        "## Summary\n- Critical: pay.py:30 lets anyone refund\n\n## Nits\n- pay.py:30 is vague\n",
        [("critical", 30), ("low", 30)],
    ),
    "a table of scores": ("| Area | Score |\n|-|-|\n| Test coverage | High |\n", []),
    "paired routing": ("## Major\nNone.\n<!-- ROUTING -->\nreason: x\n<!-- /ROUTING -->", []),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_reads_a_layout(layout):
    text, expected = LAYOUTS[layout]
    found = read_findings(text, "lane").findings
    assert [(finding.severity, finding.line) for finding in found] == expected
