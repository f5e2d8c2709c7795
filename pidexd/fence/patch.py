"""Turn what a changing task did in its private view into a patch."""

from collections.abc import Sequence

from pidexd.fence.base import Cell
from pidexd.fence.policy import Change


async def write_patch(upper: str, cell: Cell, changes: Sequence[Change]) -> None:
    raise NotImplementedError
