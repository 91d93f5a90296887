"""The loop dialect's verifier."""

from mlir import ir

from tilewright.dialects.attributes import DIMS, STRINGS
from tilewright.dialects.diagnostics import errors_at
from tilewright.dialects.indices import IndexReader
from tilewright.dialects.loop.layouts import check_layout
from tilewright.dialects.loop.ops import LAYOUT, axis_extents, block_name, is_explicit, reduction_extents
from tilewright.dialects.types import scalar_type, type_of
from tilewright.dialects.walk import ancestors, body, nested, operations, producer, users
from tilewright.errors import Error
from tilewright.symbolic import parse_dim, symbol

_IN_BLOCKS = ("arith.", "math.", "loop.load", "loop.out_of_range", "scf.if", "scf.yield", "vector.yield")
_IN_EXPLICIT_BLOCKS = (*_IN_BLOCKS, "loop.read", "loop.write", "scf.for")
_BESIDE_BLOCKS = ("loop.block", "loop.symbol", "arith.constant", "func.return")


def verify_loop_op(op: ir.Operation) -> None:
    if op.name in ("loop.load", "loop.read", "loop.write", "loop.term"):
        block = next((parent for parent in ancestors(op) if parent.name == "loop.block"), None)
        if block is None:
            raise Error(f"{op.name} must stand in a loop.block")
        (_verify_term if op.name == "loop.term" else _verify_access)(op, block)
    elif op.name == "loop.out_of_range":
        if len(op.operands) != 2:
            raise Error("loop.out_of_range takes an index and an extent")
    elif op.name == "loop.neighbor":
        if op.result.type != op.operands[0].type:
            raise Error("loop.neighbor gives an element of its operand's type")
    elif op.name == "loop.address":
        if len(op.operands) != 2:
            raise Error("loop.address takes the first and the last element of a row")
    elif op.parent.name != "func.func":
        raise Error(f"{op.name} must stand directly in a function")
    elif op.name == "loop.block":
        _verify_block(op)
        if next(other for other in operations(op.block) if other.name == "loop.block") == op:
            _verify_function(op.parent)
    elif op.name == "loop.symbol":
        name = op.attributes["name"].value
        if not isinstance(op.result.type, ir.IndexType) or parse_dim(name) != symbol(name):
            raise Error("loop.symbol takes the name of one symbol and gives an index")


def _verify_access(op: ir.Operation, block: ir.Operation) -> None:
    tensor = type_of(op.operands[0] if op.name == "loop.load" else block.result)
    count = len(op.operands) - (op.name != "loop.read")
    if count != tensor.rank:
        raise Error(f"an access to {tensor} needs {tensor.rank} indices, not {count}")
    element = (op.operands[0] if op.name == "loop.write" else op.result).type
    if element != scalar_type(tensor.dtype):
        raise Error(f"an element of {tensor} is a {scalar_type(tensor.dtype)}, not a {element}")


def _verify_term(op: ir.Operation, block: ir.Operation) -> None:
    if op.parent != block or not reduction_extents(block) or len(nested(block, "loop.term")) > 1:
        raise Error("loop.term can stand once, directly in a reduction")
    steps, running = operations(body(block)), list(body(block).arguments)[-1]
    combining = [inner for step in steps[steps.index(op) + 1 :] for inner in nested(step)]
    allowed = {running, op.result, *(result for inner in combining for result in inner.results)}
    if op.result.type != running.type or op.operands[0].type != running.type:
        raise Error(f"the term must be a {running.type}, like the running value")
    if any(value not in allowed for inner in combining for value in inner.operands) or any(
        user not in combining for user in users(running)
    ):
        raise Error(
            "the ops after loop.term, and no others, must combine the term with the running value alone"
        )


def _verify_block(op: ir.Operation) -> None:
    name, element, extents = block_name(op), scalar_type(type_of(op.result).dtype), reduction_extents(op)
    if is_explicit(op) and extents:
        raise Error(f'block "{name}" can have `loops` or `reduce`, not both')
    if any(isinstance(extent, int) and extent < 0 for extent in axis_extents(op)) or 0 in extents:
        raise Error(f'block "{name}" has a reduction or a loop whose extent is not positive')
    count = len(axis_extents(op))
    expected = [ir.IndexType.get()] * count + [element] * bool(extents)
    if [argument.type for argument in body(op).arguments] != expected:
        raise Error(f'block "{name}" must take the arguments ({", ".join(map(str, expected))})')
    if "axes" in op.attributes and len(STRINGS.decode(op.attributes["axes"])) != count:
        raise Error(f'block "{name}" must name {count} axes, or none')
    if LAYOUT in op.attributes:
        check_layout(DIMS.decode(op.attributes[LAYOUT]), type_of(op.result).shape)
    init = op.attributes.get("init")
    if extents and not (
        isinstance(init, ir.FloatAttr | ir.IntegerAttr | ir.BoolAttr) and init.type == element
    ):
        raise Error(f'block "{name}" is a reduction, so it needs an init of type {element}')
    yielded = [] if is_explicit(op) else [element]
    ends = nested(op, "vector.yield")
    if len(ends) != 1 or ends[0].parent != op or [value.type for value in ends[0].operands] != yielded:
        raise Error(f'block "{name}" must end by yielding {f"one {element}" if yielded else "nothing"}')
    for inner in nested(op)[1:]:
        with errors_at(inner.location):
            if not inner.name.startswith(
                _IN_EXPLICIT_BLOCKS if is_explicit(op) else (*_IN_BLOCKS, "loop.term")
            ):
                raise Error(f"{inner.name} can't stand in this block: use arith, math, scf.if and loop.load")
            if any(isinstance(value.type, ir.ShapedType) for value in inner.results):
                raise Error("a block computes on scalars")
            if inner.name == "scf.for" and (len(inner.results) or IndexReader()(inner.operands[2]) != 1):
                raise Error("a loop in a block must step by 1, and carry no values")


def _verify_function(function: ir.Operation) -> None:
    names = set()
    for op in operations(body(function)):
        with errors_at(op.location):
            if op.name not in _BESIDE_BLOCKS or (
                op.name == "arith.constant" and isinstance(op.result.type, ir.ShapedType)
            ):
                raise Error(f"{op.name} can't stand beside blocks in a function")
            if op.name == "loop.block":
                if block_name(op) in names:
                    raise Error(f'there are two blocks named "{block_name(op)}"')
                names.add(block_name(op))
            elif op.name == "func.return":
                sources = [producer(value) for value in op.operands]
                blocks = {source for source in sources if source is not None and source.name == "loop.block"}
                if len(blocks) != len(sources):
                    raise Error("each result of a loop function must be a block of its own")
    with errors_at(function.location):
        for argument in body(function).arguments:
            type_of(argument)
