"""Schedules the kernels that nobody else has."""

from tilewright.dialects.loop.ops import has_blocks
from tilewright.dialects.module import Module, functions
from tilewright.passes.registry import register
from tilewright.schedule.defaults import apply_default_rules
from tilewright.schedule.schedule import Schedule
from tilewright.targets import Target


@register("default-schedule")
def default_schedule(module: Module, target: Target) -> None:
    """Tile, vectorize and parallelize every loop function by the default rules for the target."""
    schedule = Schedule(module)
    for name, function in functions(module).items():
        if has_blocks(function):
            apply_default_rules(schedule, name, target)
    schedule._apply_to(module)
