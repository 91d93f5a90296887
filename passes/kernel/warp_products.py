"""The built-in intrinsics: a warp adds a product of 16x16 tiles to 16x16 sums, on the tensor cores.

That is `ldmatrix` for each operand, and `mma.sync.m16n8k16` for each half of the columns. The sums are
plain loads and stores of the elements that the PTX ISA gives each lane. If whoever reads them later gives
each lane the same ones, `privatize-buffers` finds that they can stay in registers.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from mlir import ir
from mlir.dialects import llvm, memref, scf

from tilewright.dialects.attributes import STRING
from tilewright.dialects.indices import IndexReader, index_constant
from tilewright.dialects.loop.ops import THREAD
from tilewright.dialects.walk import create
from tilewright.symbolic import Dim, variable
from tilewright.targets.gpu import WARP

SIDE = 16


@dataclass(frozen=True)
class WarpProduct:
    """A is (m, k) and B is (k, n), unless transposed."""

    dtype: str
    transposes_a: bool
    transposes_b: bool

    @property
    def name(self) -> str:
        layout = "".join("t" if each else "n" for each in (self.transposes_a, self.transposes_b))
        return f"mma_16x16x16_{self.dtype}_{layout}"


WARP_PRODUCTS = {
    product.name: product
    for dtype in ("float16", "bfloat16")
    for product in (WarpProduct(dtype, a, b) for a in (False, True) for b in (False, True))
}


def emit_warp_product(product: WarpProduct, buffers: list[ir.Value], shapes: list[list[int]]) -> None:
    loop = scf.ForOp(index_constant(0), index_constant(WARP), index_constant(1))
    loop.attributes[f"user.{THREAD}"] = STRING.encode("threadIdx.x")
    reader, lane = IndexReader(), variable(WARP)
    reader.bind(loop.induction_variable, lane)

    def place(operand: int, row: Dim, column: Dim) -> tuple[ir.Value, list[ir.Value]]:
        indices = iter((row, column))
        return buffers[operand], [reader.emit(0 if n == 1 else next(indices)) for n in shapes[operand]]

    def fragments(operand: int, goes_down_first: bool, transposes: bool) -> list[ir.Value]:
        """Each lane points at one row of four 8x8 tiles."""
        halves = (lane // 8 % 2, lane // 16)[:: 1 if goes_down_first else -1]
        row, column = 8 * halves[0] + lane % 8, 8 * halves[1]
        ends = [memref.load(*place(operand, row, column + k)) for k in (0, 7)]
        return _load_matrices(create("loop.address", llvm.PointerType.get(3), ends), transposes)

    with ir.InsertionPoint(loop.body):
        a = fragments(0, not product.transposes_a, product.transposes_a)
        b = fragments(1, not product.transposes_b, not product.transposes_b)
        for half in range(2):
            places = [
                place(2, lane // 4 + down, 8 * half + 2 * (lane % 4) + across)
                for down in (0, 8)
                for across in (0, 1)
            ]
            sums = _multiply(product.dtype, a, b[2 * half :][:2], [memref.load(*each) for each in places])
            for value, each in zip(sums, places, strict=True):
                memref.store(value, *each)
        scf.yield_([])


def _fields(struct: ir.Value, element: ir.Type) -> list[ir.Value]:
    return [llvm.extractvalue(element, struct, [k]) for k in range(4)]


def _load_matrices(address: ir.Value, transposes: bool) -> list[ir.Value]:
    word = ir.IntegerType.get_signless(32)
    loaded = create(
        "nvvm.ldmatrix",
        llvm.StructType.get_literal([word] * 4),
        [address],
        num=ir.IntegerAttr.get(word, 4),
        layout=ir.Attribute.parse(f"#nvvm.mma_layout<{'col' if transposes else 'row'}>"),
        shape=ir.Attribute.parse("#nvvm.ld_st_matrix_shape<m = 8, n = 8>"),
        eltType=ir.Attribute.parse("#nvvm.ld_st_matrix_elt_type<b16>"),
    )
    return _fields(loaded, word)


def _multiply(
    dtype: str, a: Sequence[ir.Value], b: Sequence[ir.Value], sums: list[ir.Value]
) -> list[ir.Value]:
    operands = [*a, *b]
    if dtype == "float16":
        operands = [llvm.bitcast(ir.VectorType.get([2], ir.F16Type.get()), each) for each in operands]
    element = ir.Attribute.parse(f"#nvvm.mma_type<{dtype.replace('float', 'f')}>")
    result = create(
        "nvvm.mma.sync",
        llvm.StructType.get_literal([sums[0].type] * 4),
        [*operands, *sums],
        shape=ir.Attribute.parse("#nvvm.shape<m = 16, n = 8, k = 16>"),
        layoutA=ir.Attribute.parse("#nvvm.mma_layout<row>"),
        layoutB=ir.Attribute.parse("#nvvm.mma_layout<col>"),
        multiplicandAPtxType=element,
        multiplicandBPtxType=element,
        operandSegmentSizes=ir.DenseI32ArrayAttr.get([4, 2, 4]),
    )
    return _fields(result, sums[0].type)
