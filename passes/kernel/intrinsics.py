"""Replaces a tile that a schedule has tensorized by the intrinsic's own code. `bufferize-kernels` does this.

The tile's operands are copied into flat vectors and its result out of one. LLVM keeps those in registers.
"""

import math
from collections.abc import Callable, Sequence

from mlir import ir
from mlir.dialects import arith, memref, scf, vector

from tilewright.dialects.attributes import STRING
from tilewright.dialects.indices import index_constant
from tilewright.dialects.loop.ops import INTRINSIC, KIND
from tilewright.dialects.walk import body, clone, operations
from tilewright.passes.kernel.blocks import ended
from tilewright.passes.kernel.warp_products import WARP_PRODUCTS, emit_warp_product
from tilewright.targets import Target


def intrinsic_attribute(source: str, shapes: Sequence[Sequence[int]]) -> ir.Attribute:
    """`shapes` are those of a full tile's operands, and last of its result."""
    sizes = ir.ArrayAttr.get([ir.DenseI64ArrayAttr.get(list(shape)) for shape in shapes])
    return ir.DictAttr.get({"source": STRING.encode(source), "shapes": sizes})


def apply_intrinsic(tile: ir.Operation, target: Target) -> None:
    """A tile at the edge, which is smaller than the intrinsic, keeps its loops."""
    mark = tile.attributes[INTRINSIC]
    del tile.attributes[INTRINSIC]
    shapes = [list(shape) for shape in mark["shapes"]]
    buffers, source = list(tile.operands), mark["source"].value
    if source in WARP_PRODUCTS and target.gpu is None:
        return
    with ir.InsertionPoint(tile), tile.location:
        is_full = arith.constant(ir.IntegerType.get_signless(1), 1)
        for buffer, shape in zip(buffers, shapes, strict=True):
            for axis, size in enumerate(shape):
                actual = memref.dim(buffer, index_constant(axis))
                is_full = arith.andi(
                    is_full, arith.cmpi(arith.CmpIPredicate.sge, actual, index_constant(size))
                )
        branch = scf.IfOp(is_full, has_else=True)
        with ir.InsertionPoint(branch.then_block):
            if source in WARP_PRODUCTS:
                emit_warp_product(WARP_PRODUCTS[source], buffers, shapes)
            else:
                _run(ir.Module.parse(source), buffers, shapes)
            scf.yield_([])
        with ir.InsertionPoint(branch.else_block):
            branch.else_block.append(tile)
            scf.yield_([])


def _run(implementation: ir.Module, buffers: list[ir.Value], shapes: list[list[int]]) -> None:
    code = body(operations(implementation.body)[0])
    # The result is also an argument if the intrinsic adds to it.
    mapping = {
        argument: vector.shape_cast(argument.type, _gather(buffer, shape))
        for argument, buffer, shape in zip(code.arguments, buffers, shapes, strict=False)
    }
    *steps, end = operations(code)
    for step in steps:
        clone(step, mapping)
    staging, flat = _staging(buffers[-1], shapes[-1])
    vector.store(vector.shape_cast(flat, mapping[end.operands[0]]), staging, [index_constant(0)])
    _for_each(shapes[-1], lambda at, offset: memref.store(memref.load(staging, [offset]), buffers[-1], at))


def _staging(buffer: ir.Value, shape: list[int]) -> tuple[ir.Value, ir.Type]:
    size, element = [math.prod(shape)], buffer.type.element_type
    return memref.alloc(ir.MemRefType.get(size, element), [], []), ir.VectorType.get(size, element)


def _gather(buffer: ir.Value, shape: list[int]) -> ir.Value:
    staging, flat = _staging(buffer, shape)
    _for_each(shape, lambda at, offset: memref.store(memref.load(buffer, at), staging, [offset]))
    return vector.load(flat, staging, [index_constant(0)])


def _for_each(shape: list[int], visit: Callable[[list[ir.Value], ir.Value], object]) -> None:
    """Loops to be unrolled, and along the last axis that has a length, vectorized."""
    last = max((axis for axis, size in enumerate(shape) if size > 1), default=None)
    place, indices, offset = ir.InsertionPoint.current, [], index_constant(0)
    for axis, size in enumerate(shape):
        with place:
            loop = scf.ForOp(index_constant(0), index_constant(size), index_constant(1))
        loop.attributes[KIND] = STRING.encode("vectorize" if axis == last else "unroll")
        place = ended(loop.body)
        indices.append(loop.induction_variable)
        with place:
            offset = arith.addi(arith.muli(offset, index_constant(size)), loop.induction_variable)
    with place:
        visit(indices, offset)
