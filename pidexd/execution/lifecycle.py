"""The life of one lane."""

from pidexd.execution.place import Place
from pidexd.records.job import LaneJob
from pidexd.records.run import LaneOutcome


async def run_lane(place: Place, job: LaneJob) -> LaneOutcome:
    return await place.run(job)
