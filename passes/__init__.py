"""Named passes, and pipelines that mix them with upstream MLIR's."""

from tilewright.passes.manager import run

__all__ = ["run"]
