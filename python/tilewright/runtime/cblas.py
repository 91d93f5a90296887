"""OpenBLAS's matrix product, as external functions that compiled code calls with no Python in between."""

import functools
import importlib
import itertools
import string

from tilewright.errors import Error
from tilewright.runtime.resident import load_resident

# BLAS's letter and LLVM's type.
PRECISIONS = {"float32": ("s", "float"), "float64": ("d", "double")}
_ROW_MAJOR, _AS_IS, _TRANSPOSED = 101, 111, 112

# The buffers are a, b and c, each with three axes. A batch of 1 in a or b serves all of c's.
_ADAPTER = string.Template("""
declare void @$gemm(i32, i32, i32, i32, i32, i32, $real, ptr, i32, ptr, i32, $real, ptr, i32)

define internal i64 @size(ptr %dims, i64 %position) {
  %place = getelementptr i64, ptr %dims, i64 %position
  %size = load i64, ptr %place
  ret i64 %size
}

; BLAS refuses a row length of 0, even for an empty matrix.
define internal i32 @row_length(ptr %dims, i64 %position) {
  %size = call i64 @size(ptr %dims, i64 %position)
  %length = call i64 @llvm.smax.i64(i64 %size, i64 1)
  %narrow = trunc i64 %length to i32
  ret i32 %narrow
}

define internal ptr @matrix(ptr %data, ptr %dims, i64 %buffer, i64 %batch) {
  %first = mul i64 %buffer, 3
  %own = getelementptr i64, ptr %dims, i64 %first
  %count = call i64 @size(ptr %own, i64 0)
  %rows = call i64 @size(ptr %own, i64 1)
  %columns = call i64 @size(ptr %own, i64 2)
  %shared = icmp eq i64 %count, 1
  %which = select i1 %shared, i64 0, i64 %batch
  %elements = mul i64 %rows, %columns
  %offset = mul i64 %which, %elements
  %place = getelementptr ptr, ptr %data, i64 %buffer
  %start = load ptr, ptr %place
  %matrix = getelementptr $real, ptr %start, i64 %offset
  ret ptr %matrix
}

define i32 @adapter(ptr %data, ptr %dims) {
entry:
  %batches = call i64 @size(ptr %dims, i64 6)
  %m = call i64 @size(ptr %dims, i64 7)
  %n = call i64 @size(ptr %dims, i64 8)
  %k = call i64 @size(ptr %dims, i64 $depth_position)
  %mn = or i64 %m, %n
  %mnk = or i64 %mn, %k
  %fits = icmp ule i64 %mnk, 2147483647
  %m32 = trunc i64 %m to i32
  %n32 = trunc i64 %n to i32
  %k32 = trunc i64 %k to i32
  %lda = call i32 @row_length(ptr %dims, i64 2)
  %ldb = call i32 @row_length(ptr %dims, i64 5)
  %ldc = call i32 @row_length(ptr %dims, i64 8)
  br i1 %fits, label %test, label %too_large
test:
  %batch = phi i64 [0, %entry], [%next, %multiply]
  %more = icmp slt i64 %batch, %batches
  br i1 %more, label %multiply, label %done
multiply:
  %a = call ptr @matrix(ptr %data, ptr %dims, i64 0, i64 %batch)
  %b = call ptr @matrix(ptr %data, ptr %dims, i64 1, i64 %batch)
  %c = call ptr @matrix(ptr %data, ptr %dims, i64 2, i64 %batch)
  call void @$gemm(i32 $order, i32 $layout_a, i32 $layout_b, i32 %m32, i32 %n32, i32 %k32,
                   $real 1.0, ptr %a, i32 %lda, ptr %b, i32 %ldb, $real 0.0, ptr %c, i32 %ldc)
  %next = add i64 %batch, 1
  br label %test
done:
  ret i32 0
too_large:
  ret i32 1
}
""")


def gemm_name(dtype: str, transpose_a: bool, transpose_b: bool) -> str:
    """As in "cblas.sgemm.nt". Saved models hold these names."""
    return f"cblas.{PRECISIONS[dtype][0]}gemm.{'nt'[transpose_a]}{'nt'[transpose_b]}"


FUNCTIONS = {gemm_name(*each): each for each in itertools.product(PRECISIONS, (False, True), (False, True))}


def address(name: str) -> int:
    try:
        importlib.import_module("scipy_openblas32")  # This loads the library where the linker finds it.
    except ImportError:
        raise Error("-libs=cblas needs OpenBLAS: pip install 'tilewright[blas]'") from None
    return _adapter(*FUNCTIONS[name])


@functools.cache
def _adapter(dtype: str, transpose_a: bool, transpose_b: bool) -> int:
    letter, real = PRECISIONS[dtype]
    text = _ADAPTER.substitute(
        gemm=f"scipy_cblas_{letter}gemm",
        real=real,
        order=_ROW_MAJOR,
        layout_a=_TRANSPOSED if transpose_a else _AS_IS,
        layout_b=_TRANSPOSED if transpose_b else _AS_IS,
        depth_position=1 if transpose_a else 2,
    )
    return load_resident(text, ["adapter"])["adapter"]
