"""Find out which fences work here by running them, and choose one."""

import dataclasses
import os
from pathlib import Path

import anyio
from anyio.to_thread import run_sync

from pidexd.core.environment import child_environment
from pidexd.core.text import decode
from pidexd.execution.fence.base import Fence, FenceSpec, remove_scratch
from pidexd.execution.fence.landlock import LandlockFence
from pidexd.execution.fence.manifest import ManifestFence
from pidexd.execution.fence.overlay.backend import OverlayFence
from pidexd.execution.fence.overlay.mounts import HeldMounts
from pidexd.execution.fence.policy import Rules
from pidexd.records.job import Mount
from pidexd.source.base import WorkspaceError
from pidexd.source.command import send_input

# The best comes first.
BACKENDS: dict[str, type[Fence]] = {
    fence.name: fence for fence in (OverlayFence, LandlockFence, ManifestFence)
}
BEST = OverlayFence.name
_TRIAL = "(echo stray > source) 2>/dev/null; echo done > out/artifact"
_TRIAL_SECONDS = 30
_EXPLANATIONS = (
    ("Unknown option", "this bubblewrap is older than 0.6"),
    (
        "mount: ",
        "overlays in a user namespace need Linux 5.11, and a scratch_dir that can hold one",
    ),
    ("namespace", "user namespaces are switched off or blocked, perhaps by AppArmor"),
    ("uid map", "user namespaces are blocked, perhaps by AppArmor"),
    ("overlay mount", "the scratch folder's file system cannot hold an overlay; set scratch_dir"),
)


def has_private_view(name: str | None) -> bool:
    """Whether lanes got a private view under the fence that a stored run names."""
    return name in BACKENDS and BACKENDS[name].private_view


async def probe(name: str, scratch: Path) -> Fence:
    """The fence, once it has really stopped a write. Else a WorkspaceError that says why not."""
    fence = await run_sync(BACKENDS[name])
    if not fence.prevents:
        return fence
    folder = scratch / f"probe-{os.getpid()}-{os.urandom(4).hex()}"
    workspace = folder / "workspace"
    rules = Rules("out/artifact", cache_paths=(), discards=fence.private_view)
    spec = FenceSpec(
        str(workspace), rules, folder, hidden=(), unwatched=(), max_manifest_files=1000
    )
    spec = dataclasses.replace(spec, mounts=(Mount(path=spec.workspace, layers=[spec.workspace]),))
    mounts = HeldMounts()
    try:
        await run_sync(os.makedirs, spec.tmp)
        await run_sync(os.makedirs, workspace / ".git")
        await fence.before(spec)
        exit_code, complaint = await _try(fence, spec, mounts)
        artifact = anyio.Path(spec.written_root, rules.artifact)
        if exit_code or not await artifact.is_file() or not await artifact.read_bytes():
            hint = next((f" ({why})" for sign, why in _EXPLANATIONS if sign in complaint), "")
            raise WorkspaceError(f"{complaint or 'a trial command did not run'}{hint}")
        if await anyio.Path(workspace, "source").exists():
            raise WorkspaceError("a trial write reached the workspace")
    except OSError as error:
        raise WorkspaceError(f"cannot use {scratch}: {error.strerror}") from None
    finally:
        with anyio.CancelScope(shield=True):
            await run_sync(remove_scratch, folder, mounts)
    return fence


async def _try(fence: Fence, spec: FenceSpec, mounts: HeldMounts) -> tuple[int, str]:
    """The trial's exit code and stderr."""
    argv = await run_sync(fence.wrap, spec, ["/bin/sh", "-c", _TRIAL])
    try:
        process = await anyio.open_process(
            argv, cwd=spec.workspace, env=child_environment(), start_new_session=True
        )
    except OSError as error:
        return 1, f"cannot run {argv[0]}: {error.strerror}"
    assert process.stdout and process.stderr
    with anyio.move_on_after(_TRIAL_SECONDS):
        async with process:
            if await anext(process.stdout, None) and fence.private_view:
                await run_sync(mounts.hold, process.pid)
            await send_input(process, b"\n")
            complaint = b"".join([chunk async for chunk in process.stderr])
            return await process.wait(), decode(complaint).strip()
    return 1, f"a trial command did not finish within {_TRIAL_SECONDS} s"


class FenceChooser:
    """Probes on first need, so that a daemon with nothing to do starts no process."""

    def __init__(self) -> None:
        self._working: dict[tuple[str, Path], Fence] = {}
        self._broken: dict[tuple[str, Path], str] = {}
        self._probing = anyio.Lock(fast_acquire=True)

    def forget(self) -> None:
        self._working.clear()
        self._broken.clear()

    async def choose(self, choice: str, scratch: Path, workspace: str | None = None) -> Fence:
        async with self._probing:
            for name in BACKENDS if choice == "auto" else [choice]:
                # One that is asked for by name gets another try, as the user may have mended it.
                if choice == "auto" and (name, scratch) in self._broken:
                    continue
                try:
                    fence = await self._probed(name, scratch)
                    if workspace:
                        await fence.check(workspace)
                except WorkspaceError as error:
                    reason = error.message
                else:
                    return fence
        raise WorkspaceError(f"the {choice} fence does not work here: {reason}")

    async def _probed(self, name: str, scratch: Path) -> Fence:
        key = name, scratch
        if key not in self._working:
            try:
                self._working[key] = await probe(name, scratch)
            except WorkspaceError as error:
                self._broken[key] = error.message
                raise
            self._broken.pop(key, None)
        return self._working[key]
