"""What the compiler knows about a CPU."""

import importlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from tilewright.targets.gpu import Gpu

# The instruction sets that code may use: the four levels of the x86-64 ABI, and plain NEON.
SSE2 = ("64bit", "cmov", "cx8", "fxsr", "mmx", "sse", "sse2")
SSE4 = (*SSE2, "cx16", "popcnt", "sahf", "sse3", "ssse3", "sse4.1", "sse4.2")
AVX2 = (*SSE4, "avx", "avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe")
AVX512 = (*AVX2, "avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl")
NEON = ("fp-armv8", "neon")

# A CPU's name should only tune the code, but LLVM also turns on every extension that the CPU has.
# Turning off the oldest vector extension turns off all that build on it; the others are scalar.
_TURNED_OFF = {
    "x86_64": ("sse2", "adx", "prfchw", "prefer-256-bit"),
    "aarch64": ("fp-armv8", "sve", "lse", "lse2", "rcpc", "mops", "cssc"),
}


@dataclass(frozen=True)
class Target:
    """A machine to compile for. Its repr is stable, so that it can be part of a cache key.

    With a `gpu`, kernels run there, and the rest describes the CPU that launches them.
    """

    name: str
    triple: str
    cpu: str
    features: str
    vector_bytes: int
    vector_registers: int
    has_fma: bool
    l1_bytes: int
    l2_bytes: int
    # The libraries that ops may be sent to. They change no kernel, so they stay out of cache keys.
    libs: tuple[str, ...] = field(default=(), repr=False)
    gpu: Gpu | None = None

    @property
    def is_emulated(self) -> bool:
        return self.name.startswith("cuda-emulated")

    def missing_features(self) -> list[str]:
        """Return what this machine lacks to run the target's code: nothing, if it can."""
        llvm = load_llvm()
        here = llvm.get_process_triple()
        if architecture(self.triple) != architecture(here):
            return [architecture(self.triple)]
        if llvm.get_object_format(self.triple) != llvm.get_object_format(here):
            return [self.triple]
        needed = [feature[1:] for feature in self.features.split(",") if feature.startswith("+")]
        present = host_features()
        return [feature for feature in needed if not present.get(feature)]


def make_target(
    name: str, triple: str, cpu: str, features: Sequence[str], l1: int, l2: int, without: Sequence[str] = ()
) -> Target:
    """Return a target that is tuned for `cpu` and uses only `features`."""
    turned_off = (*_TURNED_OFF[architecture(triple)], *without)
    return Target(
        name=name,
        triple=triple,
        cpu=cpu,
        # LLVM applies these from left to right.
        features=",".join([f"-{f}" for f in turned_off] + [f"+{f}" for f in features]),
        vector_bytes=64 if "avx512f" in features else 32 if "avx" in features else 16,
        vector_registers=32 if "avx512f" in features or "neon" in features else 16,
        has_fma="fma" in features or "neon" in features,
        l1_bytes=l1,
        l2_bytes=l2,
    )


def architecture(triple: str) -> str:
    """Return a triple's architecture, with Apple's "arm64" spelled "aarch64"."""
    return triple.partition("-")[0].replace("arm64", "aarch64")


def load_llvm() -> Any:
    """Late, since it takes 70 MB, and running a saved model needs none of it."""
    return importlib.import_module("llvmlite.binding")


def host_features() -> dict[str, bool]:
    """Return whether this machine has each LLVM feature."""
    llvm = load_llvm()
    if architecture(llvm.get_process_triple()) == "aarch64":
        return dict.fromkeys(NEON, True)  # Every arm64 has them, and LLVM can't ask on macOS.
    return dict(llvm.get_host_cpu_features())
