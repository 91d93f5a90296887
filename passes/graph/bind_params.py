"""Turns inputs into constants, which can then be folded and packed."""

import json
import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from mlir import ir

from tilewright import symbolic as sym
from tilewright.dialects.functions import input_names, is_graph_function, set_names, set_signature
from tilewright.dialects.graph import constants, structure
from tilewright.dialects.graph.declare import expect
from tilewright.dialects.module import Module, main_function
from tilewright.dialects.value_types import to_mlir, value_type
from tilewright.dialects.walk import body, nested, terminator
from tilewright.dialects.weights import Array
from tilewright.errors import Error
from tilewright.passes.graph.inline import inline_func_calls
from tilewright.passes.graph.specialize import LOWERED, conform, requirements, specialize, substituted
from tilewright.passes.registry import register
from tilewright.runtime.array_files import read_array
from tilewright.runtime.conversion import as_array
from tilewright.tensor_type import TensorType
from tilewright.value_types import may_be, unify


@register("bind-params")
def bind_params(module: Module, option: str = "") -> None:
    """Make inputs of main constants, as in --bind-params='w=weights.npy bias=[1, 2]'."""
    before, *parts = re.split(r"(?:^|\s)([^\s=]+)=", option)
    if before.strip() or not parts:
        raise Error("bind-params takes name=value for each input: a number, a list or a .npy file")
    bind(
        module, {name: _read(name, text.strip()) for name, text in zip(parts[::2], parts[1::2], strict=True)}
    )


def _read(name: str, text: str) -> object:
    try:
        return read_array(Path(text), name) if text.endswith((".npy", ".npz")) else json.loads(text)
    except (Error, RecursionError, ValueError) as error:
        raise Error(f"bind-params: can't read {text!r} as a number, a list or a .npy file: {error}") from None


def bind(module: Module, values: Mapping[str, object]) -> None:
    """The symbols that the arrays give a size to get that size throughout main."""
    inline_func_calls(module)
    main = main_function(module)
    expect(is_graph_function(main), "only the inputs of a graph function can be bound")
    called = (name for op in nested(module.mlir.operation) for name in structure.referenced_functions(op))
    expect("main" not in called, "main is called from the module, so its inputs can't be bound")
    block, names = body(main), input_names(main)
    params = dict(zip(names, block.arguments, strict=True))
    arrays = {name: _as_input(name, value, params) for name, value in values.items()}
    types = {name: TensorType(array.shape, array.dtype.name) for name, array in arrays.items()}
    sizes = unify([value_type(params[name]) for name in types], types.values())
    for name, found in types.items():
        wanted = substituted(value_type(params[name]), sizes)
        expect(may_be(found, wanted), f'input "{name}" must be {wanted}, not {found}')
    if sizes:
        _fix_sizes(main, sizes)
    with ir.InsertionPoint.at_block_begin(block), main.location:
        for name, array in arrays.items():
            constant = constants.constant(array, module.weights)
            params[name].replace_all_uses_with(conform(constant, value_type(params[name])))
    remove_inputs(main, [position for position, name in enumerate(names) if name in arrays])


def _as_input(name: str, value: object, params: Mapping[str, ir.Value]) -> Array:
    expect(name in params, f'there is no input "{name}"; the inputs are {", ".join(params) or "none"}')
    if not isinstance(wanted := value_type(params[name]), TensorType):
        raise Error(f'input "{name}" is a {wanted}, and only a tensor can be bound')
    # A copy, since the module keeps it.
    array = np.array(as_array(f'input "{name}"', value, wanted))
    expect(array.ndim == wanted.rank, f'input "{name}" must be {wanted}, not of the shape {array.shape}')
    return array


def _fix_sizes(main: ir.Operation, sizes: Mapping[sym.Expr, sym.Dim]) -> None:
    expect(not nested(main, *LOWERED), "main calls kernels that share its sizes: bind before lowering it")
    steps = nested(main)[1:]
    needs = list(map(requirements, steps))
    for argument in body(main).arguments:
        argument.set_type(to_mlir(substituted(value_type(argument), sizes)))
    specialize(steps, needs, sizes)


def remove_inputs(main: ir.Operation, positions: list[int]) -> None:
    names = [name for position, name in enumerate(input_names(main)) if position not in positions]
    for position in reversed(positions):
        body(main).erase_argument(position)
    if "arg_attrs" in main.attributes:
        del main.attributes["arg_attrs"]
    set_names(main, names, [])
    set_signature(main, [value.type for value in terminator(body(main)).operands])
