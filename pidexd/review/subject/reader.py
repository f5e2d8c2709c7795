"""From a pin to the run's subject: every changed path is either quoted or listed as omitted."""

from collections import Counter
from collections.abc import Callable, Sequence

from anyio.to_thread import run_sync

from pidexd.core.text import count, display_path
from pidexd.records.request import ReviewRequest
from pidexd.records.run import Run, SkipReason
from pidexd.records.subject import MOST_LISTED_FILES, Omission, Subject, SubjectKind
from pidexd.review.subject.coverage import share_out
from pidexd.review.subject.docs_only import needs_no_review
from pidexd.review.subject.texts import SubjectTexts
from pidexd.review.subject.version_bumps import find_version_bumps
from pidexd.source.applied import is_applied
from pidexd.source.base import is_within, list_names
from pidexd.source.host import MAX_FILES_IN_AN_INPUT_FOLDER
from pidexd.source.kinds import kind_of
from pidexd.source.patches import as_text, is_patch, parse_diff
from pidexd.source.pin.attributes import ATTRIBUTES_FILE
from pidexd.source.pin.changes import NESTED, ChangedFile, ChangeReader, nearly_text, start_of
from pidexd.source.pin.inputs import inputs_tree
from pidexd.source.pin.objects import FILE, PROGRAM
from pidexd.source.pin.pin import Pin
from pidexd.source.pin.scanning.scan import LeftOut
from pidexd.source.revisions import CUT_OFF

GAPS = ("unreadable", "too-large")
# Beyond the prompts' room, this much of the diff is kept for checking quotes of removed lines.
_KEPT_FOR_CHECKS = 1024 * 1024
_MOST_PARTS_ALONE = 8

Skip = tuple[SkipReason, str]


