"""Lowers each block to a linalg.generic, which upstream's transform ops can tile and fuse.

The function keeps its signature, so its callers stay valid.
"""

from collections.abc import Sequence

from mlir import ir
from mlir.dialects import bufferization, linalg, memref, tensor

from tilewright import symbolic as sym
from tilewright.dialects.attributes import DIM, INT, STRING, STRINGS
from tilewright.dialects.indices import IndexEmitter, IndexReader
from tilewright.dialects.loop.analysis import Block, Read, Window, kernel_symbols, read_block
from tilewright.dialects.loop.arithmetic import emit_cast
from tilewright.dialects.loop.emit_scalar import emit_symbol
from tilewright.dialects.loop.ops import BLOCK, INIT, LAYOUT, PADDED, SYMBOLS, WORK, has_blocks
from tilewright.dialects.module import Module, functions
from tilewright.dialects.pointers import cast
from tilewright.dialects.types import to_storage, type_of
from tilewright.dialects.walk import body, constant, create, nested, operations, replace, terminator, users
from tilewright.passes.registry import register
from tilewright.tensor_type import TensorType

Operand = tuple[ir.Value, Window]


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
    for op in nested(function, "loop.term"):
        replace(op, op.operands[0])
    sizes, end = IndexEmitter(lambda atom: symbols[atom.name]), terminator(entry)
    for op, block in blocks:
        with ir.InsertionPoint(op), op.location:
            output = list(end.operands).index(op.result) if block.is_output else None
            lowering = _BlockLowering(op, block, stored, sizes)
            stored[op.result] = lowering.explicit(output) if block.is_explicit else lowering.computed(output)
    with ir.InsertionPoint(end), end.location:
        for position, value in enumerate(end.operands):
            end.operands[position] = _cast_to(stored[value], value.type)
    for op, _ in reversed(blocks):
        op.erase()
    function.attributes[SYMBOLS] = STRINGS.encode(names)
    function.attributes[WORK] = DIM.encode(sum(_work(block) for _, block in blocks))


def _work(block: Block) -> sym.Dim:
    """In scalar operations, roughly. An explicit block's inner loops are taken to cover its result."""
    return (sym.product(block.extents) + (block.type.size if block.is_explicit else 0)) * block.op_count


def _cast_to(value: ir.Value, result: ir.Type) -> ir.Value:
    return value if value.type == result else cast(value, result)


def _to_stored(value: ir.Value) -> ir.Value:
    return emit_cast(value, "bool", "int8") if value.type == ir.IntegerType.get_signless(1) else value


def _from_stored(value: ir.Value, dtype: str) -> ir.Value:
    return emit_cast(value, "int8", "bool") if dtype == "bool" else value


def _as_memref(tensor_type: TensorType) -> ir.Type:
    storage = to_storage(tensor_type)
    return ir.MemRefType.get(storage.shape, storage.element_type)


def _output(position: int, result: ir.Type) -> ir.Value:
    return create("loop.output", result, index=INT.encode(position))


