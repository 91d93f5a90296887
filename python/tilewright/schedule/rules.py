"""What a default rule is, on a CPU or a GPU, and how a list of them covers a function."""

from collections.abc import Callable, Collection, Sequence
from typing import TypeVar

from tilewright.dialects.loop.analysis import Block
from tilewright.schedule.model import Model
from tilewright.schedule.schedule import Schedule

_Machine = TypeVar("_Machine")

# A rule gets the function's name, its model before any step, and the last block that has no schedule yet.
# It returns the names of the blocks that it scheduled, that one among them, or else takes no step.
Rule = Callable[[Schedule, str, Model, Block, _Machine], Collection[str]]


def apply_rules(sch: Schedule, function: str, machine: _Machine, rules: Sequence[Rule[_Machine]]) -> None:
    """Each block gets the first rule that applies."""
    model, done = sch._model(function), set[str]()
    for root in reversed(list(model.blocks.values())):
        for rule in rules:
            if root.name not in done:
                done.update(rule(sch, function, model, root, machine))
