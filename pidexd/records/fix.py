"""The patches of a run's proven findings, joined into one."""

from pydantic import BaseModel, Field


class LeftOut(BaseModel):
    fingerprint: str
    title: str
    reason: str


class Fix(BaseModel):
    patch: str = Field("", description="For `git apply`, with paths from the project's root.")
    findings: list[str] = Field([], description="The fingerprints of those that it mends.")
    left_out: list[LeftOut] = []
    files: dict[str, str | None] = Field(
        {}, description="A digest of each changed file as it was reviewed; null for a new one."
    )
