"""Finds OpenBLAS's matrix product for the compiler."""

from tilewright.runtime import cblas

PRECISIONS = cblas.PRECISIONS


def gemm(dtype: str, transpose_a: bool, transpose_b: bool) -> str:
    """The name of the batched product for this type and layout. It fails at once without OpenBLAS."""
    cblas.address(name := cblas.gemm_name(dtype, transpose_a, transpose_b))
    return name
