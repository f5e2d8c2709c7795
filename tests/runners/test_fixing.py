"""Each real program as the fixing lane, against the scripted provider."""

import json

import pytest

from tests.runners.agents import AGENTS
from tests.support.installation import APPROVE, writes
from tests.support.project import BUGGY_LINE, FINDING, routing

MENDED_LINE = 'cur.execute("SELECT * FROM users WHERE name = ?", (name,))'


def edits(name, project):
    """The steps in which the model mends the query and adds a test, by the program's own tools."""
    root, test = project.path, "test -d app\n"
    if name == "api":
        change = {"path": "app/db.py", "old_text": BUGGY_LINE, "new_text": MENDED_LINE}
        new = {"path": "tests/db.sh", "text": test}
        return [{"tool": "edit_file", "args": change}, {"tool": "write_file", "args": new}]
    mend = f"cd {root} && sed -i '2c\\    {MENDED_LINE}' app/db.py"
    tool, path = {
        "claude": ("Write", "file_path"),
        "gemini": ("write_file", "file_path"),
        "opencode": ("write", "filePath"),
        "pi": ("write", "path"),
        "codex": (None, None),
    }[name]
    if tool is None:
        return [AGENTS[name].run(f"{mend} && mkdir -p tests && printf '{test}' > tests/db.sh")]
    write = {"tool": tool, "args": {path: f"{root}/tests/db.sh", "content": test}}
    return [AGENTS[name].run(mend), write]


@pytest.mark.slow
@pytest.mark.usefixtures("overlay")
@pytest.mark.parametrize("name", AGENTS)
def test_it_edits_in_private_and_isolated(pidexd, project, provider, name):
    agent = AGENTS[name].serve(provider, pidexd)
    provider.script(m1=[*edits(name, project), {"text": "Mended.\n- test: `sh tests/db.sh`"}])
    pidexd.lanes(reviewer=writes(f"{FINDING}\n{routing('REJECTED')}"))
    review = pidexd.start().review(project)
    pidexd.script("reviewer", APPROVE)

    body = {"run_id": review["run_id"], "lane": agent.lanes("m1")[0], "rounds": 1}
    run = pidexd.ok("POST", "/v1/fixes?wait=true", body)

    assert run["gate"] == "continue", (run["message"], pidexd.transcript(run, run["lanes"][0]))
    assert run["lanes"][0]["fence"]["isolated"] == ["files", "network", "variables"]
    assert sorted(run["fix"]["files"]) == ["app/db.py", "tests/db.sh"]
    assert f"+    {MENDED_LINE}\n" in run["fix"]["patch"]
    assert run["fixing"]["tries"][0]["new_tests"][0]["command"] == "sh tests/db.sh"
    assert review["findings"][0]["fingerprint"] in json.dumps(provider.requests()[0]["body"])
    assert BUGGY_LINE in project.read("app/db.py")
