"""Share a prompt's room among the changed files, and say what each prompt holds."""

import itertools
import posixpath
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from pidexd.source.kinds import Kind, topic_of
from pidexd.source.pin.changes import ChangedFile, start_of
from pidexd.source.pin.objects import ABSENT

_LEAST_USEFUL_START = 500
_LONGEST_LISTING = 1024 * 1024


@dataclass
class Part:
    room: int
    # How many characters it quotes of each file's patch, by path.
    quoted: dict[str, int] = field(default_factory=dict)
    topics: set[str] = field(default_factory=set)

    def add(self, file: ChangedFile, length: int) -> None:
        self.room -= length
        self.quoted[file.path] = length
        self.topics.add(topic_of(file.path))


def share_out(files: Sequence[ChangedFile], room: int, most_parts: int) -> list[dict[str, int]]:
    """Say how many characters of each file each prompt quotes, and mark what is left out.

    A file that lies in several prompts goes on in each from where the one before stopped.
    """
    parts = [Part(room)]
    groups = _related_groups([file for file in files if not file.omitted])
    for _, of_one_rank in itertools.groupby(groups, key=lambda group: group[0].rank):
        left_over = []
        for group in of_one_rank:
            # A lock file is not worth another model call.
            limit = len(parts) if group[0].kind is Kind.GENERATED else most_parts
            if not _place(group, parts, room, limit):
                left_over += [file for file in group if not _place([file], parts, room, limit)]
        for file in left_over:
            if file.kind is Kind.GENERATED or not _spread(file, parts, room, most_parts):
                file.omit_for_size()
    for file in files:
        # No prompt shows more than this of an omitted file, and the rest would only cost memory.
        if file.omitted and len(file.patch) > room:
            file.patch = start_of(file.patch, room)
    # Room that is left over shows the start of what did not fit.
    cut = (file for file in files if file.omitted == "too-large" and file.patch)
    for file in sorted(cut, key=lambda file: file.kind):
        part = max(parts, key=lambda part: part.room)
        if part.room >= _LEAST_USEFUL_START:
            part.add(file, file.patch.rfind("\n", 0, part.room) + 1)
    return [part.quoted for part in parts]


def list_files(files: Sequence[ChangedFile], parts: Sequence[dict[str, int]], part: int) -> str:
    """A line for each file: what happened to it, its size, and where its change can be read."""
    homes: dict[str, list[int]] = defaultdict(list)
    for index, quoted in enumerate(parts):
        for path in quoted:
            homes[path].append(index)
    lines: list[str] = []
    room = _LONGEST_LISTING
    for file in sorted(files, key=lambda file: (file.kind, file.path)):
        line = f"{file.path}: {_what_happened(file)}"
        if file.size is not None:
            line += f", {file.size:,} bytes"
        home = homes[file.path]
        if file.omitted:
            line += "; only its start is quoted" if part in home else "; NOT quoted"
            line += f" ({': '.join(filter(None, (file.omitted, file.note)))})"
        elif home and home != [part]:
            line += f"; reviewed in part {' and '.join(str(index + 1) for index in home)}"
        room -= len(line)
        if room < 0:
            return "\n".join([*lines, f"and {len(files) - len(lines):,} more"])
        lines.append(line)
    return "\n".join(lines)


def _related_groups(files: Sequence[ChangedFile]) -> list[list[ChangedFile]]:
    """The files of one rank in one folder. Small ones come first, so that most are quoted."""
    groups: dict[tuple[tuple[int, ...], str], list[ChangedFile]] = defaultdict(list)
    for file in sorted(files, key=lambda file: len(file.patch)):
        groups[file.rank, posixpath.dirname(file.path)].append(file)
    return sorted(groups.values(), key=lambda group: (group[0].rank, _length(group)))


def _place(files: Sequence[ChangedFile], parts: list[Part], room: int, limit: int) -> bool:
    """Put them together, if possible in the part that holds their namesakes."""
    length, topics = _length(files), {topic_of(file.path) for file in files}
    fitting = [part for part in parts if part.room >= length]
    if not fitting and length <= room and len(parts) < limit:
        parts.append(Part(room))
        fitting = parts[-1:]
    if not fitting:
        return False
    part = max(fitting, key=lambda part: len(part.topics & topics))
    for file in files:
        part.add(file, len(file.patch))
    return True


def _spread(file: ChangedFile, parts: list[Part], room: int, limit: int) -> bool:
    """Cut a file that no one part has room for into pieces, if all of them then find a place."""
    spare = [Part(room) for _ in range(limit - len(parts))]
    pieces, start = [], 0
    for part in (*parts, *spare):
        if start == len(file.patch) or part.room < _LEAST_USEFUL_START:
            continue
        end = min(start + part.room, len(file.patch))
        # Only a line that is longer than the part's room is cut in the middle.
        end = file.patch.rfind("\n", start, end) + 1 or end
        pieces.append((part, end - start))
        start = end
    if start < len(file.patch):
        return False
    for part, length in pieces:
        part.add(file, length)
    parts += [part for part in spare if part.quoted]
    return True


def _length(files: Sequence[ChangedFile]) -> int:
    return sum(len(file.patch) for file in files)


def _what_happened(file: ChangedFile) -> str:
    if file.old_path != file.path:
        return f"renamed from {file.old_path}"
    if file.old_mode == file.new_mode:
        return "changed"
    if file.old_mode == ABSENT:
        return "new"
    if file.new_mode == ABSENT:
        return "deleted"
    return f"mode changed from {file.old_mode} to {file.new_mode}"
