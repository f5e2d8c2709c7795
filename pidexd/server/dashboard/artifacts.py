"""Read one of a run's own files for the page."""

import posixpath
from typing import Any

from pidexd.config.places import Places
from pidexd.core.errors import NotFoundError, UsageError
from pidexd.core.redact import redact_code
from pidexd.core.text import decode, printable
from pidexd.records.run import OUTPUT_FOLDER, Run
from pidexd.source.base import WorkspaceError
from pidexd.source.files import NotRegularError, open_folder, read_regular

SHOWN_BYTES = 256 * 1024
_LARGEST_PATCH = 64 * 1024 * 1024


def read_artifact(run: Run, path: str, places: Places) -> dict[str, Any]:
    """Its `text`, and its rendered `nodes` unless it is a patch."""
    data = read_bytes(run, path, places, SHOWN_BYTES + 1)
    truncated = len(data) > SHOWN_BYTES
    if truncated:
        # The cut is at a line's end where it can be, since half a secret would not be recognised.
        data = data[: data.rfind(b"\n", 0, SHOWN_BYTES) + 1 or SHOWN_BYTES]
    plain = printable(decode(data))
    text = redact_code(plain)
    shown = {"text": text, "nodes": None, "truncated": truncated, "redacted": text != plain}
    if _is_patch(run, path):
        return shown | {"altered": plain.encode() != data}
    # Imported here, so that a daemon whose dashboard is never opened does not pay for it.
    from pidexd.server.dashboard.markdown import render

    nodes, cut = render(text)
    return shown | {"nodes": nodes, "truncated": truncated or cut}


def read_patch(run: Run, path: str, places: Places) -> bytes:
    """Every byte, since a patch that was redacted or cut would not apply."""
    if not _is_patch(run, path):
        raise NotFoundError(f"run {run.run_id} has no patch {path}", code="artifact-not-found")
    data = read_bytes(run, path, places, _LARGEST_PATCH + 1)
    if len(data) > _LARGEST_PATCH:
        raise UsageError(f"{path} is too large to download; take it from the project's folder")
    return data


def _is_patch(run: Run, path: str) -> bool:
    return any(lane.patch == path for lane in run.lanes)


def _root(run: Run, path: str, places: Places) -> str:
    roots = dict.fromkeys((run.merge_artifact, run.primary and run.primary.artifact), run.project)
    for lane in run.all_lanes:
        # After a follow-up, `artifact` names the second answer.
        first_answer = lane.assigned_artifact if lane.follow_up else None
        roots |= dict.fromkeys((lane.artifact, first_answer, lane.patch), run.root_of(lane))
    if path not in roots or not posixpath.normpath(path).startswith(f"{OUTPUT_FOLDER}/"):
        raise NotFoundError(f"run {run.run_id} has no artifact {path}", code="artifact-not-found")
    if run.project_mode == "project-pipeline":
        return places.archive(run.project_id or "")
    return run.artifact_root or roots[path]


def read_bytes(run: Run, path: str, places: Places, limit: int) -> bytes:
    root = _root(run, path, places)
    parent, name = posixpath.split(posixpath.normpath(path))
    try:
        with open_folder(root, parent) as folder:
            return read_regular(name, limit, folder=folder)
    except FileNotFoundError:
        cause = "there is no such file"
    except NotRegularError as error:
        cause = f"it is {error}"
    except WorkspaceError:
        cause = "a link or a file stands in place of its folder"
    except OSError as error:
        cause = error.strerror or str(error)
    raise NotFoundError(f"cannot show {root}/{path}: {cause}", code="artifact-unreadable")
