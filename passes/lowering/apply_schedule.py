"""Schedules a module by a script in a file."""

from pathlib import Path

from tilewright.dialects.diagnostics import LocatedError
from tilewright.dialects.loop.bounds import check_bounds
from tilewright.dialects.loop.ops import has_blocks
from tilewright.dialects.module import Module, functions, parse
from tilewright.errors import Error
from tilewright.passes.kernel.loop_to_linalg import lower_function
from tilewright.passes.registry import register
from tilewright.schedule import Schedule, Trace
from tilewright.schedule.intrinsics import registered
from tilewright.schedule.script import run_script
from tilewright.schedule.transform_form import read_intrinsics, read_transform_form


@register("apply-schedule")
def apply_schedule(module: Module, option: str) -> None:
    """Replay the script that Trace.as_transform wrote, as in --apply-schedule=script.mlir.

    Any other transform script runs as it is, on the loop functions in linalg, and nothing checks its steps.
    """
    if not option:
        raise Error("apply-schedule needs a script, as in --apply-schedule=script.mlir")
    try:
        script = parse(Path(option).read_text(encoding="utf-8"), option).mlir
    except (OSError, UnicodeDecodeError) as error:
        raise Error(
            f"can't read the script {option}: {getattr(error, 'strerror', 'it is not text')}"
        ) from None
    try:
        if (steps := read_transform_form(script)) is not None:
            with registered(read_intrinsics(script)):
                Trace.apply_json_to_schedule(steps, schedule := Schedule(module))
            schedule._apply_to(module)
            return
        kernels = {name: function for name, function in functions(module).items() if has_blocks(function)}
        for kernel in kernels.values():
            check_bounds(kernel)
            lower_function(kernel)
        run_script(module, script, kernels)
    except LocatedError:
        raise
    except Error as error:
        raise type(error)(f"{option}: {error}") from None
