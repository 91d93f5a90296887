"""The ways to compute an op other than by its own definition, for each target."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from mlir import ir

from tilewright.dialects.graph.declare import GraphOp
from tilewright.dialects.module import Module
from tilewright.targets import Target

DEFINITION_PRIORITY = 10

# It builds the op's replacement at the insertion point, or returns None if its condition does not hold.
Build: TypeAlias = Callable[[ir.Operation, Module, Target], ir.Value | None]


@dataclass(frozen=True, eq=False)
class Implementation:
    """`target` is "cpu", "cuda", or either with a name. A target must also list all of `libs` to use it."""

    op: GraphOp
    name: str
    build: Build
    priority: int
    target: str = "cpu"
    libs: tuple[str, ...] = ()

    def suits(self, target: Target) -> bool:
        kind, chip = _kind_of(target), target.cpu if target.gpu is None else target.gpu.chip
        return self.target in (kind, f"{kind}:{chip}", target.name) and set(self.libs) <= set(target.libs)


def _kind_of(target: Target) -> str:
    """The emulator runs what a GPU would."""
    return "cpu" if target.gpu is None else "cuda"


class Registry:
    def __init__(self) -> None:
        self._entries: list[Implementation] = []

    def add(self, entry: Implementation) -> None:
        self._entries.append(entry)

    def remove(self, entry: Implementation) -> None:
        self._entries = [other for other in self._entries if other is not entry]

    def libraries(self, target: Target) -> set[str]:
        kind = _kind_of(target)
        return {library for entry in self._entries if entry.target.startswith(kind) for library in entry.libs}

    def candidates(self, target: Target) -> dict[GraphOp | None, list[Implementation]]:
        """For each op, those that beat its definition, best first. In a tie the newest wins."""
        found: dict[GraphOp | None, list[Implementation]] = {}
        for entry in sorted(self._entries, key=lambda entry: entry.priority)[::-1]:
            if entry.suits(target) and entry.priority >= DEFINITION_PRIORITY:
                found.setdefault(entry.op, []).append(entry)
        return found


# A legalization rewrites an op into others, whose implementations are then chosen.
LEGALIZATIONS, IMPLEMENTATIONS = Registry(), Registry()
