"""The default rules for GPUs: each kernel class gives numpy's result, with the instructions meant for it."""

import re

import ml_dtypes
import numpy as np
import pytest

import tilewright as tw
from support import oracles
from support.graphs import assert_matches, build, check, random, type_of
from support.ptxas import assemble
from tilewright.dialects.graph import constants
from tilewright.dialects.graph.contraction import matmul
from tilewright.dialects.graph.elementwise import add, multiply
from tilewright.dialects.graph.movement import transpose
from tilewright.dialects.graph.reduction import cumsum, reduce_max, reduce_sum, softmax
from tilewright.dialects.graph.window import conv
from tilewright.runtime.gpu.emulated import emulated_device
from tilewright.schedule.gpu import products
from tilewright.schedule.gpu.product_tiles import ProductSizes, fitting_tiles
from tilewright.targets.gpu import GPUS

EMULATED = "cuda-emulated"


@pytest.fixture(autouse=True)
def no_bank_conflicts():
    before = (emulator := emulated_device()._emulator).bank_conflicts
    yield
    assert emulator.bank_conflicts == before


def ptx_of(executable):
    """Which ptxas takes, with everything in registers."""
    texts = executable.source("ptx")
    for text in texts:
        assert not [use for use in assemble(text).values() if use.spilled_bytes or use.stack_bytes]
    return "\n".join(texts)


