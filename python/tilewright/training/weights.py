"""Finds a model's weights, and makes inputs of those that training changes."""

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

from mlir import ir

from tilewright.dialects.functions import input_names
from tilewright.dialects.graph import constants
from tilewright.dialects.graph.declare import expect
from tilewright.dialects.graph.in_place import written_inputs
from tilewright.dialects.module import Module, drop_unused_weights, main_function
from tilewright.dialects.value_types import signature_of
from tilewright.dialects.walk import producer
from tilewright.errors import Error
from tilewright.passes.graph.bind_params import bind
from tilewright.passes.graph.inline import inline
from tilewright.passes.graph.named_weights import named_weights, weights_to_inputs
from tilewright.passes.graph.set_mode import statistics
from tilewright.passes.graph.to_non_dataflow import to_non_dataflow
from tilewright.runtime.conversion import as_array
from tilewright.runtime.memory import Array, allocate
from tilewright.tensor_type import FLOATS, TensorType
from tilewright.value_types import ValueType


def take_weights(
    model: Module, given: Mapping[str, object], frozen: Sequence[str]
) -> tuple[dict[str, Array], list[str]]:
    """Copies of the weights that may change, and the names of those among them that follow a gradient."""
    expect(isinstance(given, Mapping), f"weights is a dict from names to arrays, not {type(given).__name__}")
    to_non_dataflow(model)
    inline(model)
    stored, inputs = named_weights(model), input_names(main_function(model))
    for name in given:
        expect(name in inputs or name in stored, f'the model has no input or weight "{name}"')
    running = set(map(_name_of, statistics(model)))
    written = [inputs[position] for position in written_inputs(main_function(model))]
    for name in inputs:
        advice = "pass that among the weights, or call model.eval() before importing a PyTorch model"
        expect(
            name in given or name not in (*running, *written),
            f'training updates the input "{name}": {advice}',
        )

    wanted = running | named_weights(model, buffers=False).keys()
    values: dict[str, object] = {
        name: array for name, array in stored.items() if name in wanted and array.dtype.name in FLOATS
    }
    values.update(given)
    weights_to_inputs(model, [name for name in values if name not in inputs])
    types = input_types(model)
    arrays = {name: _owned(name, value, types[name]) for name, value in values.items()}
    if fixed := _matching(list(stored | arrays), frozen) & arrays.keys():
        bind(model, {name: arrays.pop(name) for name in sorted(fixed)})  # As constants, they are packed once.
    drop_unused_weights(model)
    floats = [name for name, array in arrays.items() if array.dtype.name in FLOATS]
    return arrays, [name for name in floats if name not in running and name not in written]


def input_types(module: Module) -> dict[str, ValueType]:
    main = main_function(module)
    return dict(zip(input_names(main), signature_of(main).params, strict=True))


def _name_of(value: ir.Value) -> str | None:
    if (op := producer(value)) is not None:
        return constants.name_of(op) if op.name in constants.NAMES else None
    function = value.owner.owner.operation
    return input_names(function)[value.arg_number] if function.name == "func.func" else None


def _matching(names: Sequence[str], patterns: Sequence[str]) -> set[str]:
    is_list = isinstance(patterns, list | tuple | set) and all(isinstance(each, str) for each in patterns)
    expect(is_list, f'frozen is a list of patterns, such as ["encoder.*"], not {patterns!r}')
    found = {pattern: [name for name in names if fnmatchcase(name, pattern)] for pattern in patterns}
    for pattern, matches in found.items():
        expect(
            bool(matches), f'no weight matches "{pattern}"; they have names such as {", ".join(names[:3])}'
        )
    return {name for matches in found.values() for name in matches}


def zeros(tensor: ValueType) -> Array:
    assert isinstance(tensor, TensorType)
    (array := allocate(tensor.static_shape, tensor.dtype)).fill(0)
    return array


def _owned(name: str, value: object, wanted: ValueType) -> Array:
    """An aligned copy."""
    if not isinstance(wanted, TensorType) or not wanted.is_static:
        raise Error(f'a weight must be a tensor of fixed shape, and "{name}" is {wanted}')
    source, array = as_array(f'weight "{name}"', value, wanted), allocate(wanted.static_shape, wanted.dtype)
    expect(source.shape == array.shape, f'weight "{name}" must be {wanted}, not of the shape {source.shape}')
    array[...] = source
    return array
