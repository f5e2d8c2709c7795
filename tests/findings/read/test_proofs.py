import json
import textwrap

import pytest

from pidexd.findings.read.reader import read_findings

SCRIPT = "python3 -c 'from cart import total; assert total([1, 2]) == 3'"
PATCH = "--- a/cart.py\n+++ b/cart.py\n@@ -2,3 +2,3 @@\n     n = 0\n-    last = -1\n+    last = 0\n"
OPENING = "### [high] The last item is dropped\n- file: cart.py:3\n"


def indented(text, by):
    return textwrap.indent(text, " " * by)


FORMS = {
    "as asked": f"{OPENING}- proof:\n  ```sh\n  {SCRIPT}\n  ```\n- patch:\n  ```diff\n"
    f"{indented(PATCH, 2)}  ```\n",
    "left of its fence": f"{OPENING}- proof: `{SCRIPT}`\n- patch:\n  ```\n{PATCH}  ```\n",
    "bold": f"{OPENING}\n**Proof (fails now):**\n\n```console\n$ {SCRIPT}\nAssertionError\n```\n\n"
    f"**Suggested patch:**\n\n```diff\n{PATCH}```\n",
    "headings": f"{OPENING}#### Proof\n```bash\n{SCRIPT}\n```\n#### Fix\n```diff\n{PATCH}```\n",
    "json": json.dumps(
        [{"severity": "high", "title": "Dropped", "proof": SCRIPT, "patch": f"```diff\n{PATCH}```"}]
    ),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_reads_a_proof_and_never_takes_it_for_the_quote(form, newline):
    [claim] = read_findings(FORMS[form].replace("\n", newline), "lane").findings
    assert (claim.reported_proof.script, claim.reported_proof.patch) == (SCRIPT, PATCH)
    assert claim.evidence is None


@pytest.mark.parametrize(
    "part",
    [
        "- proof: none",
        "- proof: the loop stops early, as `range` shows",
        "- repro:\n```sh\npython3 cart.py\n```",
    ],
)
def test_what_cannot_fail_is_no_proof(part):
    [claim] = read_findings(OPENING + part, "lane").findings
    assert (claim.reported_proof, claim.evidence) == (None, None)
