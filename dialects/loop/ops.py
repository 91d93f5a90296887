"""The loop dialect's ops.

    %C = "loop.block"() ({
    ^bb0(%i: index, %k: index, %sum: f32):
      %b = "loop.load"(%B, %i, %k) : (tensor<128x64xf32>, index, index) -> f32
      %next = arith.addf %sum, %b : f32
      vector.yield %next : f32
    }) {name = "C", reduce = [64], init = 0.0 : f32} : () -> tensor<128xf32>

A block's arguments are one spatial axis for each dimension of its result. A reduction adds one axis for
each entry of `reduce`, and then the running value, which starts as `init`.

An explicit block has `loops` instead. Its arguments count through those extents in order, and it fills
its result, which starts as zeros, with `loop.write`. It may hold `scf.for`, and yields nothing.
"""

from collections.abc import Sequence

from mlir import ir

from tilewright.dialects.attributes import DIMS, INT, STRING, STRINGS
from tilewright.dialects.declare import OpSignature
from tilewright.dialects.types import scalar_type, to_mlir, type_of
from tilewright.dialects.walk import ancestors, body, create, nested, operations
from tilewright.symbolic import Shape
from tilewright.tensor_type import TensorType

SIGNATURES = (
    OpSignature("block", attributes={"name": STRING}, regions=("body",)),
    OpSignature("load", tensors=("source",), indices=True),
    # An explicit block's own result.
    OpSignature("read", indices=True),
    OpSignature("write", values=("value",), indices=True, has_result=False),
    # Marks a reduction's term. The ops after it combine that with the running value, in a way that is
    # associative and commutative, with `init` as its identity.
    OpSignature("term", values=("value",)),
    # Makes the call fail, with an index and the extent that it is outside of.
    OpSignature("out_of_range", indices=True, has_result=False),
    # The run-time size behind a symbol of the shapes.
    OpSignature("symbol", attributes={"name": STRING}),
    # Once a kernel is in linalg: the caller's tensor or buffer that a result is written into.
    OpSignature("output", attributes={"index": INT}),
    # Once a kernel is in linalg: the element at some offsets from one of the op's operand elements.
    OpSignature("neighbor", values=("element",), indices=True),
    # In a kernel for a GPU: where the run of elements lies whose first and last these loads would give.
    OpSignature("address", values=("first", "last")),
)

# On a function that `legalize` made. The checks of the graph that calls it keep its accesses in bounds.
CHECKED = "loop.checked"

# Attributes of the linalg and scf forms of a kernel.
BLOCK = "loop.block"
INIT = "loop.init"
KIND = "loop.kind"
SYMBOLS = "loop.symbols"
WORK = "loop.work"
BAND = "loop.band"
LAYOUT = "loop.layout"
INTRINSIC = "loop.intrinsic"

# On an output's block: its axes run to these extents, past its shape, where nothing is stored.
PADDED = "loop.padded"

# The annotations of a schedule that lowering acts on. In the IR each has "user." before it.
PREFETCH, STAGES = "prefetch", "pipeline_stages"
# Beside "prefetch": if the loop is run over the same memory several times, fetch what follows that instead.
PREFETCH_NEXT = "prefetch_next"
THREAD, SCOPE, ROW_ALIGNMENT = "thread", "storage_scope", "row_alignment"

MAX_UNROLL = 64


def end_block(*values: ir.Value) -> None:
    # An IRDL op can't be a terminator. This one takes any parent and survives upstream passes.
    create("vector.yield", None, values)


def block_name(block: ir.Operation) -> str:
    return str(block.attributes["name"].value)


def reduction_extents(block: ir.Operation) -> Shape:
    return tuple(DIMS.decode(block.attributes["reduce"])) if "reduce" in block.attributes else ()


def is_explicit(block: ir.Operation) -> bool:
    return "loops" in block.attributes


def axis_extents(block: ir.Operation) -> Shape:
    if is_explicit(block):
        return tuple(DIMS.decode(block.attributes["loops"]))
    if PADDED in block.attributes:
        return tuple(DIMS.decode(block.attributes[PADDED]))
    return type_of(block.result).shape + reduction_extents(block)


def begin_block(
    name: str,
    result: TensorType,
    axes: Sequence[str] = (),
    reduce: Shape = (),
    init: ir.Attribute | None = None,
) -> ir.Operation:
    """An empty block at the insertion point. `axes` are names, for people."""
    attributes = {"reduce": DIMS.encode(reduce), "init": init} if reduce else {}
    running = [scalar_type(result.dtype)] * bool(reduce)
    return _new_block(
        name, result, axes, [ir.IndexType.get()] * (result.rank + len(reduce)) + running, attributes
    )


def begin_explicit_block(name: str, result: TensorType, axes: Sequence[str], loops: Shape) -> ir.Operation:
    return _new_block(name, result, axes, [ir.IndexType.get()] * len(loops), {"loops": DIMS.encode(loops)})


def _new_block(
    name: str,
    result: TensorType,
    axes: Sequence[str],
    arguments: list[ir.Type],
    attributes: dict[str, ir.Attribute],
) -> ir.Operation:
    attributes["name"] = STRING.encode(name)
    if axes:
        attributes["axes"] = STRINGS.encode(axes)
    op = ir.Operation.create("loop.block", [to_mlir(result)], [], attributes, regions=1)
    ir.Block.create_at_start(op.regions[0], arguments)
    return op.operation


def has_blocks(function: ir.Operation) -> bool:
    """Whether this is a kernel in the loop dialect."""
    return any(op.name == "loop.block" for op in operations(body(function)))


def is_lowered(function: ir.Operation) -> bool:
    """Whether this is a kernel that has gone on to linalg, scheduled or not."""
    return SYMBOLS in function.attributes


def loop_kind(op: ir.Operation) -> str:
    """How a schedule marked an scf.for: "parallel", "vectorize", "unroll", "reduce" or ""."""
    return str(op.attributes[KIND].value) if op.name == "scf.for" and KIND in op.attributes else ""


def annotation(op: ir.Operation, key: str) -> ir.Attribute | None:
    return op.attributes.get(f"user.{key}")


def loop_thread(op: ir.Operation) -> str:
    """What a schedule bound an scf.for to, such as "threadIdx.x", or ""."""
    found = annotation(op, THREAD) if op.name == "scf.for" else None
    return found.value if isinstance(found, ir.StringAttr) else ""


def marked_loops(root: ir.Operation, *kinds: str) -> list[ir.Operation]:
    return [loop for loop in nested(root, "scf.for") if loop_kind(loop) in kinds]


def parallel_ancestors(op: ir.Operation) -> list[ir.Operation]:
    return [loop for loop in ancestors(op) if loop_kind(loop) == "parallel"]
