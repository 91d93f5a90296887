"""PyTorch's element types and tensors, as ours."""

from collections.abc import Sequence

import numpy as np
import torch

from tilewright.dialects.graph.declare import expect
from tilewright.dialects.weights import Array
from tilewright.runtime.dlpack import from_dlpack
from tilewright.tensor_type import check_dtype


def dtype_of(dtype: torch.dtype) -> str:
    return check_dtype(str(dtype).removeprefix("torch."))


def expect_plain(tensor: torch.Tensor) -> None:
    layout = "nested" if tensor.is_nested else str(tensor.layout).removeprefix("torch.")
    expect(layout == "strided", f"{layout} tensors are not supported: make them dense")
    problem = f'a tensor is on the device "{tensor.device}": move it to the CPU or a GPU'
    expect(tensor.is_cpu or tensor.is_cuda, problem)


def as_array(tensor: torch.Tensor) -> Array:
    """An array that shares the tensor's memory."""
    return from_dlpack(tensor, dtype_of(tensor.dtype))


def as_tensor(array: Array) -> torch.Tensor:
    """A tensor that shares the array's memory."""
    if array.dtype == "bfloat16":  # numpy's end of DLPack lacks this type.
        return torch.from_dlpack(array.view("int16")).view(torch.bfloat16)
    return torch.from_dlpack(array)


def snapshot(tensor: torch.Tensor) -> Array:
    """A copy, which training can't change under the module that holds it."""
    expect_plain(tensor)
    return np.array(as_array(tensor.cpu()), order="C")


def memory_order(example: torch.Tensor) -> list[int]:
    """The axes from the outermost in memory to the innermost. Symbolic strides count as they were traced."""
    sizes, strides = ([_as_traced(n) for n in row] for row in (example.shape, example.stride()))
    # The stride of an axis that has one element, or repeats one, says nothing.
    free = [axis for axis in range(example.ndim) if sizes[axis] != 1 and strides[axis] != 0]
    ordered = iter(sorted(free, key=lambda axis: -strides[axis]))
    return [next(ordered) if axis in free else axis for axis in range(example.ndim)]


def inverse(order: Sequence[int]) -> list[int]:
    return [order.index(axis) for axis in range(len(order))]


def _as_traced(size: int | torch.SymInt) -> int:
    if isinstance(size, int):
        return size
    # A size that data decides has no example. Any number above 1 orders the strides.
    expr, known = size.node.expr, size.node.shape_env.backed_var_to_val
    return int(expr.xreplace({symbol: known.get(symbol, 2) for symbol in expr.free_symbols}))
