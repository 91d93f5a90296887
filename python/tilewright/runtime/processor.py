"""The machine that code was made for, and whether this is one. It asks the CPU, and so needs no LLVM."""

import ctypes
import functools
import os
import sys
from dataclasses import dataclass

from tilewright.runtime.linking.pages import Pages

EAX, EBX, ECX, EDX = range(4)
BASIC, STRUCTURED, EXTENDED = 1, 7, 0x8000_0001
_BITS = {
    (BASIC, EDX): {"cx8": 8, "cmov": 15, "mmx": 23, "fxsr": 24, "sse": 25, "sse2": 26},
    (BASIC, ECX): {"sse3": 0, "ssse3": 9, "fma": 12, "cx16": 13, "sse4.1": 19, "sse4.2": 20}
    | {"movbe": 22, "popcnt": 23, "avx": 28, "f16c": 29},
    (STRUCTURED, EBX): {"bmi": 3, "avx2": 5, "bmi2": 8, "avx512f": 16, "avx512dq": 17, "avx512cd": 28}
    | {"avx512bw": 30, "avx512vl": 31},
    (EXTENDED, ECX): {"sahf": 0, "lzcnt": 5},
    (EXTENDED, EDX): {"64bit": 29},
}
# By LLVM's name: CPUID's leaf, register and bit, and the bits of XCR0 that say its registers are saved.
X86_FEATURES = {
    name: (leaf, register, 1 << bit, 0xE6 if name.startswith("avx512") else 6 * name.startswith("avx"))
    for (leaf, register), bits in _BITS.items()
    for name, bit in bits.items()
}
HAS_XCR0 = 1 << 27  # In ECX of the basic leaf.
# void cpuid(leaf, int64_t registers[4])
CPUID = bytes.fromhex(
    "53 89f8 31c9 0fa2"  # push rbx; mov eax, edi; xor ecx, ecx; cpuid
    "488906 48895e08 48894e10 48895618"  # mov [rsi], rax; and rbx, rcx and rdx after it
    "5b c3"  # pop rbx; ret
)
XCR0 = bytes.fromhex("31c9 0f01d0 c3")  # xor ecx, ecx; xgetbv; ret


@dataclass(frozen=True)
class Processor:
    """`name` is the target's, and `features` are all that the code may use."""

    name: str
    triple: str
    cpu: str
    features: tuple[str, ...]

    @property
    def architecture(self) -> str:
        return self.triple.partition("-")[0].replace("arm64", "aarch64")

    @property
    def is_linux(self) -> bool:
        return "linux" in self.triple

    def missing_features(self) -> list[str]:
        """What this machine lacks to run the code: nothing, if it can."""
        if self.architecture != this_architecture():
            return [self.architecture]
        if self.is_linux != (sys.platform == "linux"):
            return [self.triple]
        return [feature for feature in self.features if feature not in these_features()]


def this_architecture() -> str:
    return os.uname().machine.replace("arm64", "aarch64")


@functools.cache
def these_features() -> set[str]:
    if this_architecture() == "aarch64":
        return {"fp-armv8", "neon"}
    pages = Pages(len(CPUID + XCR0))
    pages.write(pages.start, CPUID + XCR0)
    pages.make_executable(len(CPUID + XCR0))
    leaves = {leaf: (ctypes.c_int64 * 4)() for leaf in (0, BASIC, STRUCTURED, EXTENDED)}
    for leaf, registers in leaves.items():
        if leaf != STRUCTURED or leaves[0][EAX] >= STRUCTURED:
            ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_void_p)(pages.start)(leaf, registers)
    saved = (
        ctypes.CFUNCTYPE(ctypes.c_int64)(pages.start + len(CPUID))() if leaves[BASIC][ECX] & HAS_XCR0 else 0
    )
    return {
        name
        for name, (leaf, register, bit, state) in X86_FEATURES.items()
        if leaves[leaf][register] & bit and saved & state == state
    }
