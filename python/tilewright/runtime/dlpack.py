"""Views of other libraries' tensors, through DLPack."""

import ctypes
from typing import Any

import numpy as np

from tilewright.runtime.memory import Array
from tilewright.tensor_type import check_dtype

_UNSIGNED, _BFLOAT = 1, 4
# By the name of a capsule, where it has its DLTensor; and where that has the code and width of its elements.
_TENSOR_OFFSETS, _TYPE_OFFSET = {b"dltensor": 0, b"dltensor_versioned": 32}, 20
_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_capsule_contents = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def tensor_in(capsule: Any) -> int:
    """The address of its DLTensor."""
    if (name := _capsule_name(capsule)) not in _TENSOR_OFFSETS:
        raise BufferError("it gave a capsule that is not DLPack's, or that has been used")
    return int(_capsule_contents(capsule, name)) + _TENSOR_OFFSETS[name]


def from_dlpack(tensor: Any, dtype: str) -> Array:
    """`dtype` is only a guess at the tensor's type, which saves time if it is right."""
    if getattr(tensor, "requires_grad", False):
        tensor = tensor.detach()  # PyTorch won't export it otherwise. This shares its memory.
    if hasattr(tensor, "resolve_neg"):
        tensor = tensor.resolve_neg()  # PyTorch would export a lazily negated view without its sign.
    if dtype != "bfloat16":
        try:
            return np.from_dlpack(tensor)
        except (BufferError, RuntimeError):
            pass
    array = np.from_dlpack(disguised := _AsUnsigned(tensor))
    return array.view(check_dtype("bfloat16")) if disguised.was_bfloat16 else array


class _AsUnsigned:
    """numpy refuses bfloat16, so it is told that the same memory holds uint16."""

    def __init__(self, tensor: Any):
        self._tensor, self.was_bfloat16 = tensor, False

    def __dlpack__(self, /, **options: Any) -> Any:
        capsule = self._tensor.__dlpack__(**options)
        element = (ctypes.c_uint8 * 2).from_address(tensor_in(capsule) + _TYPE_OFFSET)
        if tuple(element) == (_BFLOAT, 16):
            element[0], self.was_bfloat16 = _UNSIGNED, True
        return capsule
