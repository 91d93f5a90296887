"""How compiled code is called, and how it lays out values.

    void tw_main(void **buffers, void **constants, int64_t *sizes, int64_t *state)
    void kernel(void *input..., void *output..., int64_t size..., int64_t *state)
    object *function(int64_t *state, object *arguments)
    int32_t external(void **data, const int64_t *dimensions)

`buffers` holds the inputs, the outputs and then the arena. A tensor whose size follows from `sizes` is there
as bare memory, and any other value as an object. `sizes` holds the symbols, sorted by name. A function takes
over its tuple of arguments, and returns its result, or null after a failure.

Saved models hold code that depends on all of this, so a change needs a new `container.VERSION`.
"""

from tilewright.symbolic import Dim, ceildiv

ENTRY = "tw_main"
PARALLEL_FOR, NEW, RELEASE, FREE_ALL = "tw_parallel_for", "tw_new", "tw_release", "tw_free_all"

# The words of `state`. OBJECTS heads a list of all that the call has made and not yet freed.
THREADS, FAILURE, FIRST_DETAIL, SECOND_DETAIL, CONSTANTS, DEPTH, STACK_START, OBJECTS = range(8)
STATE_WORDS = 8
STATE_BYTES = 8 * STATE_WORDS

# FAILURE is 0, one of these, or 1 plus a position in the executable's list of failures.
OUT_OF_MEMORY, OUT_OF_RANGE_IN_KERNEL, IN_PYTHON = -1, -2, -3

# Calls that are not tail calls can nest this deep, and use this much stack.
MAX_DEPTH, MAX_STACK_BYTES = 10_000, 4 << 20

# The words of an object. Its children follow, and then its dimensions.
#   tensor    TAG is the address of its data, and the one child is what owns that, or null
#   shape     has only dimensions
#   tuple     has only children
#   data      TAG numbers the constructor, and the children are the fields
#   closure   TAG is the address of its code, and the one child is the tuple of its captures
REFERENCES, PREVIOUS, NEXT, CHILD_COUNT, TAG, CHILDREN = range(6)
# With this for its count of children, an object owns memory elsewhere: TAG is called with it as it is freed.
FOREIGN = -1

ALIGNMENT = 64


def aligned(size: Dim) -> Dim:
    """The room that this many bytes take in the arena."""
    return ceildiv(size, ALIGNMENT) * ALIGNMENT
