"""Errors that point at the model's node or the IR's line."""

from collections.abc import Iterator
from contextlib import contextmanager

from mlir import ir

from tilewright.errors import Error


class LocatedError(Error):
    """An error at a place in the IR. `line` is set where that place is in a text."""

    def __init__(self, place: str, reason: str, line: int | None = None):
        super().__init__(place, reason, line)
        self.place, self.reason, self.line = place, reason, line

    def __str__(self) -> str:
        return f"{self.place}: {self.reason}" if self.place else self.reason


def file_location(path: str) -> ir.Location:
    return ir.Location.file(path, 0, 0) if path else ir.Location.unknown()


def node_location(source: str, node: str) -> ir.Location:
    """Where an imported op came from: the model's file, if it has one, and the node's name."""
    node = node.encode(errors="replace").decode()  # JSON can spell half of a surrogate pair.
    return ir.Location.name(node, ir.Location.file(source, 0, 0) if source else None)


def describe(location: ir.Location) -> str:
    if location.is_a_file():
        return ":".join(
            str(part) for part in (location.filename, location.start_line, location.start_col) if part
        )
    if location.is_a_name():
        return ": ".join(filter(None, [describe(location.child_loc), f'node "{location.name_str}"']))
    if location.is_a_fused():
        return describe(location.locations[0])
    return ""


def error_at(location: ir.Location, reason: str) -> LocatedError:
    while location.is_a_fused():
        location = location.locations[0]
    return LocatedError(describe(location), reason, location.start_line if location.is_a_file() else None)


@contextmanager
def errors_at(location: ir.Location) -> Iterator[None]:
    """Give a place to the errors raised inside that have none yet."""
    try:
        yield
    except LocatedError:
        raise
    except Error as error:
        raise error_at(location, str(error)) from None


@contextmanager
def mlir_errors() -> Iterator[None]:
    """Report MLIR's own failures as Tilewright errors."""
    try:
        yield
    except ir.MLIRError as error:
        if not error.error_diagnostics:
            raise Error(error.message) from None
        first = error.error_diagnostics[0]
        raise error_at(first.location, first.message) from None
