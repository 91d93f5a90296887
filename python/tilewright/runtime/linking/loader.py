"""Links object files into this process without LLVM, whose library alone would take 70 MB of memory."""

import contextlib
import ctypes
import mmap
from collections.abc import Mapping, Sequence

from tilewright.errors import Error
from tilewright.runtime.linking import elf
from tilewright.runtime.linking.linker import Linker
from tilewright.runtime.linking.machines import MACHINES
from tilewright.runtime.linking.pages import Pages
from tilewright.runtime.memory import function_address
from tilewright.runtime.processor import this_architecture

# The process itself, and what Python may not have loaded: libm, and the helpers that LLVM calls for float16.
SYSTEM_LIBRARIES = (None, "libm.so.6", "libgcc_s.so.1")


def load_objects(objects: Sequence[bytes], given: Mapping[str, int]) -> tuple[Pages, dict[str, int]]:
    """Return the memory and the address of each symbol. `given` has addresses that the system lacks."""
    linker = Linker(objects, MACHINES[this_architecture()])
    code = [piece for piece in linker.pieces if piece.flags & elf.EXECUTE]
    code_end = elf.place(code, 0)
    data = [piece for piece in linker.pieces if not piece.flags & elf.EXECUTE]
    pages = Pages(elf.place(data, code_end + -code_end % mmap.PAGESIZE))
    for piece in linker.pieces:
        piece.address += pages.start
    linker.patch()
    for piece, (offset, _, symbol, addend) in linker.pointers():
        address = symbol.address if symbol.piece else given.get(symbol.name) or _system_address(symbol.name)
        piece.data[offset : offset + 8] = (address + addend).to_bytes(8, "little")
    for piece in linker.pieces:
        pages.write(piece.address, piece.data)
    pages.make_executable(code_end)
    return pages, {name: symbol.address for name, symbol in linker.symbols.items()}


def _system_address(name: str) -> int:
    for library in SYSTEM_LIBRARIES:
        with contextlib.suppress(OSError, AttributeError):
            return function_address(ctypes.CDLL(library)[name])
    raise Error(f'compiled code calls "{name}", which this system\'s libraries lack')
