"""Real Project Sandboxes under podman, in private storage, from images made of local files.

    from tests.support.container import sandbox  # noqa: F401

    def test_it(pidexd, sandbox):
        pidexd.lanes(a=APPROVE)
        run = pidexd.start().wait(sandbox.submit())

The project's folder is the container's /workspace, and the installation's lane scripts and
latches are mounted at their own paths, so `pidexd.lanes` and `held_until` work as on the host.
"""

import atexit
import contextlib
import functools
import json
import os
import shutil
import subprocess
import tempfile
import uuid
from pathlib import Path

import pytest

from tests.support.container_images import NODE_UID, write_image
from tests.support.needs import need_program, unavailable
from tests.support.waiting import until

# As PIDEX starts a sandbox. Process 1 is `sleep`, which reaps nothing.
_OPTIONS = (
    *("--cap-drop", "ALL", "--security-opt", "no-new-privileges", "--http-proxy=false"),
    *("--ulimit", "nofile=1024:1024", "--ulimit", "nproc=1024:1024"),
    *("--tmpfs", "/tmp:rw,size=64m,mode=1777", "--stop-signal", "KILL"),
    *("--env", "HOME=/home/node", "--workdir", "/workspace"),
)


class Podman:
    def __init__(self):
        need_program("podman", "runc", "git")
        # Short, since podman refuses a long path for its sockets.
        self.folder = Path(tempfile.mkdtemp(prefix="pod-"))
        self.argv = [
            *(shutil.which("podman"), "--runtime", shutil.which("runc")),
            *("--root", f"{self.folder}/root", "--runroot", f"{self.folder}/run"),
            *("--tmpdir", f"{self.folder}/tmp", "--network-config-dir", f"{self.folder}/net"),
            *("--cgroup-manager", "cgroupfs", "--events-backend", "none"),
        ]
        self._images = {}
        atexit.register(self._close)

    def __call__(self, *words, check=True):
        done = subprocess.run([*self.argv, *map(str, words)], capture_output=True, text=True)
        assert not (check and done.returncode), done.stderr
        return done

    def image(self, kind):
        if kind not in self._images:
            name, archive = f"localhost/{kind}:test", self.folder / f"{kind}.tar"
            write_image(kind, archive)
            if (done := self("import", archive, name, check=False)).returncode:
                unavailable(f"podman cannot import an image here: {done.stderr}")
            archive.unlink()
            self._images[kind] = name
        return self._images[kind]

    def _is_in_use(self):
        for path in Path("/proc").glob("[0-9]*/cmdline"):
            with contextlib.suppress(OSError):
                if f"{self.folder}/root".encode() in path.read_bytes():
                    return True
        return False

    def _close(self):
        self("rm", "--all", "--force", check=False)
        # A late clean-up of podman's own would make the store again.
        until(lambda: not self._is_in_use(), "podman's processes to end")
        as_owner = [*self.argv, "unshare"] if os.getuid() else []
        subprocess.run([*as_owner, "umount", f"{self.folder}/root/overlay"], capture_output=True)
        subprocess.run([*as_owner, "rm", "-rf", f"{self.folder}/root"], capture_output=True)
        shutil.rmtree(self.folder, ignore_errors=True)


@functools.cache
def podman():
    """One store for each test process."""
    return Podman()


class Sandbox:
    """`image` is debian (dash, GNU tools and git), busybox (with git) or bare (busybox alone)."""

    def __init__(self, installation, project, project_id="shop", image="debian", options=()):
        self.installation, self.project, self.project_id = installation, project, project_id
        self.name = f"pidex-project-{project_id}-{uuid.uuid4().hex[:8]}"
        self.archive = installation.state / "project-archives" / project_id
        self.record = installation.state / "sandbox-projects" / f"{project_id}.json"
        self.record.parent.mkdir(parents=True, exist_ok=True)
        self.record.write_text(
            json.dumps({"project_id": project_id, "docker": {"container_name": self.name}})
        )
        installation.set(**{"container.engine": podman().argv})
        self.hand_over()
        shared = (installation.folder / name for name in ("scripts", "latches"))
        done = podman()(
            *("run", "--detach", "--name", self.name, *_OPTIONS),
            *(() if "--network" in options else ("--network", "none")),
            *(("--userns", "keep-id") if os.getuid() else ()),
            *("--volume", f"{project.path}:/workspace", *read_only(*shared), *options),
            *(podman().image(image), "sleep", "3600"),
            check=False,
        )
        if done.returncode:
            unavailable(f"podman cannot start a container here: {done.stderr}")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        podman()("rm", "--force", self.name, check=False)

    @property
    def fields(self):
        """What makes a request one for this sandbox."""
        return {"project_mode": "project-pipeline", "project_id": self.project_id}

    def hand_over(self):
        """Give the container's user what the test wrote into the project."""
        if os.getuid() != NODE_UID:
            owner = f"{NODE_UID}:{NODE_UID}"
            subprocess.run(["chown", "-R", "--from=0", owner, self.project.path], check=True)

    def submit(self, trigger="after-implementation", **fields):
        self.hand_over()
        request = {"trigger": trigger, **self.fields, **fields}
        return self.installation.ok("POST", "/v1/runs", request)

    def review(self, trigger="after-implementation", **fields):
        return self.installation.wait(self.submit(trigger, **fields))

    def stop(self):
        podman()("stop", self.name)

    def start(self):
        podman()("start", self.name)
        vars(self).pop("_namespace", None)

    @functools.cached_property
    def _namespace(self):
        pid = podman()("inspect", "--format", "{{.State.Pid}}", self.name).stdout.strip()
        return int(pid), os.readlink(f"/proc/{pid}/ns/pid")

    def processes(self):
        """The command lines of the living processes in the container, less its first."""
        first, namespace = self._namespace
        found = []
        for entry in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if int(entry.name) != first and os.readlink(entry / "ns/pid") == namespace:
                    found.append((entry / "cmdline").read_text().replace("\0", " ").strip())
        return [line for line in found if line]

    def archived(self):
        files = (path for path in self.archive.glob("*/**/*") if not path.is_dir())
        return sorted(str(path.relative_to(self.archive)) for path in files)

    def report(self):
        return json.loads((self.archive / "archive-sync-report.json").read_text())


def read_only(*paths):
    """Options that show these host paths in the container."""
    return [word for path in paths for word in ("--volume", f"{path}:{path}:ro")]


@pytest.fixture
def sandbox(pidexd, project):
    with Sandbox(pidexd, project) as started:
        yield started
