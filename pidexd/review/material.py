"""What is under review, as the prompts and the quote checks need it."""

from dataclasses import dataclass
from functools import cached_property

from anyio.to_thread import run_sync

from pidexd.core.errors import StorageError
from pidexd.records.subject import Subject
from pidexd.review.project_rules import ProjectRules
from pidexd.review.subject.texts import SubjectTexts
from pidexd.source.pin.pin import Pin


@dataclass
class Material:
    """It may hold megabytes, so it is loaded when needed, and not kept while a run waits."""

    subject: Subject
    pin: Pin
    texts: SubjectTexts

    @cached_property
    def diff(self) -> str:
        return self.texts.diff

    @property
    def rules(self) -> ProjectRules:
        return self.texts.rules

    @property
    def documents(self) -> dict[str, str]:
        return self.texts.documents


async def load_material(subject: Subject, pin: Pin) -> Material:
    try:
        return Material(subject, pin, await run_sync(SubjectTexts.load, pin.folder))
    except (OSError, ValueError) as error:
        raise StorageError(f"cannot read the pinned subject in {pin.folder}: {error}") from None
