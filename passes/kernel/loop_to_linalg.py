"""Lowers each block to a linalg.generic on tensors, which upstream's transform ops can tile and fuse.

The function keeps its signature, so its callers stay valid.
"""

from mlir import ir
from mlir.dialects import linalg, tensor

from tilewright import symbolic as sym
from tilewright.dialects.attributes import DIM, INT, STRING
from tilewright.dialects.indices import IndexEmitter, IndexReader
from tilewright.dialects.loop.analysis import Block, kernel_symbols, read_block
from tilewright.dialects.loop.arithmetic import emit_cast
from tilewright.dialects.loop.emit import emit_symbol
from tilewright.dialects.loop.ops import BLOCK, INIT, SYMBOLS, WORK, has_blocks
from tilewright.dialects.module import Module, functions
from tilewright.dialects.pointers import cast
from tilewright.dialects.types import storage_type, to_storage, type_of
from tilewright.dialects.walk import body, create, nested, operations, replace, terminator
from tilewright.passes.registry import register
from tilewright.tensor_type import TensorType

Projection = tuple[int | None, ...]


@register("loop-to-linalg")
def loop_to_linalg(module: Module) -> None:
    """Lower the blocks of loop functions to linalg on tensors."""
    for function in functions(module).values():
        if has_blocks(function):
            lower_function(function)


def lower_function(function: ir.Operation) -> None:
    entry, names = body(function), kernel_symbols(function)
    blocks = [(op, read_block(op, IndexReader())) for op in nested(function, "loop.block")]
    old_symbols = nested(function, "loop.symbol")
    with ir.InsertionPoint.at_block_begin(entry), function.location:
        symbols = {name: emit_symbol(name) for name in names}
        stored = {value: _cast_to(value, to_storage(type_of(value))) for value in entry.arguments}
    for op in old_symbols:
        replace(op, symbols[op.attributes["name"].value])
    sizes = IndexEmitter(lambda atom: symbols[atom.name])
    end = terminator(entry)
    for op, block in blocks:
        with ir.InsertionPoint(op), op.location:
            start = _destination(
                block, list(end.operands).index(op.result) if block.is_output else None, sizes
            )
            stored[op.result] = _generic(op, block, _initialised(op, block, start), stored, sizes)
    with ir.InsertionPoint(end), end.location:
        for position, value in enumerate(end.operands):
            end.operands[position] = _cast_to(stored[value], value.type)
    for op, _ in reversed(blocks):
        op.erase()
    function.attributes[SYMBOLS] = ir.ArrayAttr.get([STRING.encode(name) for name in names])
    function.attributes[WORK] = DIM.encode(sum(sym.product(b.extents) * b.op_count for _, b in blocks))


def _cast_to(value: ir.Value, result: ir.Type) -> ir.Value:
    return value if value.type == result else cast(value, result)


def _empty(shape: TensorType, sizes: IndexEmitter) -> ir.Value:
    return create(
        "tensor.empty", to_storage(shape), [sizes(n) for n in shape.shape if not isinstance(n, int)]
    )


def _destination(block: Block, output: int | None, sizes: IndexEmitter) -> ir.Value:
    if output is None:
        return _empty(block.type, sizes)
    return create("loop.output", to_storage(block.type), index=INT.encode(output))


def _initialised(op: ir.Operation, block: Block, destination: ir.Value) -> ir.Value:
    if not block.is_reduction:
        return destination
    init = op.attributes["init"]
    fill = linalg.fill(_to_stored(create("arith.constant", init.type, value=init)), outs=[destination])
    fill.owner.attributes[INIT] = STRING.encode(block.name)
    return fill


def _to_stored(value: ir.Value) -> ir.Value:
    return emit_cast(value, "bool", "int8") if value.type == ir.IntegerType.get_signless(1) else value


def _from_stored(value: ir.Value, dtype: str) -> ir.Value:
    return emit_cast(value, "int8", "bool") if dtype == "bool" else value


def _generic(
    op: ir.Operation, block: Block, start: ir.Value, stored: dict[ir.Value, ir.Value], sizes: IndexEmitter
) -> ir.Value:
    loads, rank = list(zip(nested(op, "loop.load"), block.reads, strict=True)), block.type.rank
    inputs: list[tuple[ir.Value, Projection]] = list(
        dict.fromkeys(
            (stored[load.operands[0]], r.projection) for load, r in loads if r.projection is not None
        )
    )
    # linalg takes its loop bounds from its operands, so an axis that indexes none needs a stand-in.
    walked = {axis for _, projection in inputs for axis in projection}
    if unbound := tuple(axis for axis in range(rank, len(block.axes)) if axis not in walked):
        window = TensorType(tuple(block.extents[axis] for axis in unbound), "int8")
        inputs.append((_empty(window, sizes), unbound))
    projections = [*(projection for _, projection in inputs), tuple(range(rank))]
    kinds = ["parallel"] * rank + ["reduction"] * (len(block.axes) - rank)
    generic = linalg.GenericOp(
        [start.type],
        [value for value, _ in inputs],
        [start],
        ir.ArrayAttr.get([_indexing_map(len(block.axes), projection) for projection in projections]),
        ir.ArrayAttr.get([ir.Attribute.parse(f"#linalg.iterator_type<{kind}>") for kind in kinds]),
    )
    generic.attributes[BLOCK] = STRING.encode(block.name)
    elements = [value.type.element_type for value, _ in inputs] + [storage_type(block.type.dtype)]
    region, old = ir.Block.create_at_start(generic.regions[0], elements), body(op)
    with ir.InsertionPoint(region):
        for axis in range(len(block.axes)):
            old.arguments[axis].replace_all_uses_with(
                create("linalg.index", ir.IndexType.get(), dim=INT.encode(axis))
            )
        if block.is_reduction:
            running = _from_stored(region.arguments[len(inputs)], block.type.dtype)
            old.arguments[len(block.axes)].replace_all_uses_with(running)
        *steps, end = operations(old)
        for step in steps:
            region.append(step)
        create("linalg.yield", None, [_to_stored(end.operands[0])])
    for load, read in loads:
        source, *indices = load.operands
        with ir.InsertionPoint(load):
            if read.projection is None:
                element = tensor.extract(stored[source], indices)
            else:
                element = region.arguments[inputs.index((stored[source], read.projection))]
            replace(load, _from_stored(element, read.type.dtype))
    return generic.result


def _indexing_map(axes: int, projection: Projection) -> ir.Attribute:
    results = [ir.AffineExpr.get_constant(0) if k is None else ir.AffineExpr.get_dim(k) for k in projection]
    return ir.AffineMapAttr.get(ir.AffineMap.get(axes, 0, results))
