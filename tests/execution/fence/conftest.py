from tests.execution.rig import rig

__all__ = ["rig"]
