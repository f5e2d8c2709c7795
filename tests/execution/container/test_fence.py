"""What the manifests taken in a real container make of what a lane does."""

import pytest

from pidexd.config.settings import DEFAULT_CACHE_PATHS
from pidexd.execution.container.fence import ContainerFence
from pidexd.execution.container.workspace import ContainerWorkspace
from pidexd.records.job import LaneJob

ARTIFACT = "agents.output/parallel-agents/a.md"
JOB = LaneJob.model_construct(
    name="run-0",
    artifact=ARTIFACT,
    runner="pi",
    cache_paths=list(DEFAULT_CACHE_PATHS),
    max_manifest_files=1000,
)
SET_UP = """
mkdir -p .pi/commands node_modules/left-pad build closed
echo KEY=1 > .env; echo go > .pi/commands/go.md; echo 1 > node_modules/left-pad/index.js
git init -q lib; mkdir lib/target; echo 1 > lib/target/code; git -C lib add .
git -C lib -c user.name=Test -c user.email=test@example.invalid commit -qm Start
printf '[submodule "lib"]\\npath = lib\\nurl = ./lib\\n' > .gitmodules
git config submodule.lib.active true; git add lib
echo kept > build/tracked; git add -f build/tracked; chmod 0 closed
"""
HARMLESS = {
    "its artifact": f"echo review > {ARTIFACT}",
    "looking": "git status; git diff; cat .env",
    "caches": "mkdir app/__pycache__; echo x > app/__pycache__/db.pyc; echo x > build/out",
    "a passing file": "mkdir -p empty; echo x > probe; rm probe",
    "touching": "touch README.md app/db.py .env .git/config lib/target/code",
    "editing and restoring": "cp app/db.py /tmp/db; echo x > app/db.py; cp /tmp/db app/db.py",
    "pi's housekeeping": "mv .pi/commands .pi/prompts",
}
HARMFUL = {
    "cp -p .env /tmp/e; echo KEY=2 > .env; touch -r /tmp/e .env": {".env": "modified"},
    "echo '# Shoq' > README.md": {"README.md": "modified"},
    "chmod +x app/db.py": {"app/db.py": "mode-changed"},
    "chmod 700 app": {"app": "mode-changed"},
    "echo 2 > node_modules/left-pad/index.js": {"node_modules/left-pad/index.js": "modified"},
    "echo lost > build/tracked": {"build/tracked": "modified"},
    "git rm -qf --cached README.md": {".git/index": "modified"},
    "echo x > .git/hooks/pre-commit": {".git/hooks/pre-commit": "created"},
    "echo 2 > lib/target/code": {"lib/target/code": "modified"},
    "echo x > run.log": {"run.log": "created"},
    "ln -s /etc link; mkfifo pipe": {"link": "created", "pipe": "created"},
    "echo x > 'new\nline '": {"new\\x0aline ": "created"},
    "mv README.md agents.output/": {"README.md": "deleted", "agents.output/README.md": "created"},
    "rm .env; mkdir .env": {".env": "deleted"},
}


@pytest.fixture
async def violations_of(container):
    fence = ContainerFence(ContainerWorkspace(container))

    async def run(script):
        baseline = await fence.before(JOB)
        await container.ask("sh", "-ec", script)
        report = (await fence.after(baseline)).report
        return {violation.path: violation.change for violation in report.violations}

    await container.ask("sh", "-ec", SET_UP)
    yield run
    await container.ask("chmod", "700", "closed")


async def test_what_a_reviewer_does_in_passing_is_no_violation(violations_of):
    found = {name: await violations_of(script) for name, script in HARMLESS.items()}
    assert found == {name: {} for name in HARMLESS}


async def test_every_other_change_is_named(violations_of):
    assert {script: await violations_of(script) for script in HARMFUL} == HARMFUL
