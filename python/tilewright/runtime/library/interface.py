"""The C interface of a library: its numbers, its layouts and its header. Programs depend on all of them."""

import re
from collections.abc import Iterable
from enum import IntEnum

from tilewright.runtime.image import Image
from tilewright.runtime.thread_pool import MAX_THREADS
from tilewright.value_types import ValueType

MAX_RANK = 16
# A type's number is its position here, counted from 1.
DTYPES = (
    *("float16", "bfloat16", "float32", "float64"),
    *("int8", "int16", "int32", "int64"),
    *("uint8", "uint16", "uint32", "uint64"),
    "bool",
)
# The words of a tw_tensor.
DATA, BYTES, DTYPE, RANK, SHAPE = range(5)
TENSOR_WORDS = SHAPE + MAX_RANK
FUNCTIONS = ("create", "run", "error", "destroy")


class Status(IntEnum):
    OK = 0
    BAD_ARGUMENT = 1
    RUN_FAILED = 2
    OUT_OF_MEMORY = 3
    UNSUPPORTED_CPU = 4
    BUSY = 5


_HEADER = """\
/* Written by Tilewright for {target}. */

#ifndef {prefix}_H
#define {prefix}_H

#include <stddef.h>
#include <stdint.h>

/* The same in the header of every model. */
#ifndef TW_INTERFACE_VERSION
#define TW_INTERFACE_VERSION 1
#define TW_MAX_RANK {max_rank}

/* TW_BOOL is one byte, 0 or 1. */
enum {{
{dtypes}
}};

/* A dense tensor in row-major order. There is room for `bytes` at `data`, which is aligned for its type. */
typedef struct tw_tensor {{
    void *data;
    size_t bytes;
    int64_t dtype;
    int64_t rank;
    int64_t shape[TW_MAX_RANK];
}} tw_tensor;

enum {{
{statuses}
}};
#endif

#ifdef __cplusplus
extern "C" {{
#endif

/* Positions among the inputs and the outputs. */
enum {{
{inputs}
}};
enum {{
{outputs}
}};

/* Holds the working memory and the last error. Threads that run the model at once need one each. */
typedef struct {prefix}_context {prefix}_context;

/* A run uses up to `threads` threads, from 1 to {max_threads}; 0 means {default_threads}.
 * Returns NULL if there is no memory. */
{prefix}_context *{prefix}_create(int threads);

/* Returns TW_OK, or else another status, which {prefix}_error explains.
 *
 * Sets the dtype, the rank and the shape of each output. One whose `data` is NULL gets new memory, which the
 * caller frees with free(). Any other is written where it is, if it has room. After a failure there is no new
 * memory to free. */
int {prefix}_run({prefix}_context *context, const tw_tensor *inputs, size_t input_count,
    tw_tensor *outputs, size_t output_count);

/* Why the last run failed, or "". It is valid until the context runs again or is destroyed. */
const char *{prefix}_error(const {prefix}_context *context);

void {prefix}_destroy({prefix}_context *context);

#ifdef __cplusplus
}}
#endif

#endif
"""


def prefix_for(stem: str) -> str:
    """The start of each of a library's names, as "tw_model" is for model.so."""
    return f"tw_{_identifier(stem)}"


def header(image: Image, threads: int | None, prefix: str) -> str:
    signature = image.signature
    return _HEADER.format(
        target=_in_comment(f"{image.target.cpu} ({image.target.triple})"),
        prefix=prefix,
        max_rank=MAX_RANK,
        max_threads=MAX_THREADS,
        default_threads=threads or "one for each CPU that the process may use",
        dtypes=",\n".join(f"    TW_{name.upper()} = {k}" for k, name in enumerate(DTYPES, 1)),
        statuses=",\n".join(f"    TW_{status.name} = {status.value}" for status in Status),
        inputs=_positions(f"{prefix}_input", signature.inputs, signature.written),
        outputs=_positions(f"{prefix}_output", signature.outputs, ()),
    )


def _positions(prefix: str, values: Iterable[tuple[str, ValueType]], written: tuple[int, ...]) -> str:
    lines, taken = [], {"count"}
    for k, (name, kind) in enumerate(values):
        identifier = _identifier(name)
        while identifier in taken:
            identifier += f"_{k}"
        taken.add(identifier)
        note = _in_comment(f'"{name}": {kind}' + ", written in place" * (k in written))
        lines.append(f"    {prefix}_{identifier} = {k}, /* {note} */")
    return "\n".join([*lines, f"    {prefix}_count = {len(lines)}"])


def _identifier(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_") or "unnamed"


def _in_comment(text: str) -> str:
    """Names come from models, and must not end the comment, join two lines or form a trigraph."""
    return re.sub(r"[^ -~]|[\\?]|\*(?=/)|(?<=/)\*", "_", text)
