"""Runs pipelines of our passes and upstream's."""

from __future__ import annotations

import atexit
import functools
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from typing import TypeAlias

from mlir import ir
from mlir.passmanager import PassManager

from tilewright.dialects.context import mlir_context
from tilewright.dialects.diagnostics import mlir_errors
from tilewright.dialects.graph.infer import infer_types
from tilewright.dialects.module import Module, drop_unused_weights, verify
from tilewright.errors import Error
from tilewright.passes.context import current_context
from tilewright.passes.pipelines import OPT_LEVELS, PIPELINES
from tilewright.passes.profiler import timed
from tilewright.passes.registry import all_passes
from tilewright.targets import Target, parse_target

Pipeline: TypeAlias = "str | Sequential | Iterable[str | Sequential]"


class Sequential:
    """Passes in order, as one pass: call it on a module, or put it in another pipeline.

    With a `name` it has a row of its own in the profile.
    """

    def __init__(self, passes: Pipeline, name: str | None = None):
        is_list = isinstance(passes, Iterable) and not isinstance(passes, str)
        parts = list(passes) if is_list and isinstance(passes, Iterable) else [passes]
        self.name = name
        self._steps: list[str | Sequential] = []
        for part in parts:
            if not isinstance(part, str | Sequential):
                hint = "; @module_pass makes a function a pass" if callable(part) else ""
                raise Error(f"a pipeline is a str or a list of them, not {passes!r}{hint}")
            self._steps += _read(part) if isinstance(part, str) else [part]

    def __call__(self, module: Module, *, target: str | Target = "cpu") -> Module:
        return run(module, self, target=target)

    def _apply(self, run_step: Callable[[str], None]) -> None:
        with timed(self.name) if self.name else nullcontext():
            for step in self._steps:
                if isinstance(step, str):
                    run_step(step)
                else:
                    step._apply(run_step)


def run(
    module: Module,
    pipeline: Pipeline,
    *,
    target: str | Target = "cpu",
    after_each: Callable[[str, Module], None] | None = None,
) -> Module:
    """Return `module` after the passes, each of which is verified. `module` itself is left as it was.

    `pipeline` is in mlir-opt's syntax, such as "simplify,func.func(canonicalize)", or is a `Sequential`, or
    a list of those. `after_each` is called with each pass's name and the module as that pass left it.
    """
    if not isinstance(module, Module):
        raise Error(f"passes run on a Module, not on {type(module).__name__}")
    steps, result, machine = Sequential(pipeline), module.copy(), parse_target(target)
    is_typed = False

    def run_step(step: str) -> None:
        nonlocal is_typed
        if not is_typed and step != "infer-type":
            infer_types(result.mlir.operation)
        is_typed = True
        if _run_step(result, step, machine):
            with timed("(verifying)"):
                drop_unused_weights(result)
                verify(result)
            if after_each is not None:
                after_each(step, result)

    with mlir_context():
        steps._apply(run_step)
    return result


def run_in_place(module: Module, steps: Iterable[str], target: Target) -> None:
    """A failure leaves the module half changed, and every handle to one of its ops is stale afterwards."""
    for step in steps:
        _run_step(module, step, target)
    drop_unused_weights(module)


def _run_step(module: Module, step: str, target: Target) -> bool:
    """Return whether the context let it run."""
    name, _, option = step.removesuffix("}").partition("{")
    ours, context = all_passes().get(name) if option or step == name else None, current_context()
    if ours is not None and (
        name in context.disabled or OPT_LEVELS.get(name, ours.opt_level) > context.opt_level
    ):
        return False
    for instrument in context.instruments:
        instrument.before_pass(name if ours else step, module.copy())
    with timed(name if ours else step), mlir_errors():
        if ours is None:
            _upstream(step).run(module.mlir.operation)
        else:
            ours.function(module, **ours.arguments(target, option))
            module.mlir.operation.verify()
    for instrument in context.instruments:
        instrument.after_pass(name if ours else step, module.copy())
    return True


def run_upstream(module: ir.Operation, *steps: str) -> None:
    """For passes that build on upstream's."""
    with mlir_errors():
        _parsed(",".join(steps)).run(module)


@functools.lru_cache(maxsize=64)
def _parsed(pipeline: str) -> PassManager:
    """Kept, because gathering its patterns takes longer than running them on a kernel."""
    return PassManager.parse(f"builtin.module({pipeline})")


atexit.register(_parsed.cache_clear)  # Before the context goes.


def _upstream(step: str) -> PassManager:
    # As with mlir-opt's flags, a pass that only runs on functions is nested for the user.
    for text in step, f"func.func({step})":
        try:
            return _parsed(text)
        except ValueError as error:
            problem = str(error)
            if "restricted to 'func.func'" not in problem:
                break
    for name in re.findall(r"[\w.-]+", step):
        if name in all_passes() or name in PIPELINES:
            raise Error(f'in "{step}": {name} runs on the whole module')
    if "does not refer to a registered pass" in problem:
        raise Error(f'there is no pass "{step}"; `tilewright-opt --list-passes` lists ours')
    raise Error(f'can\'t read the pipeline "{step}": {problem.splitlines()[0].rpartition("error: ")[2]}')


def _read(pipeline: str) -> Iterator[str | Sequential]:
    steps = _split(pipeline)
    if len(steps) == 1 and (inner := re.fullmatch(r"builtin\.module\s*\((.*)\)", steps[0], re.S)):
        steps = _split(inner[1])
    return (Sequential(PIPELINES[step], step) if step in PIPELINES else step for step in steps)


def _split(pipeline: str) -> list[str]:
    """Cut at the commas that no bracket encloses."""
    parts, depth = [""], 0
    for character in pipeline:
        depth += (character in "({") - (character in ")}")
        if character == "," and depth == 0:
            parts.append("")
        else:
            parts[-1] += character
    return [part.strip() for part in parts if part.strip()]
