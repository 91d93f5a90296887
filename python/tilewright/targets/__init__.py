"""The machines that Tilewright makes code for."""

from tilewright.targets.host import host_target
from tilewright.targets.names import parse_target
from tilewright.targets.target import Target

__all__ = ["Target", "host_target", "parse_target"]
