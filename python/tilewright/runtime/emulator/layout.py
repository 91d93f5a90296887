"""The records and numbers that the emulator's Python and its LLVM IR share.

A kernel never sees a real address. Each buffer, local array and constant is a region, alone in a range of
made-up addresses, so a pointer that runs off one tensor can't be taken for a pointer into the next.

An access is remembered as a stamp: from the top, an in-flight bit, the block plus 1, the time and the thread.
The time counts the block's barriers and warp syncs. Writable memory has a cell of three stamps for each
granule: its last write, and two reads that stand for all since.
"""

import ctypes
import enum

REGION_BITS = 40
SHARED_START = 1 << 30  # Addresses in shared memory have to fit 32 bits.

THREAD_BITS, TIME_BITS, BLOCK_BITS = 10, 27, 26
CELL_BYTES = 24

# Each thread has a stack, and below it its asynchronous copies. The odd size spreads them over the cache.
THREAD_BYTES = (512 << 10) + 320
MAX_COPIES = 1024


class Access(enum.IntEnum):
    READ = 0
    WRITE = 1
    ATOMIC = 2
    COPY = 3  # An asynchronous write.


class Fault(enum.IntEnum):
    NONE = 0
    OUT_OF_BOUNDS = 1
    MISALIGNED = 2
    READ_ONLY = 3
    UNWRITTEN = 4
    RACE_WITH_WRITE = 5
    RACE_WITH_READ = 6
    DIVERGED = 7
    PARTIAL_MASK = 8
    MISSING_LANE = 9
    TOO_MANY_COPIES = 10
    IMPOSSIBLE = 11


class Region(ctypes.Structure):
    """Each thread's copy is `stride` bytes after the last's. `cells` is 0 where races aren't looked for."""

    _fields_ = tuple(
        (name, ctypes.c_uint64)
        for name in ("start", "bytes", "real", "stride", "writable", "cells", "granule_bits")
    )


class Launch(ctypes.Structure):
    """What to run, and then what went wrong. Blocks and threads are numbered with x fastest."""

    _fields_ = tuple(
        (name, ctypes.c_uint64)
        for name in (
            *("entry", "parameters", "regions", "region_count", "stacks", "shared_cell_bytes"),
            *("ntid_x", "ntid_y", "ntid_z", "nctaid_x", "nctaid_y", "nctaid_z", "threads"),
            *("block", "end_block", "thread", "site", "bank_conflicts"),
            *("fault", "address", "size", "access", "detail", "other_site"),
        )
    )
