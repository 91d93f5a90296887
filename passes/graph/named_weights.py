"""The weights that an importer has named, so that a gradient can be asked for them."""

from collections.abc import Sequence

from mlir import ir

from tilewright.dialects.context import mlir_context
from tilewright.dialects.diagnostics import error_at
from tilewright.dialects.functions import input_names, set_names, set_signature
from tilewright.dialects.graph import constants
from tilewright.dialects.graph.declare import expect
from tilewright.dialects.graph.elementwise import stop_gradient
from tilewright.dialects.module import Module, main_function
from tilewright.dialects.walk import body, nested, replace, terminator
from tilewright.dialects.weights import Array
from tilewright.passes.registry import register


def named_constants(root: ir.Operation) -> dict[str, list[ir.Operation]]:
    """A weight that is read in several places may have an op in each."""
    found: dict[str, list[ir.Operation]] = {}
    for op in nested(root, *constants.NAMES):
        if (name := constants.name_of(op)) is not None:
            found.setdefault(name, []).append(op)
    return found


def named_weights(module: Module, buffers: bool = True) -> dict[str, Array]:
    """`buffers` are those that the model's framework doesn't train."""
    with mlir_context():
        return {
            name: constants.contents(op, module.weights)
            for name, (op, *_) in named_constants(module.mlir.operation).items()
            if buffers or constants.BUFFER not in op.attributes
        }


def _contents(op: ir.Operation) -> tuple[ir.Type, ir.Attribute]:
    return op.result.type, op.attributes["key" if op.name == "graph.weight" else "value"]


def weights_to_inputs(module: Module, names: Sequence[str]) -> None:
    """They follow the inputs that main has, in this order."""
    main = main_function(module)
    inputs, found, everywhere = (
        input_names(main),
        named_constants(main),
        named_constants(module.mlir.operation),
    )
    for name in names:
        expect(name in everywhere, f'no op of the module reads a weight "{name}"')
        expect(name not in inputs, f'"{name}" names both a weight and an input')
        first, reads = everywhere[name][0], found.get(name, [])
        if len(reads) < len(everywhere[name]):
            raise error_at(
                first.location, f'the weight "{name}" is used outside main: pass it as an argument'
            )
        if any(_contents(op) != _contents(first) for op in reads):
            raise error_at(first.location, f'different weights are named "{name}"')
        argument = body(main).add_argument(first.result.type, first.location)
        for op in reads:
            replace(op, argument)
        inputs.append(name)
    set_signature(main, [value.type for value in terminator(body(main)).operands])
    set_names(main, inputs, [])


@register("drop-gradient-marks")
def drop_gradient_marks(module: Module) -> None:
    """Remove stop_gradient and the names of weights, which would only hinder other passes."""
    for op in nested(module.mlir.operation, f"graph.{stop_gradient.name}", *constants.NAMES):
        if op.name in constants.NAMES:
            constants.forget_name(op)
        else:
            replace(op, op.operands[0])
