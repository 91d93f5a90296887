"""All that the compiler hands to the runtime."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tilewright.runtime.externs import ExternCall
from tilewright.runtime.gpu.code import DeviceCode
from tilewright.runtime.memory import Array, address_of, bytes_of
from tilewright.runtime.processor import Processor
from tilewright.runtime.signature import Signature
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


def distinct_weights(image: Image) -> tuple[list[Array], dict[int, int]]:
    """The bytes of each weight once, and which of them is at each position of the table of constants."""
    numbers: dict[tuple[int, int], int] = {}
    weights, positions = [], {}
    for position, entry in enumerate(image.constants):
        if not isinstance(entry, ExternCall):
            if (key := (address_of(entry), entry.nbytes)) not in numbers:
                numbers[key] = len(numbers)
                weights.append(bytes_of(entry))
            positions[position] = numbers[key]
    return weights, positions
