from tests.lanes.rig import rig

__all__ = ["rig"]
