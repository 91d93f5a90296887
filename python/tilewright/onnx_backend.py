"""ONNX's backend API, as `onnx.backend.test.BackendTest` and other tools call it."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from onnx import NodeProto, defs, helper
from onnx.backend.base import BackendRep, namedtupledict

from tilewright import compiler
from tilewright.dialects.graph.declare import expect
from tilewright.dialects.weights import Array
from tilewright.errors import Error
from tilewright.frontends.contents import RunTimeOperandError
from tilewright.frontends.onnx.importer import import_model, run_time_inputs
from tilewright.frontends.onnx.loading import ModelLike, Source, load
from tilewright.runtime.executable import Executable
from tilewright.tensor_type import check_dtype

_KEPT_VARIANTS = 32


class PreparedModel(BackendRep):
    """A compiled model. One that takes shapes or axes as inputs is compiled for each value that they get."""

    def __init__(self, source: Source, threads: int | None):
        self._source: Source | None = source
        self._threads, self._names = threads, run_time_inputs(source)
        self._outputs = namedtupledict("Outputs", [value.name for value in source.proto.graph.output])
        self._frozen: list[str] = []
        self._variants: dict[tuple[Any, ...], Executable] = {}
        try:
            self._variant({})
            self._source = None
        except RunTimeOperandError as error:
            self._frozen += error.inputs

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """`inputs` is one array, a sequence of them in the model's order, or a mapping by name."""
        arrays = _by_name(inputs, self._names)
        while True:
            try:
                results = self._variant(arrays)(**arrays)
            except RunTimeOperandError as error:
                self._frozen += error.inputs
            else:
                return self._outputs(*(results if isinstance(results, tuple) else [results]))

    def _variant(self, arrays: Mapping[str, Array]) -> Executable:
        frozen = {name: arrays[name].copy() for name in self._frozen}
        key = tuple((array.dtype, array.shape, array.tobytes()) for array in frozen.values())
        if key not in self._variants:
            assert self._source is not None
            executable = compiler.compile(import_model(self._source, {}, frozen), threads=self._threads)
            if len(self._variants) == _KEPT_VARIANTS:
                del self._variants[next(iter(self._variants))]
            self._variants[key] = executable
        return self._variants[key]


def _by_name(inputs: Any, names: Sequence[str]) -> dict[str, Array]:
    wanted = f"the model takes {len(names)} inputs ({', '.join(names)})"
    if isinstance(inputs, Mapping):
        expect(set(inputs) == set(names), f"{wanted}, not {', '.join(map(str, inputs)) or 'none'}")
        inputs = [inputs[name] for name in names]
    elif not isinstance(inputs, list | tuple):
        inputs = [inputs]
    expect(len(inputs) == len(names), f"{wanted}, not {len(inputs)}")
    try:
        return {name: np.asarray(array) for name, array in zip(names, inputs, strict=True)}
    except ValueError as error:
        raise Error(f"each input must be an array: {error}") from None


def supports_device(device: str) -> bool:
    return device.partition(":")[0] == "CPU"


def is_compatible(model: ModelLike, device: str = "CPU", **kwargs: Any) -> bool:
    """Whether the model imports, as far as that can be told without the values of its inputs."""
    try:
        import_model(load(model), {}, {})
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
    arrays = _by_name(inputs, [name for name in node.input if name])
    declared = [
        helper.make_tensor_value_info(
            name, helper.np_dtype_to_tensor_dtype(np.dtype(check_dtype(array.dtype.name))), array.shape
        )
        for name, array in arrays.items()
    ]
    outputs = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
    opset = helper.make_opsetid("", opset_version or defs.onnx_opset_version())
    model = helper.make_model(helper.make_graph([node], "node", declared, outputs), opset_imports=[opset])
    return run_model(model, arrays, device, **kwargs)
