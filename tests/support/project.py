"""A real git repository to review."""

import os
import subprocess

GIT_ENVIRONMENT = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_AUTHOR_NAME": "Test",
    "GIT_AUTHOR_EMAIL": "test@example.invalid",
    "GIT_COMMITTER_NAME": "Test",
    "GIT_COMMITTER_EMAIL": "test@example.invalid",
}
SAFE_QUERY = (
    'def find(cur, name):\n    cur.execute("SELECT * FROM users WHERE name = ?", (name,))\n'
)
BUGGY_LINE = 'cur.execute("SELECT * FROM users WHERE name = \'" + name + "\'")'
BUGGY_QUERY = f"def find(cur, name):\n    {BUGGY_LINE}\n"
FINDING = f"""\
### [high] The query is built from user input
- file: app/db.py
- line: 2
- risk: SQL injection
- evidence: `{BUGGY_LINE}`
- fix: Bind the name as a parameter.
"""


def routing(verdict="APPROVED", route_to="orchestrator"):
    return f"<!-- ROUTING\nverdict: {verdict}\nroute_to: {route_to}\nreason: tested\n-->\n"


def cart_proof(script, wrong, right):
    """A finding's proof, with a patch of the sum that line 2 of cart.py returns."""
    return f"""\
- proof:
  ```sh
  {script}
  ```
- patch:
  ```diff
  --- a/cart.py
  +++ b/cart.py
  @@ -2 +2 @@
  -    return sum({wrong})
  +    return sum({right})
  ```
"""


class Project:
    def __init__(self, path):
        self.path = path

    def __str__(self):
        return str(self.path)

    @classmethod
    def empty(cls, path):
        path.mkdir(parents=True)
        project = cls(path)
        project.git("init", "--quiet", "--initial-branch=main")
        return project

    @classmethod
    def with_a_bug(cls, path):
        """One commit, and an uncommitted change to app/db.py that FINDING describes."""
        project = cls.empty(path)
        project.write(".gitignore", "agents.output/\n.env\n*.log\nnode_modules/\n")
        project.write("app/db.py", SAFE_QUERY)
        project.write("README.md", "# Shop\n")
        project.commit()
        project.write("app/db.py", BUGGY_QUERY)
        return project

    def git(self, *arguments):
        environment = {**os.environ, **GIT_ENVIRONMENT}
        command = ["git", "-c", "maintenance.auto=false", *arguments]
        return subprocess.check_output(command, cwd=self.path, env=environment, text=True).strip()

    def commit(self, message="Change"):
        self.git("add", "--all")
        self.git("commit", "--quiet", "--allow-empty", "--message", message)
        return self.git("rev-parse", "HEAD")

    def write(self, relative, content):
        path = self.path / relative
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return relative

    def read(self, relative):
        return (self.path / relative).read_text()

    def primary(self, verdict="APPROVED", route_to="pidex-security", body="NO_FINDINGS\n"):
        return self.write("agents.output/code-review/1.md", f"{body}\n{routing(verdict, route_to)}")

    def artifacts(self):
        folder = self.path / "agents.output/parallel-agents"
        return sorted(os.listdir(folder)) if folder.is_dir() else []
