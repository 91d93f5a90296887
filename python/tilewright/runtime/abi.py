"""How compiled code is called.

    void tw_main(void **buffers, void **constants, int64_t *sizes, int64_t *state)
    void kernel(void *input..., void *output..., int64_t size..., int64_t *state)

`buffers` holds the inputs, the outputs and then the arena. `sizes` holds the symbols, sorted by name.
"""

from collections.abc import Iterable

from tilewright.symbolic import Dim, ceildiv

ENTRY = "tw_main"
PARALLEL_FOR = "tw_parallel_for"

# The words of `state`. FAILURE is 0, one of the two below, or 1 plus the number of an index check.
THREADS, FAILURE, BAD_INDEX, EXTENT = range(4)
STATE_WORDS = 4
OUT_OF_MEMORY, OUT_OF_RANGE_IN_KERNEL = -1, -2

ALIGNMENT = 64


def aligned(sizes: Iterable[Dim]) -> list[Dim]:
    """The room that slots of these sizes take in the arena, one after another."""
    return [ceildiv(size, ALIGNMENT) * ALIGNMENT for size in sizes]
