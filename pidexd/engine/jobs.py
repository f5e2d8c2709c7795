"""Name a run's lanes, and turn a lane into the job that a place runs."""

import hashlib
import re
from collections.abc import Sequence

from pidexd.config.places import Places
from pidexd.config.settings import Settings
from pidexd.records.job import LaneJob
from pidexd.records.run import ARTIFACT_FOLDER, Lane, Run

_SEGMENT_LENGTH = 48


def segment(text: str) -> str:
    return re.sub(r"[^a-z0-9_.-]+", "-", text.lower())[:_SEGMENT_LENGTH]


def unique_keys(names: Sequence[Sequence[str]]) -> list[str]:
    """Each name's segments joined by dots. Where two would be alike, the later gets a digest."""
    keys: list[str] = []
    for *leading, last in names:
        key = ".".join(map(segment, (*leading, last)))
        if key in keys:
            digest = hashlib.sha256(repr((leading, last)).encode()).hexdigest()[:8]
            key = ".".join([*map(segment, leading), f"{segment(last)[:39]}-{digest}"])
        keys.append(key)
    return keys


def lane_artifact(run: Run, key: str) -> str:
    return f"{ARTIFACT_FOLDER}/{run.run_id}-{key}.{run.trigger}.md"


def merge_artifact(run: Run) -> str:
    return f"{ARTIFACT_FOLDER}/{run.run_id}-{run.trigger}-merge.md"


def make_job(
    run: Run,
    lane: Lane,
    places: Places,
    settings: Settings,
    *,
    workspace: str,
    prompt: str,
    inputs: Sequence[str] = (),
) -> LaneJob:
    runner = settings.choose_runner(lane.provider, lane.model)
    limits, untrusted = settings.limits, run.untrusted or settings.untrusted
    return LaneJob(
        # Short, because it is part of TMPDIR, where programs make sockets.
        name=f"{run.run_id}-{[item.key for item in run.all_lanes].index(lane.key)}",
        role=lane.role,
        workspace=workspace,
        artifact=lane.assigned_artifact,
        artifact_root=run.artifact_root,
        prompt=prompt,
        inputs=list(inputs),
        isolated=untrusted or settings.isolates(lane.provider),
        untrusted=untrusted,
        environment={
            "PIDEX_LANE_ID": lane.lane_id,
            "PIDEX_LANE_PROVIDER": lane.provider,
            "PIDEX_LANE_MODEL": lane.model,
            "PIDEX_LANE_EFFORT": lane.effort,
            "PIDEX_LANE_TRIGGER": run.trigger,
            "PIDEX_LANE_ROLE": lane.role,
            "PIDEX_LANE_ARTIFACT": lane.assigned_artifact,
            "PIDEX_LANE_ASKED": " ".join(lane.asked),
            "PIDEX_PROJECT_MODE": run.project_mode,
            "PIDEX_CHILD": "1",
            "GIT_OPTIONAL_LOCKS": "0",
            # A project in a subfolder is a mount of its own, above which git would not look.
            "GIT_DISCOVERY_ACROSS_FILESYSTEM": "1",
        },
        runner=runner.name,
        command=runner.command,
        model=runner.model,
        effort=lane.effort,
        timeout_seconds=lane.timeout_seconds,
        grace_seconds=settings.kill_grace_seconds,
        transcript=places.transcript(run.run_id, lane.key),
        cache_paths=[*settings.cache_paths, *settings.extra_cache_paths],
        max_artifact_bytes=limits.artifact_kb * 1024,
        max_transcript_bytes=limits.transcript_kb * 1024,
        max_scratch_bytes=limits.scratch_mb * 1024 * 1024,
        max_manifest_files=limits.manifest_files,
    )
