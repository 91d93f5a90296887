"""All that the compiler hands to the runtime."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tilewright.runtime.externs import ExternCall
from tilewright.runtime.gpu.code import DeviceCode
from tilewright.runtime.processor import Processor
from tilewright.runtime.signature import Array, Signature
from tilewright.value_types import DataType


@dataclass(frozen=True)
class Image:
    """Code needs only the address of a constant. A failure is a place and a text: see `call.py`."""

    signature: Signature
    target: Processor
    objects: Sequence[bytes]
    constants: Sequence[Array | ExternCall]
    failures: Sequence[tuple[str, str]]
    data_types: Mapping[str, DataType]
    uses_heap: bool
    device: DeviceCode | None = None
