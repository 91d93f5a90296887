"""The host code where it differs because tensors are on a GPU. See `runtime/gpu/abi.py`."""

import math
from collections.abc import Sequence

from mlir import ir
from mlir.dialects import arith

from tilewright import symbolic as sym
from tilewright.dialects import pointers
from tilewright.dialects.attributes import DIMS
from tilewright.dialects.diagnostics import describe
from tilewright.dialects.functions import callee_name
from tilewright.dialects.graph import checks
from tilewright.dialects.types import type_of
from tilewright.dialects.value_types import value_type
from tilewright.dialects.walk import users
from tilewright.passes.lowering.host.frame import Frame, word
from tilewright.passes.lowering.host.function import TRACED, FunctionWriter, Shared
from tilewright.passes.lowering.host.values import Held, Values
from tilewright.passes.lowering.host.writes import check_write
from tilewright.runtime.abi import FAILURE, IN_PYTHON
from tilewright.runtime.call import BAD_INDEX
from tilewright.runtime.gpu import abi
from tilewright.symbolic import Dim
from tilewright.targets.gpu import VECTOR_BYTES
from tilewright.tensor_type import TensorType, itemsize
from tilewright.value_types import sizes_of


def _expect_python(frame: Frame) -> None:
    """The call has failed until the Python code that comes next says otherwise."""
    pointers.store(word(IN_PYTHON), frame.state, FAILURE)


def _call_service(frame: Frame, name: str, result: ir.Type | None, *arguments: ir.Value) -> ir.Value:
    frame.leave_if_failed()
    _expect_python(frame)
    answer = pointers.call_external(name, result, frame.state, *arguments)
    frame.leave_if_failed()
    return answer


class _DeviceValues(Values):
    def allocate(self, value: ir.Value, tensor: TensorType) -> None:
        if not tensor.is_static:
            self._check_size(tensor)
        owner, size = self.new([], room=word(8)), self._frame.size(tensor.nbytes)
        address = _call_service(self._frame, abi.ALLOCATE, pointers.pointer(), owner, size)
        self.held[value] = Held(address, owner)


class GpuFunctionWriter(FunctionWriter):
    def __init__(
        self, frame: Frame, shared: Shared, steps: Sequence[ir.Operation], placed: dict[ir.Value, ir.Value]
    ):
        super().__init__(frame, shared, steps, placed)
        self.values = _DeviceValues(frame)
        fallible = [
            op
            for op in steps
            if op.name == "graph.check_indices"
            or (op.name == "graph.launch" and callee_name(op) in shared.fallible_kernels)
        ]
        self._reported_after = fallible[-1:]
        # The booleans that the host has worked out itself.
        self._flags: dict[ir.Value, ir.Value] = {}

    def write(self, op: ir.Operation) -> None:
        super().write(op)
        if op in self._reported_after and self._frame.is_entry:
            with op.location:
                report = self._frame.read_state(abi.REPORT, pointers.pointer())
                pointers.call_external(abi.REPORT_KERNEL, None, report, self._frame.state)
                _call_service(self._frame, abi.REPORTED, None)

    def _launch_support(self, name: str, buffers: Sequence[ir.Value], sizes: Sequence[Dim]) -> None:
        pointers.call_external(name, None, *buffers, *map(self._frame.size, sizes), self._frame.state)

    def _readable(self, value: ir.Value) -> ir.Value:
        size, address = self._frame.size(type_of(value).nbytes), self.values.address(value)
        return _call_service(self._frame, abi.READ, pointers.pointer(), address, size)

    def _is(self, op: ir.Operation) -> None:
        self._flags[op.result] = self._has_tag(op)
        if any(user.name != "graph.branch" for user in users(op.result)):
            self.values.allocate(op.result, type_of(op.result))
            byte = arith.extui(pointers.word(), self._flags[op.result])
            _call_service(self._frame, abi.SET, None, self.values.address(op.result), byte)

    def _holds(self, flag: ir.Value) -> ir.Value:
        return self._flags[flag] if flag in self._flags else super()._holds(flag)

    def _extern_arguments(self, data: ir.Value, dimensions: ir.Value) -> list[ir.Value]:
        _expect_python(self._frame)
        return [data, dimensions, self._frame.state]

    def _mark(self, op: ir.Operation) -> None:
        if TRACED in op.attributes:
            numbers = map(self._frame.size, DIMS.decode(op.attributes[TRACED]))
            pointers.call_external(abi.MARK, None, self._frame.state, *numbers)

    def _check_indices(self, op: ir.Operation) -> None:
        indices, extents = type_of(op.operands[0]), checks.extents_of(op)
        self._shared.failures.append((describe(op.location), BAD_INDEX))
        rows, failure = sym.floordiv(indices.size, len(extents)), len(self._shared.failures)
        for column, extent in enumerate(extents):
            self._launch_support(
                f"{abi.CHECK_KERNEL}_{itemsize(indices.dtype)}",
                [self.values.address(op.operands[0])],
                [rows, len(extents), column, extent, failure],
            )

    def _write(self, op: ir.Operation) -> None:
        if (partial := check_write(self._frame, op)) is not None:
            self._copy(op, partial)
        self.values.share(op.result, op.operands[0], is_exact=False)

    def _copy(self, op: ir.Operation, partial: Sequence[int]) -> None:
        """In the widest pieces that every run of contiguous values starts and ends on."""
        buffer, values = type_of(op.operands[0]), type_of(op.operands[1])
        starts, last = sizes_of(value_type(op.operands[2])), max(partial, default=0)
        steps = [
            sym.product(buffer.shape[axis + 1 :]) * itemsize(buffer.dtype) for axis in range(buffer.rank)
        ]
        start = sum((starts[axis] * steps[axis] for axis in partial), 0)
        run = sym.product(values.shape[last:]) * itemsize(buffer.dtype)
        outer = [axis for axis in range(last) if values.shape[axis] != 1]
        lengths = [start, run, *(steps[axis] for axis in outer)]
        width = math.gcd(VECTOR_BYTES, *(factor for length in lengths for _, factor in sym.terms(length)))
        sizes = [buffer.nbytes, *(sym.floordiv(length, width) for length in (values.nbytes, start, run))]
        for axis in reversed(outer):
            sizes += [values.shape[axis], sym.floordiv(steps[axis], width)]
        target, source = map(self.values.address, list(op.operands)[:2])
        self._launch_support(f"{abi.WRITE_KERNEL}_{width}_{len(outer)}", [source, target], sizes)