class _BlockLowering:
    def __init__(self, op: ir.Operation, block: Block, stored: dict[ir.Value, ir.Value], sizes: IndexEmitter):
        self._op, self._block, self._stored, self._sizes = op, block, stored, sizes
        self._loads = list(zip(nested(op, "loop.load"), block.reads, strict=True))

    def computed(self, output: int | None) -> ir.Value:
        block, rank = self._block, self._block.type.rank
        if output is None or block.is_padded:
            start = self._empty(TensorType(block.extents[:rank], block.type.dtype))
        else:
            start = _output(output, to_storage(block.type))
        if block.is_empty:
            return start
        if block.is_reduction:
            init = self._op.attributes["init"]
            start = linalg.fill(_to_stored(create("arith.constant", init.type, value=init)), outs=[start])
            start.owner.attributes[INIT] = STRING.encode(block.name)
        windowed = [
            (self._stored[load.operands[0]], r.window) for load, r in self._loads if r.window is not None
        ]
        inputs = list(dict.fromkeys(windowed))
        # linalg takes its loop bounds from its operands, so an axis that indexes none needs a stand-in.
        walked = {edge for _, window in inputs for edge in window}
        if unbound := [k for k in range(rank, len(block.axes)) if block.axes[k] not in walked]:
            stand_in = self._empty(TensorType(tuple(block.extents[k] for k in unbound), "int8"))
            inputs.append((stand_in, tuple(block.axes[k] for k in unbound)))
        generic = self._generic(inputs, [(start, block.axes[:rank])])
        return self._cropped(generic) if block.is_padded else generic.result

    def _cropped(self, generic: ir.Operation) -> ir.Value:
        """`bufferize-kernels` turns the copy that this takes into tests around the stores."""
        shaped, generic.attributes[PADDED] = self._block.type, ir.UnitAttr.get()
        result, sizes = to_storage(shaped), self._dynamic_sizes(shaped)
        zeros, ones = [0] * shaped.rank, [1] * shaped.rank
        return tensor.extract_slice(result, generic.result, [], sizes, [], zeros, result.shape, ones)

    def explicit(self, output: int | None) -> ir.Value:
        """The stores go to a buffer. The generic has no result, and only gives schedules the loops."""
        block = self._block
        buffer = self._allocate(block.type) if output is None else _output(output, _as_memref(block.type))
        linalg.fill(constant(buffer.type.element_type, 0), outs=[buffer])
        for access in nested(self._op, "loop.read", "loop.write"):
            with ir.InsertionPoint(access):
                if access.name == "loop.read":
                    replace(
                        access, _from_stored(memref.load(buffer, list(access.operands)), block.type.dtype)
                    )
                else:
                    memref.store(_to_stored(access.operands[0]), buffer, list(access.operands)[1:])
                    access.erase()
        if not block.is_empty:
            self._generic([(self._allocate(TensorType(block.extents, "int8")), block.axes)], [])
        return bufferization.to_tensor(to_storage(block.type), buffer, restrict=True)

    def _dynamic_sizes(self, shaped: TensorType) -> list[ir.Value]:
        return [self._sizes(size) for size in shaped.shape if not isinstance(size, int)]

    def _empty(self, shaped: TensorType) -> ir.Value:
        return create("tensor.empty", to_storage(shaped), self._dynamic_sizes(shaped))

    def _allocate(self, shaped: TensorType) -> ir.Value:
        return memref.alloc(_as_memref(shaped), self._dynamic_sizes(shaped), [])

    def _generic(self, inputs: list[Operand], outputs: list[Operand]) -> ir.Operation:
        block, old = self._block, body(self._op)
        spatial = 0 if block.is_explicit else block.type.rank
        kinds = ["parallel"] * spatial + ["reduction"] * (len(block.axes) - spatial)
        generic = linalg.GenericOp(
            [value.type for value, _ in outputs],
            [value for value, _ in inputs],
            [value for value, _ in outputs],
            ir.ArrayAttr.get([_indexing_map(block.axes, window) for _, window in inputs + outputs]),
            ir.ArrayAttr.get([ir.Attribute.parse(f"#linalg.iterator_type<{kind}>") for kind in kinds]),
        )
        generic.attributes[BLOCK] = STRING.encode(block.name)
        if LAYOUT in self._op.attributes:
            generic.attributes[LAYOUT] = self._op.attributes[LAYOUT]
        elements = [value.type.element_type for value, _ in inputs + outputs]
        region = ir.Block.create_at_start(generic.regions[0], elements)
        with ir.InsertionPoint(region):
            for k in range(len(block.axes)):
                old.arguments[k].replace_all_uses_with(
                    create("linalg.index", ir.IndexType.get(), dim=INT.encode(k))
                )
            if block.is_reduction:
                running = _from_stored(region.arguments[len(inputs)], block.type.dtype)
                old.arguments[len(block.axes)].replace_all_uses_with(running)
            *steps, end = operations(old)
            for step in steps:
                region.append(step)
            create("linalg.yield", None, [_to_stored(value) for value in end.operands])
        for load, read in self._loads:
            source, *indices = load.operands
            with ir.InsertionPoint(load):
                if read.window is None:
                    element = tensor.extract(self._stored[source], indices)
                else:
                    edge = region.arguments[inputs.index((self._stored[source], read.window))]
                    # Canonicalization removes a plain copy, and all that a schedule says of it.
                    is_copied = any(user.name == "linalg.yield" for user in users(load.result))
                    element = _near(edge, read, indices, keep=is_copied)
                replace(load, _from_stored(element, read.type.dtype))
        return generic.operation


def _near(element: ir.Value, read: Read, indices: Sequence[ir.Value], keep: bool) -> ir.Value:
    """The element read, given the one at its window's edge. A dimension with no edge is entered at 0."""
    assert read.window is not None
    offsets = [index - (edge or 0) for index, edge in zip(read.indices, read.window, strict=True)]
    if not keep and all(offset == 0 for offset in offsets):
        return element
    values = [
        constant(value.type, n) if isinstance(n, int) else value
        for n, value in zip(offsets, indices, strict=True)
    ]
    return create("loop.neighbor", element.type, [element, *values])


def _indexing_map(axes: Sequence[sym.Expr], window: Window) -> ir.Attribute:
    results = []
    for edge in window:
        total = ir.AffineExpr.get_constant(0)
        for monomial, coefficient in sym.terms(edge or 0):
            total += (
                ir.AffineExpr.get_dim(axes.index(monomial[0].expr)) * coefficient if monomial else coefficient
            )
        results.append(total)
    return ir.AffineMapAttr.get(ir.AffineMap.get(len(axes), 0, results))
