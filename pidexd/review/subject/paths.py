"""Which paths are no part of a change, and which a request narrows away."""

import os
import re
from collections.abc import Callable, Sequence

from pathspec import GitIgnoreSpec

from pidexd.config.places import Places
from pidexd.config.settings import Settings
from pidexd.core.errors import UsageError
from pidexd.execution.fence.policy import is_cache
from pidexd.records.run import OUTPUT_FOLDER
from pidexd.source.base import is_within
from pidexd.source.kinds import is_source
from pidexd.source.pin.scanning.scan import LeftOut

# pidexd and PIDEX write here while lanes run.
_RECORDS = re.compile(rf"(?:^|/)(?:{re.escape(OUTPUT_FOLDER)}|pidex/state|wiki/tbr)/")
# Tools make these by themselves. `build` and `target` are not among them: people write there too.
_TOOL_FOLDER = re.compile(r"(?<![^/])(?:\.[^/]+|__pycache__|htmlcov|[^/]+\.egg-info)/")
_BUILD_FOLDER = re.compile(r"(?:^|/)(?:build|target|dist|coverage)/")


def cache_paths(settings: Settings) -> tuple[str, ...]:
    return (*settings.cache_paths, *settings.extra_cache_paths)


def left_out_rule(root: str, prefix: str, places: Places, settings: Settings) -> LeftOut:
    """This reads the disk, to find pidexd's own state should it lie in the repository."""
    top = root.removesuffix(f"/{prefix}".removesuffix("/"))
    own = [os.path.relpath(p, top) for p in places.written_by_pidexd() if is_within(p, top)]
    caches = cache_paths(settings)

    def is_left_out(path: str, is_untracked: bool) -> bool:
        if any(is_within(path, folder) for folder in own):
            return True
        if _RECORDS.search(path):
            return is_untracked or not is_source(path)
        if not is_untracked:
            return False
        # `review --sarif` leaves its report in the workspace, where the next run would find it.
        if path.endswith(".sarif"):
            return True
        inner = path.removeprefix(prefix)
        if not is_cache(inner, caches):
            return False
        is_written_by_hand = is_source(inner) or _BUILD_FOLDER.search(inner)
        return not is_written_by_hand or _is_in_a_tool_folder(inner, caches)

    return is_left_out


def _is_in_a_tool_folder(path: str, caches: tuple[str, ...]) -> bool:
    """The folder itself must be the cache: `.github/target/` and `build/.ci/` are not."""
    for folder in _TOOL_FOLDER.finditer(path):
        above, whole = path[: folder.start()], path[: folder.end()]
        if is_cache(folder[0], caches):
            return True
        if is_cache(whole, caches) and not (above and is_cache(above, caches)):
            return True
    return False


def exclusion_rule(
    root: str,
    prefix: str,
    wanted: Sequence[str],
    excluded: Sequence[str],
    by_project: Sequence[str] = (),
) -> Callable[[str], bool]:
    """The request's patterns start at the project, and the project file's at the top."""
    wanted, excluded = _from_project(root, wanted), _from_project(root, excluded)
    # A real name, such as `app/[id]`, is taken as it stands too.
    literal = [re.sub(r"(?<!\\)\[", r"\\[", pattern) for pattern in wanted]
    both = [pattern for pair in zip(wanted, literal, strict=True) for pattern in pair]
    want, exclude = _patterns("path", both), _patterns("exclude", excluded)
    project_exclude = _patterns("exclude", by_project)

    def is_excluded(path: str) -> bool:
        # The patterns' wildcards stop at a line break, which git's do not.
        path = path.replace("\n", "_")
        inner = path.removeprefix(prefix)
        if wanted and not want.match_file(inner):
            return True
        return exclude.match_file(inner) or project_exclude.match_file(path)

    return is_excluded


def _from_project(root: str, patterns: Sequence[str]) -> list[str]:
    """An agent tends to give a file's absolute path."""
    return [(p.removeprefix(root) or "/") if is_within(p, root) else p for p in patterns]


def _patterns(field: str, patterns: Sequence[str]) -> GitIgnoreSpec:
    """A shell completes a path as `./src/`, which as a pattern would match nothing."""
    lines = [re.sub(r"^(!?)\./", r"\1/", pattern) for pattern in patterns]
    try:
        return GitIgnoreSpec.from_lines("*" if line in (".", "/") else line for line in lines)
    except (ValueError, re.error) as error:
        raise UsageError(f"{field}: {error}") from None
