"""Reverse-mode differentiation of main. The parts are in `reverse/`, and each op's rule is beside the op."""

import difflib
from collections.abc import Sequence

from mlir import ir

from tilewright.dialects.diagnostics import error_at, errors_at
from tilewright.dialects.functions import (
    callee_name,
    end_function,
    fresh_name,
    input_names,
    is_graph_function,
    make_private,
    result_names,
    set_names,
)
from tilewright.dialects.graph import control, structure
from tilewright.dialects.graph.adjoints import number
from tilewright.dialects.graph.declare import OPS, expect
from tilewright.dialects.module import Module, functions, main_function
from tilewright.dialects.value_types import value_type
from tilewright.dialects.walk import body, nested, operations, replace, terminator
from tilewright.errors import Error
from tilewright.passes.graph.bind_params import remove_inputs
from tilewright.passes.graph.cse import eliminate_common_subexpressions
from tilewright.passes.graph.dce import eliminate_dead_code
from tilewright.passes.graph.inline import inline
from tilewright.passes.graph.insert_checks import insert_checks
from tilewright.passes.graph.lambda_lift import lift_regions
from tilewright.passes.graph.named_weights import named_constants, weights_to_inputs
from tilewright.passes.graph.recognize import recognize
from tilewright.passes.graph.reverse.activity import Activity
from tilewright.passes.graph.reverse.closures import remove_closures
from tilewright.passes.graph.reverse.custom import CUSTOM_RULES
from tilewright.passes.graph.reverse.leaves import assembled, leaf_types, leaves
from tilewright.passes.graph.reverse.loops import rename_local_sizes
from tilewright.passes.graph.reverse.rules import expand
from tilewright.passes.graph.reverse.sweep import Sweep
from tilewright.passes.graph.set_mode import set_mode
from tilewright.passes.graph.simplify import simplify
from tilewright.passes.registry import register
from tilewright.tensor_type import FLOATS, TensorType
from tilewright.value_types import ValueType

_LISTED_NAMES = 8


@register("gradient")
def gradient(module: Module, option: str = "") -> None:
    """Make main return gradients too, as in --gradient='wrt=w,b of=loss'. By default, of all float inputs."""
    settings = dict(word.partition("=")[::2] for word in option.split())
    expect(
        settings.keys() <= {"wrt", "of"} and all(settings.values()),
        f'gradient takes "wrt=name,name" and "of=result", not "{option}"',
    )
    differentiate(module, settings["wrt"].split(",") if "wrt" in settings else None, settings.get("of"))


def differentiate(module: Module, wrt: Sequence[str] | None, of: str | int | None = None) -> None:
    """main then returns the gradient of its result `of` for each input or weight, after its own results."""
    main = main_function(module)
    with errors_at(main.location):
        expect(is_graph_function(main), "only a function of graph ops can be differentiated")
        chosen, names = _chosen_result(main, of), _chosen_sources(module, wrt)
    count, weights = len(body(main).arguments), [name for name in names if name not in input_names(main)]
    # While they are inputs no pass can take them for constants, or merge two that are equal.
    stash, originals = Module(), named_constants(module.mlir.operation)
    kept = [originals[name][0].clone(ir.InsertionPoint(stash.mlir.body)) for name in weights]
    _prepare(module, weights)
    _append_gradients(module, chosen, names)
    for op, argument in zip(kept, list(body(main).arguments)[count:], strict=True):
        argument.replace_all_uses_with(op.clone(ir.InsertionPoint.at_block_begin(body(main))).result)
    remove_inputs(main, list(range(count, count + len(weights))))
    eliminate_dead_code(module)


def _chosen_result(main: ir.Operation, of: str | int | None) -> int:
    names, results = result_names(main), terminator(body(main)).operands
    listing = ", ".join(names) or "none"
    if of is None:
        expect(
            len(names) == 1,
            f"main has {len(names)} results ({listing}): say with `of` which to differentiate",
        )
        of = 0
    expect(
        of in names or (type(of) is int and 0 <= of < len(names)),
        f"there is no result {of!r}, only {listing}",
    )
    position = names.index(of) if isinstance(of, str) else of
    found = value_type(value := results[position])
    if not (isinstance(found, TensorType) and found.size == 1 and found.dtype in FLOATS):
        problem = f'the result "{names[position]}" is a {found}, and only a float scalar has a gradient'
        raise error_at(_place(value, main), f"{problem}: reduce it, as with graph.sum")
    return position


