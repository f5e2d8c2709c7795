"""A run together with its report in a format that the caller chose."""

import anyio.to_thread
from pydantic import Field

from pidexd.records.report import Format
from pidexd.records.run import Run


class ReportedRun(Run):
    report: str | None = Field(None, description="Only if `format` was given.")


async def with_report(run: Run, report_format: Format | None) -> Run:
    if report_format is None:
        return run
    # Imported here, so that a daemon that is never asked for a report does not pay for it.
    from pidexd.findings.export.formats import render

    return ReportedRun(
        **dict(run), report=await anyio.to_thread.run_sync(render, run, report_format)
    )
