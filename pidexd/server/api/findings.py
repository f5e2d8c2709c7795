"""Routes for findings across runs, for dismissals and for each lane's record."""

from pydantic import BaseModel, Field

from pidexd.engine.store.dismissals import Dismissal, LocatedFinding
from pidexd.engine.store.lane_records import KEPT_DAYS, LaneRecord, lane_records
from pidexd.records.finding import ListedFinding
from pidexd.records.request import Name, PathText, Request
from pidexd.server.api.table import Call, Reply, RouteTable

routes = RouteTable()


class InProject(BaseModel):
    project: str | None = Field(None, description="Its path, or a Project Sandbox's id.")


class Period(InProject):
    days: float = Field(KEPT_DAYS, gt=0, le=100_000)


class FindingFilter(InProject):
    branch: str | None = None
    all: bool = Field(False, description="Also list the closed ones.")


class FindingList(BaseModel):
    findings: list[ListedFinding]


class DismissalRequest(Request):
    fingerprint: Name
    reason: str = Field(pattern=r"\S")
    project: PathText | None = None


class DismissalList(BaseModel):
    dismissals: list[Dismissal]


class LaneRecords(BaseModel):
    lanes: list[LaneRecord]


@routes.add("GET", "/v1/lanes", query=Period, answer=LaneRecords)
async def read_lane_records(call: Call) -> Reply:
    """Each lane's record over time."""
    period = call.query(Period)
    lanes = await lane_records(call.services.database, days=period.days, project=period.project)
    return LaneRecords(lanes=lanes)


@routes.add("GET", "/v1/dismissals", query=InProject, answer=DismissalList)
async def list_dismissals(call: Call) -> Reply:
    """List dismissed findings."""
    project = call.query(InProject).project
    return DismissalList(dismissals=await call.services.dismissals.listed(project))


@routes.add("POST", "/v1/dismissals", body=DismissalRequest, answer=Dismissal)
async def dismiss_finding(call: Call) -> Reply:
    """Silence a finding in its repository."""
    body = await call.body(DismissalRequest)
    found = await call.services.dismissals.find(body.project, body.fingerprint)
    return await call.services.dismissals.add(found, body.reason)


@routes.add("GET", "/v1/findings", query=FindingFilter, answer=FindingList)
async def list_findings(call: Call) -> Reply:
    """List the open findings of a project's repository, or of all projects, the gravest first."""
    wanted = call.query(FindingFilter)
    found = await call.services.reviews.rounds.store.listed(wanted.project, with_closed=wanted.all)
    return FindingList(findings=[item for item in found if wanted.branch in (None, item.branch)])


@routes.add("GET", "/v1/findings/{fingerprint}", query=InProject, answer=LocatedFinding)
async def read_finding(call: Call) -> Reply:
    """Read a finding as the latest run had it."""
    project = call.query(InProject).project
    return await call.services.dismissals.find(project, call.path("fingerprint"))


@routes.add("DELETE", "/v1/dismissals/{fingerprint}", query=InProject, answer=Dismissal)
async def undo_dismissal(call: Call) -> Reply:
    """Let a dismissed finding count again."""
    project = call.query(InProject).project
    return await call.services.dismissals.remove(project, call.path("fingerprint"))
