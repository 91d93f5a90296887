"""A compiled unit, as the workers return it and the cache stores it."""

import struct
import zlib
from dataclasses import dataclass
from typing import Self

from tilewright.errors import Error
from tilewright.runtime.object_code import assembly as assembly
from tilewright.runtime.object_code import compile_object
from tilewright.targets import Target

_LENGTH = struct.Struct("<Q")


@dataclass(frozen=True)
class Unit:
    """An object file, and the optimised LLVM IR that it was made from. A GPU's has PTX, and a plan."""

    object_code: bytes
    llvm_ir: str
    launch_plan: str = ""

    def to_bytes(self) -> bytes:
        texts = zlib.compress(f"{self.launch_plan}\n{self.llvm_ir}".encode())
        return _LENGTH.pack(len(self.object_code)) + self.object_code + texts

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        try:
            end = _LENGTH.size + _LENGTH.unpack_from(data)[0]
            launch_plan, _, llvm_ir = zlib.decompress(data[end:]).decode().partition("\n")
            return cls(data[_LENGTH.size : end], llvm_ir, launch_plan)
        except (struct.error, zlib.error, UnicodeDecodeError):
            raise Error("the compiled code is damaged; compile the model again") from None


def compile_llvm(text: str, target: Target, speed_level: int = 2) -> Unit:
    return Unit(*compile_object(text, target, speed_level))
