"""Named passes, and pipelines that mix them with upstream MLIR's and the user's own."""

from tilewright.passes import profiler
from tilewright.passes.context import Instrument, PassContext
from tilewright.passes.custom import module_pass
from tilewright.passes.manager import Sequential, run

__all__ = ["Instrument", "PassContext", "Sequential", "module_pass", "profiler", "run"]
