"""The space that has the default schedule as one of its points."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from tilewright.dialects.context import mlir_context
from tilewright.dialects.loop.ops import PREFETCH
from tilewright.schedule import ExprRV, Instruction, InstructionKind, Schedule, Trace
from tilewright.schedule.defaults import apply_default_rules
from tilewright.tuning.context import TuneContext
from tilewright.tuning.space.generators import SpaceGenerator

# How often a number stays as the default rules have it.
_UNCHANGED = 0.5


class WithDefaultRules:
    """Another generator's spaces, and the default rules' steps with their tile sizes sampled."""

    def __init__(self, others: SpaceGenerator):
        self._others, self.postprocs = others, getattr(others, "postprocs", ())

    def generate_design_space(self, context: TuneContext) -> list[Schedule]:
        with mlir_context():
            apply_default_rules(default := context.new_schedule(), "main", context.target)
        trace = Trace()
        for inst in default.trace.insts:
            is_prefetch = inst.kind.name == "Annotate" and inst.attrs == [PREFETCH]
            if inst.kind.name == "Split" or is_prefetch:
                target, *numbers = inst.inputs
                inst = replace(inst, inputs=[target, *(_nearby(trace, number) for number in numbers)])
            trace.append(inst, default.trace.get_decision(inst))
        spaces = self._others.generate_design_space(context)
        if not trace.decisions:
            return spaces
        trace.apply_to_schedule(sch := context.new_schedule())
        return [sch, *spaces]


def _nearby(trace: Trace, number: Any) -> Any:
    if type(number) is not int or number < 2:
        return number
    return sampled(trace, number, _neighbors(number))


def sampled(trace: Trace, number: int, near: Sequence[int]) -> Any:
    """Add a step that picks one of `near`, and has picked `number`."""
    if len(near) < 2:
        return number
    probs = [_UNCHANGED if each == number else (1 - _UNCHANGED) / (len(near) - 1) for each in near]
    step = Instruction(InstructionKind.get("SampleCategorical"), [], [list(near), probs], [ExprRV()])
    trace.append(step, near.index(number))
    return step.outputs[0]


def _neighbors(number: int) -> Sequence[int]:
    """None is 1, since a block computed inside would lose a loop that later steps name."""
    steps = [number - 2, number - 1, number + 1, number + 2] if number < 16 else [number * 3 // 4, number * 4]
    return sorted({n for n in (number // 4, number // 2, number, number * 2, *steps) if n > 1})
