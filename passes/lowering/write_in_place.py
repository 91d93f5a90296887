"""The memory of `graph.write`: copies that keep old contents readable, or a kernel that writes in place."""

from collections.abc import Collection, Mapping

from mlir import ir

from tilewright.dialects.functions import callee_name, result_types
from tilewright.dialects.graph import in_place, structure
from tilewright.dialects.graph.movement import reshape
from tilewright.dialects.loop.analysis import flat_index, read_blocks
from tilewright.dialects.loop.ops import CHECKED, has_blocks
from tilewright.dialects.types import type_of
from tilewright.dialects.walk import body, nested, operations, producer, replace
from tilewright.passes.lowering.aliases import BORROWERS, VIEWS, readers, viewed


def keep_old_contents(function: ir.Operation) -> None:
    """Give readers a copy wherever one of them runs after the write. Fusion may have moved it there."""
    position = _positions(function)
    for op in nested(function, in_place.WRITE):
        old = op.operands[0]
        source = producer(old)
        if (source is not None and source.name != in_place.WRITE) or _is_done_by(old, op, position):
            continue
        readers = [(use.owner, use.operand_number) for use in old.uses]
        start = ir.InsertionPoint.after(source) if source else ir.InsertionPoint.at_block_begin(op.block)
        with start, op.location:
            copy = structure.build("alloc", type_of(old))
            in_place.write(copy, old, (0,) * type_of(old).rank)
        for reader, number in readers:
            reader.operands[number] = copy
        op.operands[0] = old
        position = _positions(function)  # An op's hash changes with its operands.


def _positions(function: ir.Operation) -> dict[ir.Operation, int]:
    return {op: index for index, op in enumerate(operations(body(function)))}


def _is_done_by(old: ir.Value, write: ir.Operation, position: dict[ir.Operation, int]) -> bool:
    """Whether all that reads this memory has finished, and keeps no hold on it, once the write starts."""
    pending = [old]
    while pending:
        for use in pending.pop().uses:
            user = use.owner.operation
            if structure.is_tuple(user) or user.name in VIEWS:
                pending.append(user.result)
            elif user == write and use.operand_number == 0:
                continue
            elif user.name not in BORROWERS or position[user] >= position[write]:
                return False
    return True


def write_directly(function: ir.Operation, kernels: Mapping[str, ir.Operation]) -> None:
    """Give a kernel whose result replaces an input that input's memory. The write then copies nothing."""
    for op in filter(in_place.is_whole, nested(function, in_place.WRITE)):
        buffer, values = op.operands[0], viewed(op.operands[1])
        allocation, launch = producer(values), _launch_before(op)
        if allocation is None or allocation.name != "graph.alloc" or launch is None:
            continue
        *inputs, result = structure.elements(launch.operands[0])
        shared = [k for k, value in enumerate(inputs) if _memory(value) == _memory(buffer)]
        if result != values or not _can_overwrite(kernels[callee_name(launch)], shared):
            continue
        later = in_place.writes_to(op.result)
        if all(
            reader.name in BORROWERS and all(reader.is_before_in_block(write) for write in later)
            for reader in readers(values)
        ):
            with ir.InsertionPoint(allocation), allocation.location:
                replace(allocation, reshape(buffer, shape=type_of(values).shape))


def _memory(value: ir.Value) -> ir.Value:
    op = producer(value := viewed(value))
    return _memory(op.operands[0]) if op is not None and op.name == in_place.WRITE else value


def is_input(value: ir.Value) -> bool:
    return producer(_memory(value)) is None


def _launch_before(op: ir.Operation) -> ir.Operation | None:
    """The launch that reads or writes this write's values, if nothing runs between the two."""
    found = [each for each in readers(viewed(op.operands[1])) if each.is_before_in_block(op)]
    if len(found) != 1 or found[0].name != "graph.launch":
        return None
    steps = operations(op.block)
    between = steps[steps.index(found[0]) + 1 : steps.index(op)]
    return found[0] if all(each.name in ("graph.reshape", "graph.shape") for each in between) else None


def _can_overwrite(kernel: ir.Operation, arguments: Collection[int]) -> bool:
    """Whether each element of these inputs is only read to compute the result's element in the same place."""
    if CHECKED not in kernel.attributes or not has_blocks(kernel) or len(result_types(kernel)) != 1:
        return False
    return all(
        block.is_output
        and not (block.is_reduction or block.is_explicit)
        and read.address
        == flat_index(
            tuple(a if n != 1 else 0 for a, n in zip(block.axes, block.extents, strict=True)),
            block.type.shape,
        )
        for block in read_blocks(kernel)
        for read in block.reads
        if read.argument in arguments
    )
