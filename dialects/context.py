"""The process's one MLIR context, with both dialects loaded."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock

from mlir import ir
from mlir.dialects._ods_common import _cext

from tilewright.dialects.declare import load_dialect
from tilewright.dialects.graph import ops as graph_ops
from tilewright.dialects.loop import ops as loop_ops
from tilewright.dialects.value_types import TYPE_PARAMETERS

_lock = Lock()
_context: ir.Context | None = None


@contextmanager
def mlir_context() -> Iterator[None]:
    """Everything that builds or reads IR runs inside this."""
    global _context
    with _lock:
        if _context is None:
            _context = _create_context()
    with _context, ir.Location.unknown():
        yield


def _create_context() -> ir.Context:
    # Each access to an op tries to import a module named after its dialect, and is slow until one is found.
    _cext.globals.append_dialect_search_prefix("tilewright.dialects")
    context = ir.Context()
    context.enable_multithreading(False)
    with context, ir.Location.unknown():
        load_dialect("graph", graph_ops.signatures(), TYPE_PARAMETERS, open_types=True)
        load_dialect("loop", loop_ops.SIGNATURES)
    return context
