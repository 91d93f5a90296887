"""Runs pipelines of our passes and upstream's."""

import functools
import re
from collections.abc import Callable, Iterable, Iterator

from mlir import ir
from mlir.passmanager import ExternalPass, PassManager

from tilewright.dialects.context import mlir_context
from tilewright.dialects.diagnostics import mlir_errors
from tilewright.dialects.module import Module, drop_unused_weights, verify
from tilewright.errors import Error
from tilewright.passes.pipelines import PIPELINES
from tilewright.passes.registry import all_passes
from tilewright.targets import Target, parse_target


def run(
    module: Module,
    pipeline: str | Iterable[str],
    *,
    target: str | Target = "cpu",
    after_each: Callable[[str, Module], None] | None = None,
) -> Module:
    """Return `module` after the passes, each of which is verified. `module` itself is left as it was.

    `pipeline` is in mlir-opt's syntax, such as "simplify,func.func(canonicalize)", or is a list of such.
    `after_each` is called with each pass's name and the module as that pass left it.
    """
    if not isinstance(module, Module):
        raise Error(f"passes run on a Module, not on {type(module).__name__}")
    parts = list(pipeline) if isinstance(pipeline, Iterable) and not isinstance(pipeline, str) else [pipeline]
    if not all(isinstance(part, str) for part in parts):
        raise Error(f"a pipeline is a str or a list of them, not {pipeline!r}")
    result, machine = module.copy(), parse_target(target)
    with mlir_context():
        for step in list(_steps(parts)):
            run_in_place(result, [step], machine)
            verify(result)
            if after_each is not None:
                after_each(step, result)
    return result


def run_in_place(module: Module, steps: Iterable[str], target: Target) -> None:
    """A failure leaves the module half changed, and every handle to one of its ops is stale afterwards."""
    failures: list[BaseException] = []
    manager = PassManager("builtin.module")
    for step in steps:
        name, _, option = step.removesuffix("}").partition("{")
        if (ours := all_passes().get(name)) is not None and (option or step == name):
            call = functools.partial(ours.function, module, **ours.arguments(target, option))
            manager.add(_guarded(call, failures), name=name, argument=name)
        else:
            _add_upstream(manager, step)
    try:
        with mlir_errors():
            manager.run(module.mlir.operation)
    except Error:
        if not failures:
            raise
    if failures:
        raise failures.pop()
    drop_unused_weights(module)


def run_upstream(module: ir.Operation, *steps: str) -> None:
    """For passes that build on upstream's."""
    with mlir_errors():
        PassManager.parse(f"builtin.module({','.join(steps)})").run(module)


def _guarded(
    function: Callable[[], None], failures: list[BaseException]
) -> Callable[[ir.Operation, ExternalPass], None]:
    # An exception that unwinds through the pass manager damages the context, so carry it around.
    def call(_: ir.Operation, handle: ExternalPass) -> None:
        try:
            function()
        except BaseException as failure:
            failures.append(failure)
            handle.signal_pass_failure()

    return call


def _add_upstream(manager: PassManager, step: str) -> None:
    # As with mlir-opt's flags, a pass that only runs on functions is nested for the user.
    for text in step, f"func.func({step})":
        try:
            PassManager.parse(f"builtin.module({text})")
        except ValueError as error:
            problem = str(error)
            if "restricted to 'func.func'" not in problem:
                break
        else:
            manager.add(text)
            return
    for name in re.findall(r"[\w.-]+", step):
        if name in all_passes() or name in PIPELINES:
            raise Error(f'in "{step}": {name} runs on the whole module')
    if "does not refer to a registered pass" in problem:
        raise Error(f'there is no pass "{step}"; `tilewright-opt --list-passes` lists ours')
    raise Error(f'can\'t read the pipeline "{step}": {problem.splitlines()[0].rpartition("error: ")[2]}')


def _steps(pipelines: Iterable[str]) -> Iterator[str]:
    for pipeline in pipelines:
        steps = _split(pipeline)
        if len(steps) == 1 and (inner := re.fullmatch(r"builtin\.module\s*\((.*)\)", steps[0], re.S)):
            steps = _split(inner[1])
        for step in steps:
            yield from PIPELINES.get(step, [step])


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
