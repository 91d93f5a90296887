"""The loop dialect's verifier."""

from mlir import ir

from tilewright.dialects.diagnostics import errors_at
from tilewright.dialects.loop.ops import block_name, reduction_extents
from tilewright.dialects.types import scalar_type, type_of
from tilewright.dialects.walk import ancestors, body, nested, operations, producer, terminator
from tilewright.errors import Error
from tilewright.symbolic import parse_dim, symbol

_IN_BLOCKS = ("arith.", "math.", "loop.load", "scf.if", "scf.yield", "vector.yield")
_BESIDE_BLOCKS = ("loop.block", "loop.symbol", "arith.constant", "func.return")


def verify_loop_op(op: ir.Operation) -> None:
    if op.name == "loop.load":
        _verify_load(op)
        return
    if op.parent.name != "func.func":
        raise Error(f"{op.name} must stand directly in a function")
    if op.name == "loop.block":
        _verify_block(op)
        if next(other for other in operations(op.block) if other.name == "loop.block") == op:
            _verify_function(op.parent)
    elif op.name == "loop.symbol":
        name = op.attributes["name"].value
        if not isinstance(op.result.type, ir.IndexType) or parse_dim(name) != symbol(name):
            raise Error("loop.symbol takes the name of one symbol and gives an index")


def _verify_load(op: ir.Operation) -> None:
    if not any(parent.name == "loop.block" for parent in ancestors(op)):
        raise Error("loop.load must stand in a loop.block")
    source = type_of(op.operands[0])
    if len(op.operands) - 1 != source.rank:
        raise Error(f"a load from {source} needs {source.rank} indices, not {len(op.operands) - 1}")
    if op.result.type != scalar_type(source.dtype):
        raise Error(f"a load from {source} gives {scalar_type(source.dtype)}, not {op.result.type}")


def _verify_block(op: ir.Operation) -> None:
    name, result = block_name(op), type_of(op.result)
    element, extents = scalar_type(result.dtype), reduction_extents(op)
    if any(isinstance(extent, int) and extent <= 0 for extent in extents):
        raise Error(f'block "{name}" has a reduction extent that is not positive')
    expected = [ir.IndexType.get()] * (result.rank + len(extents)) + [element] * bool(extents)
    if [argument.type for argument in body(op).arguments] != expected:
        raise Error(f'block "{name}" must take the arguments ({", ".join(map(str, expected))})')
    init = op.attributes.get("init")
    if extents and not (
        isinstance(init, ir.FloatAttr | ir.IntegerAttr | ir.BoolAttr) and init.type == element
    ):
        raise Error(f'block "{name}" is a reduction, so it needs an init of type {element}')
    last = terminator(body(op))
    if last.name != "vector.yield" or [value.type for value in last.operands] != [element]:
        raise Error(f'block "{name}" must end by yielding one {element}')
    for inner in nested(op)[1:]:
        with errors_at(inner.location):
            if not inner.name.startswith(_IN_BLOCKS):
                raise Error(f"{inner.name} can't stand in a block: use arith, math, scf.if and loop.load")
            if any(isinstance(value.type, ir.ShapedType) for value in inner.results):
                raise Error("a block computes on scalars")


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
