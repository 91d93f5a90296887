"""ONNX's backend API, as `onnx.backend.test.BackendTest` and other tools call it."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from onnx import NodeProto, TypeProto, defs, helper
from onnx.backend.base import BackendRep, namedtupledict

from tilewright import compiler
from tilewright.dialects.graph.declare import expect
from tilewright.dialects.weights import Array
from tilewright.errors import Error
from tilewright.frontends.contents import RunTimeOperandError
from tilewright.frontends.onnx.importer import Options, check_ops, import_model, run_time_inputs
from tilewright.frontends.onnx.inputs import declared_rank
from tilewright.frontends.onnx.loading import ModelLike, Source, load
from tilewright.runtime.executable import Executable
from tilewright.tensor_type import check_dtype

__all__ = ["PreparedModel", "is_compatible", "prepare", "run_model", "run_node", "supports_device"]

_KEPT_VARIANTS = 32


class PreparedModel(BackendRep):
    """A compiled model. Where its ranks depend on its inputs, it is compiled for those that it meets.

    That is so for sequences, inputs with no declared shape, and operands that can't be left to run time.
    """

    def __init__(self, source: Source, threads: int | None):
        self._source: Source | None = source
        self._threads, self._types = threads, _input_types(source)
        self._outputs = namedtupledict("Outputs", [value.name for value in source.proto.graph.output])
        self._frozen: list[str] = []
        self._open = _open_inputs(self._types)
        self._variants: dict[tuple[Any, ...], Executable] = {}
        if self._open:
            check_ops(source, Options())
            return
        try:
            self._variant({})
            self._source = None
        except RunTimeOperandError as error:
            self._frozen += error.inputs

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """`inputs` is one array, a sequence of values in the model's order, or a mapping by name."""
        given = _by_name(inputs, list(self._types))
        values = {name: _as_input(value, self._types[name]) for name, value in given.items()}
        while True:
            try:
                results = self._variant(values)(**values)
            except RunTimeOperandError as error:
                if not all(
                    isinstance(values[name], np.ndarray) and name not in self._frozen for name in error.inputs
                ):
                    raise
                self._frozen += error.inputs
            else:
                return self._outputs(*(results if isinstance(results, tuple) else [results]))

    def _variant(self, values: Mapping[str, Any]) -> Executable:
        frozen: dict[str, Array | None] = {name: values[name].copy() for name in self._frozen}
        key = tuple((values[name].dtype, values[name].shape, values[name].tobytes()) for name in self._frozen)
        shapes = {}
        for name in self._open:
            items = (
                values[name]
                if isinstance(values[name], list)
                else [values[name]] * (values[name] is not None)
            )
            rank = items[0].ndim if items else declared_rank(self._types[name]) or 0
            if rank != declared_rank(self._types[name]):
                shapes[name] = (None,) * rank
            if not items and self._types[name].HasField("sequence_type"):
                frozen[name] = None
        whole_key = (key, tuple(shapes.items()), tuple(frozen))
        if whole_key not in self._variants:
            assert self._source is not None
            module = import_model(self._source, Options(shapes=shapes, frozen=frozen))
            if len(self._variants) == _KEPT_VARIANTS:
                del self._variants[next(iter(self._variants))]
            self._variants[whole_key] = compiler.compile(module, threads=self._threads)
        return self._variants[whole_key]


def _input_types(source: Source) -> dict[str, TypeProto]:
    names = run_time_inputs(source)
    return {value.name: value.type for value in source.proto.graph.input if value.name in names}


def _open_inputs(types: Mapping[str, TypeProto]) -> list[str]:
    return [
        name
        for name, kind in types.items()
        if declared_rank(kind) is None or not kind.HasField("tensor_type")
    ]


def _by_name(inputs: Any, names: Sequence[str]) -> dict[str, Any]:
    wanted = f"the model takes {len(names)} inputs ({', '.join(names)})"
    if isinstance(inputs, Mapping):
        expect(set(inputs) == set(names), f"{wanted}, not {', '.join(map(str, inputs)) or 'none'}")
        inputs = [inputs[name] for name in names]
    elif not isinstance(inputs, list | tuple):
        inputs = [inputs]
    expect(len(inputs) == len(names), f"{wanted}, not {len(inputs)}")
    return dict(zip(names, inputs, strict=True))


def _as_input(value: Any, kind: TypeProto) -> Any:
    if kind.HasField("optional_type"):
        return None if value is None else _as_input(value, kind.optional_type.elem_type)
    if kind.HasField("sequence_type"):
        expect(
            isinstance(value, list | tuple),
            f"a sequence must be a list of arrays, not {type(value).__name__}",
        )
        return [_as_input(item, kind.sequence_type.elem_type) for item in value]
    try:
        return np.asarray(value)
    except ValueError as error:
        raise Error(f"each input must be an array: {error}") from None


def supports_device(device: str) -> bool:
    return device.partition(":")[0] == "CPU"


def is_compatible(model: ModelLike, device: str = "CPU", **kwargs: Any) -> bool:
    """Whether the model imports, as far as that can be told without the values of its inputs."""
    try:
        source = load(model)
        (check_ops if _open_inputs(_input_types(source)) else import_model)(source, Options())
    except Error as error:
        return isinstance(error, RunTimeOperandError) and supports_device(device)
    return supports_device(device)


def prepare(
    model: ModelLike, device: str = "CPU", *, threads: int | None = None, **kwargs: Any
) -> PreparedModel:
    expect(supports_device(device), f'the device "{device}" is not supported: use "CPU"')
    return PreparedModel(load(model), threads)


def run_model(model: ModelLike, inputs: Any, device: str = "CPU", **kwargs: Any) -> tuple[Any, ...]:
    return prepare(model, device, **kwargs).run(inputs)


def run_node(
    node: NodeProto,
    inputs: Any,
    device: str = "CPU",
    outputs_info: Any = None,
    *,
    opset_version: int | None = None,
    **kwargs: Any,
) -> tuple[Any, ...]:
    """Run one node, at the newest opset unless `opset_version` names another."""
    given = _by_name(inputs, [name for name in node.input if name])
    arrays = {name: _as_input(value, TypeProto()) for name, value in given.items()}
    declared = [
        helper.make_tensor_value_info(
            name, helper.np_dtype_to_tensor_dtype(np.dtype(check_dtype(array.dtype.name))), array.shape
        )
        for name, array in arrays.items()
    ]
    outputs = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
    opset = helper.make_opsetid("", opset_version or defs.onnx_opset_version())
    opsets = [opset, helper.make_opsetid(node.domain, 1)][: 1 + bool(node.domain)]
    model = helper.make_model(helper.make_graph([node], "node", declared, outputs), opset_imports=opsets)
    return run_model(model, arrays, device, **kwargs)
