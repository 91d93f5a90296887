"""What the compiler knows about an NVIDIA GPU."""

from dataclasses import dataclass

WARP = 32
MAX_THREADS = 1024
# The most threads of a block along x, y and z, and the most blocks of a grid.
MAX_BLOCK, MAX_GRID = (1024, 1024, 64), (2**31 - 1, 65535, 65535)
REGISTERS_A_THREAD, REGISTERS_A_BLOCK = 255, 65536
# The widest load or store. Every buffer that a kernel is given starts at a multiple of it.
VECTOR_BYTES = 16


@dataclass(frozen=True)
class Gpu:
    """`shared_bytes` is the most that one block can have. `multiprocessors` is typical of the chip."""

    chip: str
    shared_bytes: int
    multiprocessors: int


GPUS = {
    chip: Gpu(chip, shared_kib << 10, multiprocessors)
    for chip, shared_kib, multiprocessors in (
        ("sm_80", 163, 108),
        ("sm_86", 99, 82),
        ("sm_87", 163, 16),
        ("sm_89", 99, 128),
        ("sm_90", 227, 132),
        ("sm_100", 227, 148),
        ("sm_120", 99, 170),
    )
}
