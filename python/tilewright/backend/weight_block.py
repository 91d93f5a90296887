"""Moves a model's weights into one block of memory, in the order in which it names them.

numpy asks Linux for huge pages behind an array of 4 MiB or more. Most weights are smaller than that, and
streaming them through small pages loses about a tenth of the memory's bandwidth to address translation.
"""

from tilewright.dialects.module import Module
from tilewright.runtime.abi import ALIGNMENT
from tilewright.runtime.memory import allocate

# Less than this in all stays in cache, and an array of this size is nearly all on huge pages already.
_LARGE_BYTES = 16 << 20


def gather_weights(module: Module) -> None:
    """Each is let go once it is copied, so memory does not double."""
    room = {
        key: -(-array.nbytes // ALIGNMENT) * ALIGNMENT
        for key, array in module.weights.items()
        if array.nbytes < _LARGE_BYTES
    }
    if sum(room.values()) < _LARGE_BYTES:
        return
    block, start = allocate((sum(room.values()),), "uint8"), 0
    for key, size in room.items():
        place = block[start : start + module.weights[key].nbytes]
        place[:] = module.weights[key]
        place.flags.writeable = False
        module.weights[key], start = place, start + size
