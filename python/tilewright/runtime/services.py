"""What compiled code needs of the runtime, and what linking it gives."""

from collections.abc import Sequence
from dataclasses import dataclass

from tilewright.runtime import abi, heap, thread_pool
from tilewright.runtime.gpu.abi import SERVICE


@dataclass(eq=False)
class Library:
    """Linked code. `address` is its entry function, and is valid only while this object lives."""

    address: int
    memory: object = None


def runtime_symbols(objects: Sequence[bytes]) -> dict[str, int]:
    uses_heap = any(abi.NEW.encode() in code or abi.RELEASE.encode() in code for code in objects)
    symbols = {
        abi.PARALLEL_FOR: thread_pool.parallel_for_address(),
        **(heap.addresses() if uses_heap else {}),
    }
    if any(SERVICE.encode() in code for code in objects):
        from tilewright.runtime.gpu import services

        symbols |= services.addresses()
    return symbols
