"""A run in each format that `--format` names, other than the terminal's."""

import json
from collections.abc import Callable
from functools import partial

from pidexd.core.text import json_for_logs, without_workflow_commands
from pidexd.findings.export.agent import to_agent
from pidexd.findings.export.annotations import to_github, to_gitlab, to_rdjson
from pidexd.findings.export.markdown import to_markdown
from pidexd.findings.export.sarif import to_sarif
from pidexd.records.run import Run

_TEXTS: dict[str, Callable[[Run], str]] = {
    "markdown": to_markdown,
    "agent": to_agent,
}
_DOCUMENTS: dict[str, Callable[[Run], object]] = {
    "gitlab": to_gitlab,
    "rdjson": to_rdjson,
    "sarif": partial(to_sarif, with_suppressed=False),
}


def render(run: Run, name: str) -> str:
    if name == "github":
        return to_github(run)
    if name in _TEXTS:
        return without_workflow_commands(_TEXTS[name](run))
    return json_for_logs(json.dumps(_DOCUMENTS[name](run), indent=2)) + "\n"