def exact(*shape, dtype="float32", seed=0):
    """Small whole numbers, whose sums round alike in any order."""
    return (random(*shape, dtype="int32", seed=seed) // 3).astype(dtype)


def product(a, b):
    return (a.astype("float64") @ b.astype("float64")).astype(a.dtype)


def test_elementwise_kernels_use_whole_vectors():
    exe = check(add, np.add, random(7, 64), random(64), symbolic=[7], target=EMULATED)
    assert set(re.findall(r"\b(?:ld|st)\.global\S*", ptx_of(exe))) == {
        "ld.global.nc.v4.b32",
        "st.global.v4.b32",
    }


def test_a_transpose_goes_through_shared_memory():
    exe = check(lambda x: transpose(x, axes=(0, 2, 1)), lambda x: x.mT, random(2, 45, 70), target=EMULATED)
    assert "st.shared" in ptx_of(exe)


@pytest.mark.parametrize(("shape", "symbolic"), [((5, 384), []), ((3, 77), [3, 77]), ((300, 6), [])])
def test_softmax(shape, symbolic):
    x = random(*shape)
    exe = check(
        lambda x: softmax(x, axis=1), lambda x: oracles.softmax(x, 1), x, symbolic=symbolic, target=EMULATED
    )
    assert ("shfl.sync" in ptx_of(exe)) == (shape[1] > 16)


@pytest.mark.parametrize(
    ("shape", "axes", "dtype"),
    [
        ((70001,), (0,), "int64"),
        ((2100, 9), (0,), "float64"),
        pytest.param((8200, 1024), (0,), "int32", marks=pytest.mark.models),
        ((3, 50, 5, 8), (1, 3), "int8"),
    ],
)
def test_reductions_of_a_few_long_rows(shape, axes, dtype):
    def oracle(x):
        return x.sum(axes, dtype, keepdims=True), x.max(axes, keepdims=True)

    x = random(*shape, dtype=dtype)
    check(lambda x: (reduce_sum(x, axes=axes), reduce_max(x, axes=axes)), oracle, x, target=EMULATED)


def test_a_scan_starts_from_zeros():
    check(lambda x: cumsum(x, axis=1), lambda x: x.cumsum(1), random(3, 9, 70), symbolic=[9], target=EMULATED)


@pytest.mark.parametrize(
    ("dtype", "layout", "sizes"),
    [
        ("float16", "nn", (70, 40, 200)),
        ("float16", "tt", (33, 25, 17)),
        (ml_dtypes.bfloat16, "nt", (70, 24, 96)),
        (ml_dtypes.bfloat16, "tn", (8, 8, 70)),
        ("float32", "nn", (70, 40, 100)),
        ("float32", "tt", (33, 25, 70)),
        ("int32", "nt", (5, 3, 9)),
    ],
)
def test_products_in_every_layout(dtype, layout, sizes):
    rows, columns, depth = sizes
    a, b = exact(rows, depth, dtype=dtype), exact(depth, columns, dtype=dtype, seed=1)
    stored = [x.T.copy() if letter == "t" else x for x, letter in zip((a, b), layout, strict=True)]

    def function(*operands):
        pairs = zip(operands, layout, strict=True)
        return matmul(*(transpose(x, axes=(1, 0)) if letter == "t" else x for x, letter in pairs))

    ptx = ptx_of(check(function, lambda *_: product(a, b), *stored, symbolic=[70], target=EMULATED))
    assert ("mma.sync" in ptx) == ("ldmatrix" in ptx) == (a.itemsize == 2)
    assert "cp.async" in ptx or layout != "nn"


def all_tiles():
    for dtype in "float16", "float32":
        sizes = ProductSizes(1, 1, 1, 1, np.dtype(dtype).itemsize, 4, dtype == "float16", is_gathered=False)
        for number, tile in enumerate(fitting_tiles(sizes, GPUS["sm_80"])):
            yield pytest.param(dtype, tile, marks=[pytest.mark.models] * ((dtype, number) != ("float16", 0)))


@pytest.mark.parametrize(("dtype", "tile"), list(all_tiles()), ids=str)
def test_every_tile_keeps_its_epilogue_in_registers(dtype, tile):
    a, b = exact(tile.rows + 3, 5 * tile.depth, dtype=dtype), exact(5 * tile.depth, 72, dtype=dtype, seed=1)
    sch = tw.Schedule(tw.passes.run(build(matmul, type_of(a), type_of(b)), "fuse,legalize"))
    _, model, _ = sch._block(sch.get_block("matmul", "fused_matmul"))
    products.tile_product(
        sch, "fused_matmul", products.find_product(model, [*model.blocks.values()][-1]), tile
    )
    exe = tw.compile(sch.mod, EMULATED)
    assert_matches(exe(a, b), product(a, b))
    assert "st.shared" not in ptx_of(exe)


@pytest.mark.parametrize(
    ("dtype", "channels", "groups"), [("float16", 16, 1), ("float32", 6, 2), ("float32", 4, 4)]
)
def test_convolutions_with_padding(dtype, channels, groups):
    steps = {"strides": (2, 1), "dilations": (1, 2), "before": (1, 2), "after": (0, 1), "groups": groups}
    x, w = (
        exact(2, channels, 9, 7, dtype=dtype),
        exact(4 if groups == 4 else 24, channels // groups, 3, 3, dtype=dtype),
    )
    module = build(lambda x, w: conv(x, w, **steps), type_of(x, [9]), w)
    exe = tw.compile(module, EMULATED)
    assert_matches(exe(x), oracles.conv(x.astype("float32"), w.astype("float32"), **steps).astype(dtype))
    assert ("mma.sync" in ptx_of(exe)) == (dtype == "float16")


@pytest.mark.parametrize(("dtype", "length", "symbolic"), [("float32", 150, [150]), ("float16", 40, [])])
def test_attention_is_one_kernel_with_no_scores_in_global_memory(dtype, length, symbolic):
    def attention(q, k, v, mask):
        scores = multiply(matmul(q, transpose(k, axes=(0, 2, 1))), constants.scalar(0.25, dtype))
        return matmul(softmax(add(scores, mask), axis=2), v)

    def oracle(*arrays):
        q, k, v, mask = (x.astype("float64") for x in arrays)
        return (oracles.softmax(q @ k.mT * 0.25 + mask, 2) @ v).astype(dtype)

    mask = np.triu(np.full((length, length), -np.inf, dtype), 1)
    arrays = [*(random(2, length, 32, dtype=dtype, seed=seed) for seed in range(3)), mask]
    ptx_of(check(attention, oracle, *arrays, symbolic=symbolic, target=EMULATED))
    optimized = str(tw.passes.run(build(attention, *map(type_of, arrays)), "optimize", target=EMULATED))
    assert "graph.attention" in optimized and "graph.softmax" not in optimized