def _place(value: ir.Value, main: ir.Operation) -> ir.Location:
    return main.location if isinstance(value.owner, ir.Block) else value.location


def _is_float(value: ValueType) -> bool:
    return all(isinstance(leaf, TensorType) and leaf.dtype in FLOATS for leaf in leaf_types(value))


def _chosen_sources(module: Module, wrt: Sequence[str] | None) -> list[str]:
    main = main_function(module)
    inputs = dict(zip(input_names(main), body(main).arguments, strict=True))
    if wrt is None:
        wrt = [name for name, value in inputs.items() if _is_float(value_type(value))]
    expect(len(wrt) > 0, "there is nothing to differentiate by: name float inputs or weights in wrt")
    known = {name: op.result for name, (op, *_) in named_constants(module.mlir.operation).items()} | inputs
    for name in wrt:
        if name not in known:
            near = (
                list(known)
                if len(known) <= _LISTED_NAMES
                else difflib.get_close_matches(name, known, cutoff=0)
            )
            which = "they are" if len(near) == len(known) else "the nearest are"
            raise Error(
                f'wrt names "{name}", which is no input or weight; {which} {", ".join(near) or "none"}'
            )
        if not _is_float(found := value_type(known[name])):
            problem = f'wrt names "{name}", which is a {found}: only floats and tuples of them have gradients'
            raise error_at(_place(known[name], main), problem)
        expect(wrt.count(name) == 1, f'wrt names "{name}" twice')
    return list(wrt)


def _prepare(module: Module, weights: Sequence[str]) -> None:
    """What is left to differentiate is ops that compute, tuples, data, `if`, `while` and recursive calls."""
    for name, function in functions(module).items():
        if name != "main":
            make_private(function)
    if weights:
        called = (callee_name(op) for op in nested(module.mlir.operation, "graph.call"))
        expect("main" not in called, "main calls itself, so only its inputs can be differentiated by")
        inline(module)
        weights_to_inputs(module, weights)
    set_mode(module)
    lift_regions(module, ["graph.lambda"])
    for op in nested(module.mlir.operation, "graph.branch"):
        with ir.InsertionPoint(op), op.location:
            replace(op, _as_if(op))
    remove_closures(module)
    inline(module)
    # A layer that is spelled out has a faster gradient as one op. But a user's rule has to see its op.
    if not any(rule.subject in OPS for rule in CUSTOM_RULES):
        for step in insert_checks, simplify, eliminate_common_subexpressions, recognize:
            step(module)
    for position in range(len(nested(module.mlir.operation, "graph.while"))):
        rename_local_sizes(nested(module.mlir.operation, "graph.while")[position])


def _as_if(op: ir.Operation) -> ir.Value:
    (test, arguments), result = op.operands, value_type(op.result)

    def call(side: str) -> ir.Value:
        return structure.build("call", result, arguments, callee=op.attributes[side].value)

    return control.branch(test, result, lambda: call("then"), lambda: call("otherwise"))


def _append_gradients(module: Module, chosen: int, names: Sequence[str]) -> None:
    main = main_function(module)
    inputs = dict(zip(input_names(main), body(main).arguments, strict=True))
    end, sources = terminator(body(main)), [inputs[name] for name in names]
    activity = Activity(functions(module), leaves(*sources), (end.operands[chosen], 0))
    if expand(module, activity, functions(module)):
        activity = Activity(functions(module), leaves(*sources), (end.operands[chosen], 0))
    steps, value = operations(body(main))[:-1], end.operands[chosen]
    with ir.InsertionPoint(end), _place(value, main):
        scalar = value_type(value)
        assert isinstance(scalar, TensorType)
        seed = number(1, scalar.dtype).reshape(scalar.shape).value
        parts = iter(Sweep(module, activity).gradients((value, 0), seed, leaves(*sources), steps))
        results = [*end.operands, *(assembled(value_type(source), parts) for source in sources)]
    labels = result_names(main)
    for name in names:
        labels.append(fresh_name(f"{name}_gradient", labels))
    with end.location:
        end.erase()
        end_function(main, results)
    set_names(main, [], labels)
