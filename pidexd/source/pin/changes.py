"""List the files that a subject changes, and get each one's patch with bounded memory."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from anyio.to_thread import run_sync

from pidexd.core.text import decode, display_path
from pidexd.records.subject import OmissionReason
from pidexd.source.base import WorkspaceError
from pidexd.source.git import Git, split_names
from pidexd.source.kinds import Kind, has_binary_ending, is_source, kind_of
from pidexd.source.patches import split_git_diff
from pidexd.source.pin.attributes import Attributes, tree_attributes
from pidexd.source.pin.objects import ABSENT, PROGRAM, SUBMODULE, Found, TreeDifference, TreeEntry
from pidexd.source.pin.pin import Pin
from pidexd.source.pin.scanning.scan import LeftOut

NESTED = "a repository of its own"

_FILES_IN_A_CALL = 300
_BYTES_IN_A_CALL = 2 * 1024 * 1024
_LONGEST_OUTPUT = 8 * 1024 * 1024
_LONGEST_LINE = 2000
_LONG_LINE = re.compile(rf"^(.{{{_LONGEST_LINE}}}).+", re.MULTILINE)
_BINARY_NOTE = re.compile(r"^Binary files .* differ$", re.MULTILINE)
_CONTROL = re.compile("[\0-\x08\x0e-\x1a\x1c-\x1f\ufffd]")
_LARGEST_DECODED_FILE = 1024 * 1024
_MOST_DECODED_FILES = 100
_MOST_COMMITS = 50
_LONGEST_LOG = 16 * 1024


@dataclass
class ChangedFile:
    """Its paths start at the project, and are fit to show."""

    path: str
    old_path: str
    kind: Kind
    old_mode: str = ABSENT
    new_mode: str = ABSENT
    # Of the file after the change, or before it if it was deleted.
    size: int | None = None
    # Perhaps only its start, if there is a reason in `omitted`.
    patch: str = ""
    omitted: OmissionReason | None = None
    note: str = ""

    @property
    def is_deleted(self) -> bool:
        return self.new_mode == ABSENT and self.old_mode != ABSENT

    @property
    def rank(self) -> tuple[int, ...]:
        """The order in which files get room: those whose omission would be a gap come first."""
        return self.kind is Kind.GENERATED, self.is_deleted, self.kind

    def omit(self, reason: OmissionReason, note: str = "") -> None:
        # The list of files tells all that happened to a deleted one, so it is never a gap.
        if self.is_deleted and reason in ("too-large", "unreadable"):
            reason = "deleted"
        self.omitted, self.note = reason, note

    def omit_for_size(self) -> None:
        if not self.omitted:
            self.omit("generated" if self.kind is Kind.GENERATED else "too-large")


@dataclass
class _Pending:
    file: ChangedFile
    difference: TreeDifference
    blobs: list[Found]

    @property
    def size(self) -> int:
        return sum(blob.size for blob in self.blobs)


class ChangeReader:
    def __init__(self, pin: Pin, left_out: LeftOut, is_excluded: Callable[[str], bool]) -> None:
        """Both rules take paths from the top of the repository."""
        assert pin.snapshot
        self._snapshot = pin.snapshot
        self._objects = pin.objects
        self._prefix = pin.prefix
        self._left_out = left_out
        self._is_excluded = is_excluded
        self._decoded = 0
        self._submodules: list[str] = []

    async def read(self, longest: int, total: int) -> list[ChangedFile]:
        """No patch is longer than `longest`, and reading stops once they add up to `total`."""
        differences = await self._differences()
        paths = {path for item in differences for path in (item.path, item.old_path)}
        attributes = await tree_attributes(self._objects, self._snapshot.rules_tree, paths)
        found = await self._objects.look_up({e.id for d in differences for e in _blob_entries(d)})
        if any(item.new.mode == SUBMODULE for item in differences):
            self._submodules = await self._declared_submodules()
        files, pending = await run_sync(self._classify, differences, attributes, found)
        for batch in _batches(pending):
            if total > 0:
                await self._read_patches(batch, longest)
                total -= sum(len(item.file.patch) for item in batch)
            else:
                for item in batch:
                    _omit_unread(item.file)
        return sorted([*files, *self._outside_the_tree(paths)], key=lambda file: file.path)

    async def commit_messages(self, git: Git) -> str:
        revisions = self._snapshot.revisions
        if revisions.head in (None, revisions.base) or revisions.base_source == "merge":
            return ""
        is_root = revisions.base == self._snapshot.repository.empty_tree
        span = revisions.head if is_root else f"{revisions.base}..{revisions.head}"
        done = await git.run(
            *("rev-list", f"--max-count={_MOST_COMMITS}", "--format=%B", "--encoding=UTF-8"),
            str(span),
            limit=_LONGEST_LOG,
            accept=(0, 128),
        )
        return done.stdout.decode("utf-8", "replace")

    async def _differences(self) -> list[TreeDifference]:
        trees = self._snapshot.base_tree, self._snapshot.tree
        within = "--", self._prefix or "."
        try:
            differences = await self._objects.differences(*trees, "-M", *within)
        except WorkspaceError:
            # A partial clone may lack the blobs, which only an exact rename does not need.
            differences = await self._objects.differences(*trees, "-M100%", *within)
        left_out = self._left_out
        return [
            item
            for item in differences
            if not (left_out(item.path, False) and left_out(item.old_path, False))
        ]

    async def _declared_submodules(self) -> list[str]:
        done = await self._objects.git().run(
            *("config", "-z", "--blob", f"{self._snapshot.tree}:.gitmodules"),
            *("--get-regexp", r"^submodule\..*\.path$"),
            accept=(0, 1, 128),
        )
        return [entry.partition("\n")[2] for entry in split_names(done.stdout)]

    def _classify(
        self, differences: list[TreeDifference], attributes: Attributes, found: dict[str, Found]
    ) -> tuple[list[ChangedFile], list[_Pending]]:
        """Every file, and those whose patch is wanted, the most wanted first."""
        files, pending = [], []
        for item in differences:
            entries = _blob_entries(item)
            blobs = [found[entry.id] for entry in entries if entry.id in found]
            file = self._new_file(item.path, item.old_path, is_program=item.new.mode == PROGRAM)
            file.old_mode, file.new_mode = item.old.mode, item.new.mode
            if blobs:
                file.size = blobs[-1].size
            if attributes.is_generated(item.path) and attributes.is_generated(item.old_path):
                file.kind = Kind.GENERATED
            self._find_omission(file, item, attributes)
            if not file.omitted and len(blobs) < len(entries):
                file.omit("unreadable", "this partial clone lacks a version of it")
            if not file.omitted:
                pending.append(_Pending(file, item, blobs))
            files.append(file)
        return files, sorted(pending, key=lambda item: (item.file.rank, item.size))

    def _find_omission(
        self, file: ChangedFile, item: TreeDifference, attributes: Attributes
    ) -> None:
        if self._is_excluded(item.path) and self._is_excluded(item.old_path):
            file.omit("excluded")
        elif reason := self._snapshot.withheld.get(item.path):
            file.omit(reason)
            file.size = None
        elif attributes.filter(item.path) or attributes.filter(item.old_path):
            file.omit("filtered")
        elif item.path in self._snapshot.nested_edits:
            file.omit("unreadable", f"{NESTED}, with edits")
        elif item.new.mode == SUBMODULE and item.path not in self._submodules:
            file.omit("unreadable", f"{NESTED}, which .gitmodules does not list")
        elif attributes.is_binary(item.path) and attributes.is_binary(item.old_path):
            file.omit("generated" if file.kind is Kind.GENERATED else "binary")

    def _outside_the_tree(self, listed: set[str]) -> Iterator[ChangedFile]:
        notes = dict.fromkeys(self._snapshot.withheld, "it could not be read")
        notes |= dict.fromkeys(self._snapshot.nested_edits, f"{NESTED}, with edits")
        for path, note in notes.items():
            # A filtered file whose stand-in equals the base's entry has not changed.
            reason = self._snapshot.withheld.get(path, "unreadable")
            if (
                reason in ("unreadable", "secret")
                and path not in listed
                and path.startswith(self._prefix)
            ):
                file = self._new_file(path, path)
                if self._is_excluded(path):
                    reason = "excluded"
                file.omit(reason, "it is not tracked" if reason == "secret" else note)
                yield file

    def _new_file(self, path: str, old_path: str, *, is_program: bool = False) -> ChangedFile:
        shown = [display_path(name.removeprefix(self._prefix)) for name in (path, old_path)]
        # Renaming code to the name of a lock file must not send it to the back.
        kind = min(kind_of(name, is_program=is_program) for name in shown)
        return ChangedFile(shown[0], shown[1], kind)

    async def _read_patches(self, batch: Sequence[_Pending], longest: int) -> None:
        paths = {path for item in batch for path in item.difference[:2]}
        done = await self._objects.git().run(
            *("diff-tree", "-r", "--patch", "-M", f"--relative={self._prefix}"),
            *(self._snapshot.base_tree, self._snapshot.tree, "--", *sorted(paths)),
            limit=_LONGEST_OUTPUT,
        )
        patches = await run_sync(_by_file, done.stdout)
        for item in batch:
            file = item.file
            # Among fewer files, git may pair renames otherwise than it did among all.
            patch = "".join(patches.get(name, "") for name in {file.old_path: 0, file.path: 0})
            if file.old_path != file.path and "\nrename from " in patches.get(file.path, ""):
                patch = patches[file.path]
            if _BINARY_NOTE.search(patch[: _LONGEST_LINE * 10]):
                patch = await self._decoded_patch(item, patch)
            elif done.truncated or not patch:
                file.omit_for_size()
            if len(patch) > longest:
                file.omit_for_size()
                patch = await run_sync(start_of, patch, longest)
            file.patch = patch

    async def _decoded_patch(self, item: _Pending, header: str) -> str:
        """Git takes UTF-16, and text with one stray NUL, for binary."""
        file, objects = item.file, self._objects
        self._decoded += not has_binary_ending(file.path)
        if (
            has_binary_ending(file.path)
            or self._decoded > _MOST_DECODED_FILES
            or item.size > _LARGEST_DECODED_FILE
        ):
            await self._omit_binary(item)
            return ""
        contents = await objects.read(item.blobs, _LARGEST_DECODED_FILE)
        old, new = (contents.get(e.id, b"") for e in (item.difference.old, item.difference.new))
        texts = await run_sync(lambda: [nearly_text(old), nearly_text(new)])
        if texts[0] is None or texts[1] is None:
            await self._omit_binary(item)
            return ""
        ids = [await objects.store(str(text).encode("utf-8", "replace")) for text in texts]
        done = await objects.git().run("diff", "--no-ext-diff", "--text", *ids)
        _, start, hunks = done.stdout.decode("utf-8", "replace").partition("\n@@ ")
        names = f"--- a/{file.old_path}\n+++ b/{file.path}"
        return _BINARY_NOTE.sub(lambda _: names, header).rstrip("\n") + (start + hunks or "\n")

    async def _omit_binary(self, item: _Pending) -> None:
        """Source or a script that is no text is a gap. An executable picture or program is none."""
        file = item.file
        is_code = is_source(file.path)
        if file.new_mode == PROGRAM or not has_binary_ending(file.path):
            starts = await self._objects.read(item.blobs[-1:], 2)
            is_code = is_code or b"#!" in starts.values()
        file.omit("unreadable" if is_code else "binary")


def _blob_entries(item: TreeDifference) -> list[TreeEntry]:
    return [entry for entry in (item.old, item.new) if entry.mode not in (ABSENT, SUBMODULE)]


def _batches(pending: Sequence[_Pending]) -> Iterator[list[_Pending]]:
    batch: list[_Pending] = []
    size = 0
    for item in pending:
        if batch and (len(batch) == _FILES_IN_A_CALL or size + item.size > _BYTES_IN_A_CALL):
            yield batch
            batch, size = [], 0
        batch.append(item)
        size += item.size
    if batch:
        yield batch


def _omit_unread(file: ChangedFile) -> None:
    if has_binary_ending(file.path):
        file.omit("binary")
    file.omit_for_size()


def _by_file(output: bytes) -> dict[str, str]:
    return split_git_diff(output.replace(b"\r\n", b"\n").decode("utf-8", "backslashreplace"))


def start_of(patch: str, length: int) -> str:
    """Long lines are cut first, so that one of them does not take the place of all others."""
    short = _LONG_LINE.sub(r"\1 [the rest of this line is left out]", patch)
    return short[: short.rfind("\n", 0, length) + 1]


def nearly_text(data: bytes) -> str | None:
    """UTF-8 comes first, since a NUL among the first bytes would pass for UTF-16."""
    for text in (data.decode("utf-8", "replace"), decode(data)):
        is_mostly_ascii = len(text.encode("ascii", "ignore")) * 4 >= len(text)
        if is_mostly_ascii and len(_CONTROL.findall(text)) <= max(1, len(text) // 20):
            return text.replace("\0", "\\0")
    return None
