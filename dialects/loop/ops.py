"""The loop dialect's ops.

    %C = "loop.block"() ({
    ^bb0(%i: index, %k: index, %sum: f32):
      %b = "loop.load"(%B, %i, %k) : (tensor<128x64xf32>, index, index) -> f32
      %next = arith.addf %sum, %b : f32
      vector.yield %next : f32
    }) {name = "C", reduce = [64], init = 0.0 : f32} : () -> tensor<128xf32>

A block's arguments are one spatial axis for each dimension of its result. A reduction adds one axis for
each entry of `reduce`, and then the running value, which starts as `init`.
"""

from mlir import ir

from tilewright.dialects.attributes import DIMS, INT, STRING
from tilewright.dialects.declare import OpSignature
from tilewright.dialects.walk import ancestors, body, create, nested, operations
from tilewright.symbolic import Shape

SIGNATURES = (
    OpSignature("block", attributes={"name": STRING}, has_body=True),
    OpSignature("load", tensors=("source",), indices=True),
    # The run-time size behind a symbol of the shapes.
    OpSignature("symbol", attributes={"name": STRING}),
    # Once a kernel is in linalg: the caller's tensor that a result is written into.
    OpSignature("output", attributes={"index": INT}),
)

# Attributes of the linalg and scf forms of a kernel.
BLOCK = "loop.block"
INIT = "loop.init"
KIND = "loop.kind"
SYMBOLS = "loop.symbols"
WORK = "loop.work"

MAX_UNROLL = 64


def end_block(value: ir.Value) -> None:
    # An IRDL op can't be a terminator. This one takes any parent and survives upstream passes.
    create("vector.yield", None, [value])


def block_name(block: ir.Operation) -> str:
    return str(block.attributes["name"].value)


def reduction_extents(block: ir.Operation) -> Shape:
    return tuple(DIMS.decode(block.attributes["reduce"])) if "reduce" in block.attributes else ()


def has_blocks(function: ir.Operation) -> bool:
    """Whether this is a kernel in the loop dialect."""
    return any(op.name == "loop.block" for op in operations(body(function)))


def is_lowered(function: ir.Operation) -> bool:
    """Whether this is a kernel that has gone on to linalg, scheduled or not."""
    return SYMBOLS in function.attributes


def loop_kind(op: ir.Operation) -> str:
    """How a schedule marked an scf.for: "parallel", "vectorize", "unroll" or ""."""
    return str(op.attributes[KIND].value) if op.name == "scf.for" and KIND in op.attributes else ""


def marked_loops(root: ir.Operation, *kinds: str) -> list[ir.Operation]:
    return [loop for loop in nested(root, "scf.for") if loop_kind(loop) in kinds]


def parallel_ancestors(op: ir.Operation) -> list[ir.Operation]:
    return [loop for loop in ancestors(op) if loop_kind(loop) == "parallel"]