class SubjectReader:
    def __init__(self, run: Run, request: ReviewRequest, pin: Pin, room: int) -> None:
        self._run = run
        self._pin = pin
        self._room = room
        self._plan = request.plan and display_path(request.plan)
        self._most_parts = request.parts or _MOST_PARTS_ALONE
        if run.in_pipeline:
            self._most_parts = request.parts or 1
        self._version_bumps: set[str] = set()
        self.texts = SubjectTexts()
        # Why the lanes cannot have seen all of the subject; None if they can.
        self.gap: str | None = None
        self._cut_inputs = [display_path(item.name) for item in pin.inputs if item.is_cut]
        self._cut_folders = [display_path(p) for p in request.inputs if _is_full_folder(p, pin)]

    async def read_inputs(self) -> list[str]:
        """Keeps the documents, and returns the patches that are the change under review."""
        patches = {}
        for item in self._pin.inputs:
            data = await self._pin.read_input(item)
            text = await run_sync(as_text, data) or await run_sync(nearly_text, data)
            if text is None:
                continue
            if self._run.trigger != "after-plan" and is_patch(item.name, text[:100_000]):
                patches[display_path(item.name)] = text
            else:
                self.texts.documents[display_path(item.name)] = text
        # PIDEX applies a sandbox's patch to the host before the code review. The host's diff is
        # then the change, and the patches of this and earlier rounds are only evidence.
        if self._run.project_mode == "hardened-pipeline":
            for patch in patches.values():
                if await is_applied(patch, self._pin.workspace):
                    self.texts.documents |= patches
                    return []
        return [patch for patch in patches.values() if patch.strip()]

    def of_plan(self) -> Subject:
        subject = self._subject("plan")
        if not subject.inputs:
            self._run.warn(
                "no plan was named, so the lanes were told to find it under agents.output/"
            )
        omitted, room = [], self._room
        for path in subject.inputs:
            text = self.texts.documents.get(path)
            if text is None:
                omitted.append(Omission(path=path, reason="binary"))
            elif len(text) > room or path in self._cut_inputs:
                omitted.append(Omission(path=path, reason="too-large"))
            room -= len(text or "")
        omitted += [Omission(path=path, reason="too-large") for path in self._cut_folders]
        plans = [self._plan] if self._plan in subject.inputs else subject.inputs
        if plans and not any(self.texts.documents.get(path, "").strip() for path in plans):
            self.gap = f"the plan is empty, or is no text: {list_names(plans)}"
        return self._with_omissions(subject, omitted)

    def of_workspace(self) -> Subject:
        self._run.warn("the project is not a git repository, so all of it is under review")
        return self._subject("workspace")

    def of_patch(self, patch: str, is_excluded: Callable[[str], bool]) -> Subject:
        files = _files_of(patch, self._room * self._most_parts)
        for file in files:
            if all(is_excluded(self._pin.prefix + path) for path in (file.path, file.old_path)):
                file.omit("excluded")
                file.patch = ""
        is_narrowed = any(file.omitted == "excluded" for file in files)
        if not files or (len(patch) <= self._room and not is_narrowed):
            self.texts.given_patch = patch
        subject = self._with_files(self._subject("patch"), files)
        paths = [*self._cut_inputs, *self._cut_folders]
        if paths or len(self.texts.given_patch) > self._room:
            cut = [Omission(path=path, reason="too-large") for path in paths or subject.inputs]
            return self._with_omissions(subject, [*cut, *subject.omitted])
        return subject

    async def of_diff(self, left_out: LeftOut, is_excluded: Callable[[str], bool]) -> Subject:
        pin, snapshot = self._pin, self._pin.snapshot
        assert snapshot
        reader = ChangeReader(pin, left_out, is_excluded)
        all_room = self._room * self._most_parts
        files = await reader.read(all_room, all_room + _KEPT_FOR_CHECKS)
        self._version_bumps = await find_version_bumps(files, pin)
        git = snapshot.repository.git(pin.workspace)
        self.texts.commit_messages = await reader.commit_messages(git)
        subject, revisions = self._subject("diff"), snapshot.revisions
        subject.base, subject.base_source = revisions.base, revisions.base_source
        subject.head = revisions.head
        for warning in revisions.warnings:
            self._run.warn(warning)
        subject = await run_sync(self._with_files, subject, files)
        sets_attributes = any(file.path.endswith(ATTRIBUTES_FILE) for file in files)
        if snapshot.newly_filtered and sets_attributes and not self.gap:
            names = list_names(snapshot.newly_filtered)
            self.gap = f"the change itself may have put these behind a git filter: {names}"
        if CUT_OFF in revisions.warnings and all(file.omitted == "secret" for file in files):
            self.gap = CUT_OFF
        return subject

    def skip(self, subject: Subject) -> Skip | None:
        changed = [file for file in self.texts.files if file.omitted != "secret"]
        files = [file for file in changed if file.omitted != "excluded"]
        if subject.kind == "diff" and not changed:
            return "no-diff", "there is no change to review"
        if changed and not files:
            self._run.warn(f"all of the change is excluded: {list_names(subject.files)}")
            return "no-diff", "every changed path is excluded"
        known = self.texts.rules, self._pin.prefix, self._version_bumps
        if files and not self._cut_inputs and all(needs_no_review(file, *known) for file in files):
            return "docs-only", "the change touches only docs, a changelog or a version"
        return None

    def _subject(self, kind: SubjectKind) -> Subject:
        pin = self._pin
        subject = Subject(kind=kind, inputs=[display_path(item.name) for item in pin.inputs])
        if pin.snapshot:
            subject.source, subject.tree = pin.snapshot.source, pin.snapshot.tree
            subject.branch = pin.snapshot.revisions.branch
            subject.prefix = display_path(pin.prefix)
        elif kind != "workspace":
            subject.source, subject.tree = "inputs", inputs_tree(pin.inputs, pin.workspace.root)
        return subject

    def _with_files(self, subject: Subject, files: list[ChangedFile]) -> Subject:
        self.texts.files = files
        self.texts.parts = share_out(files, self._room, self._most_parts)
        subject.parts = len(self.texts.parts)
        prompts = Counter(path for part in self.texts.parts for path in part)
        if split := [path for path, number in prompts.items() if number > 1]:
            self._run.warn(f"split over several prompts, and never seen whole: {list_names(split)}")
        subject.files = [file.path for file in files[:MOST_LISTED_FILES]]
        subject.file_count = len(files)
        omitted = [Omission(path=file.path, reason=file.omitted) for file in files if file.omitted]
        return self._with_omissions(subject, omitted)

    def _with_omissions(self, subject: Subject, omitted: Sequence[Omission]) -> Subject:
        subject.omitted_count = len(omitted)
        subject.omitted = sorted(omitted, key=lambda o: o.reason not in GAPS)[:MOST_LISTED_FILES]
        if gaps := [f"{item.path} ({item.reason})" for item in omitted if item.reason in GAPS]:
            self.gap = f"no prompt quoted all of {count(len(gaps), 'file')}: {list_names(gaps)}"
            if any(item.reason == "too-large" for item in omitted):
                self.gap += "; see --parts and limits.inline_kb"
            if any(file.note.startswith(NESTED) for file in self.texts.files):
                self.gap += "; commit a submodule's edits, and ignore or exclude other repositories"
        return subject


def _is_full_folder(path: str, pin: Pin) -> bool:
    """Whether the input is a folder that may hold more files than were read from it."""
    return sum(is_within(item.name, path) for item in pin.inputs) >= MAX_FILES_IN_AN_INPUT_FOLDER


def _files_of(patch: str, longest: int) -> list[ChangedFile]:
    files = []
    for name, change in sorted(parse_diff(patch).items()):
        if name != change.path:
            continue
        path, old_path = display_path(name), display_path(change.renamed_from or name)
        file = ChangedFile(path, old_path, min(kind_of(path), kind_of(old_path)))
        file.old_mode = file.new_mode = change.mode or FILE
        if change.mode_changed:
            file.old_mode = PROGRAM if change.mode == FILE else FILE
        names = [f"diff --git a/{old_path} b/{path}", f"--- a/{old_path}", f"+++ b/{path}"]
        file.patch = "\n".join([*names, *change.hunks, ""])
        if len(file.patch) > longest:
            file.omit_for_size()
            file.patch = start_of(file.patch, longest)
        elif change.is_binary:
            file.omit("binary")
        files.append(file)
    return files
