"""Small helpers for making and finding ops of any dialect."""

from collections.abc import Iterator, Sequence
from typing import Any

from mlir import ir

_ERASABLE = ("affine.", "arith.", "math.", "memref.", "vector.")


def create(name: str, result: ir.Type | None, operands: Sequence[ir.Value] = (), /, **attributes: Any) -> Any:
    """Make an op at the insertion point. Return its result, or the op if it has none."""
    op = ir.Operation.create(name, [] if result is None else [result], list(operands), attributes)
    return op.operation if result is None else op.result


def number_attribute(scalar: ir.Type, value: float) -> ir.Attribute:
    if isinstance(scalar, ir.FloatType):
        return ir.FloatAttr.get(scalar, float(value))
    # MLIR takes the two's complement pattern, which a large unsigned value has to be folded into.
    half = 1 << ((scalar.width if isinstance(scalar, ir.IntegerType) else 64) - 1)
    return ir.IntegerAttr.get(scalar, (int(value) + half) % (2 * half) - half)


def constant(result: ir.Type, value: float) -> ir.Value:
    """A scalar, or a vector with `value` in every lane."""
    if isinstance(result, ir.VectorType):
        lanes = ir.DenseElementsAttr.get_splat(result, number_attribute(result.element_type, value))
        return create("arith.constant", result, value=lanes)
    return create("arith.constant", result, value=number_attribute(result, value))


def body(op: ir.Operation, region: int = 0) -> ir.Block:
    return op.regions[region].blocks[0]


def operations(block: ir.Block) -> list[ir.Operation]:
    """A snapshot, so that the caller may insert and erase while it iterates."""
    return [op.operation for op in block.operations]


def terminator(block: ir.Block) -> ir.Operation:
    return block.operations[len(block.operations) - 1].operation


def nested(root: ir.Operation, *names: str) -> list[ir.Operation]:
    """The ops under `root`, itself included, outer ones first. With names, only ops of those names."""
    found, advance = [], ir.WalkResult.ADVANCE

    def visit(op: ir.Operation) -> ir.WalkResult:
        if not names or op.name in names:
            found.append(op)
        return advance

    try:
        root.walk(visit, ir.WalkOrder.PRE_ORDER)
    except RuntimeError as error:
        # The bindings keep only the text of an exception in the callback.
        if "KeyboardInterrupt" in str(error):
            raise KeyboardInterrupt from None
        raise
    return found


def ancestors(op: ir.Operation) -> Iterator[ir.Operation]:
    while (op := op.parent) is not None:
        yield op


def producer(value: ir.Value) -> ir.Operation | None:
    """The op that defines `value`, or None for a block's argument."""
    owner = value.owner
    return None if isinstance(owner, ir.Block) else owner.operation


def defining_op(value: ir.Value) -> ir.Operation:
    """For a value that is known to be no block's argument."""
    return value.owner.operation


def users(value: ir.Value) -> list[ir.Operation]:
    return [use.owner.operation for use in value.uses]


def is_unused(op: ir.Operation) -> bool:
    return all(next(iter(result.uses), None) is None for result in op.results)


def replace(op: ir.Operation, value: ir.Value) -> None:
    op.result.replace_all_uses_with(value)
    op.erase()


def clone(op: ir.Operation, mapping: dict[ir.Value, ir.Value]) -> ir.Operation:
    """Copy `op` to the insertion point, reading mapped values, and add its results to the mapping."""
    copy = op.clone().operation
    for inner in nested(copy) if len(copy.regions) else [copy]:
        for position, operand in enumerate(inner.operands):
            if operand in mapping:
                inner.operands[position] = mapping[operand]
    mapping.update(zip(op.results, copy.results, strict=True))
    return copy


def erase_body(block: ir.Block) -> None:
    for op in reversed(operations(block)):
        op.erase()


def erase_unused_arithmetic(root: ir.Operation) -> None:
    """Unlike canonicalization, this leaves all that is used as it is."""
    for op in reversed(nested(root)):
        if op.name.startswith(_ERASABLE) and len(op.results) and is_unused(op):
            op.erase()


def erase_unused_results(root: ir.Operation) -> None:
    """Upstream keeps a linalg op or a loop that has one of our ops in it, as it can't know their effects."""
    for op in reversed(nested(root)):
        on_tensors = len(op.results) and all(isinstance(r.type, ir.RankedTensorType) for r in op.results)
        if op.name.startswith(("linalg.", "scf.for", "tensor.")) and on_tensors and is_unused(op):
            op.erase()
