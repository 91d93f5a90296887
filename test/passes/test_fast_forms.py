"""Convolutions, products and transposes at the sizes where their fast forms take over, against numpy."""

import re
from functools import partial

import numpy as np
import pytest

import tilewright as tw
from support import oracles
from support.graphs import assert_matches, build, check, random, type_of
from tilewright.dialects.graph import constants, contraction, elementwise, movement, window
from tilewright.targets import host_target, parse_target

# This machine, and a narrower one whose code it can run.
OLDER = "cpu:cortex-a53" if host_target().triple.startswith(("aarch64", "arm64")) else "cpu:haswell"
TARGETS = ["cpu", *([] if parse_target(OLDER).missing_features() else [OLDER])]


def geometry(rank=2, stride=1, dilation=1, pad=(1, 1), groups=1):
    steps = {"strides": [stride] * rank, "dilations": [dilation] * rank}
    return steps | {"before": [pad[0]] * rank, "after": [pad[1]] * rank, "groups": groups}


def filters(*shape):
    return random(*shape) / np.float32(np.sqrt(np.prod(shape[1:])))


def exact_conv(x, w, **attributes):
    return oracles.conv(x.astype("float64"), w.astype("float64"), **attributes).astype(x.dtype)


def conv_module(x, w, symbolic=(), **attributes):
    return build(partial(window.conv, **attributes), type_of(x, symbolic), w)


@pytest.mark.parametrize(
    ("shape", "count", "pad", "symbolic", "op", "tile", "target"),
    [
        *(((1, 43, 19, 22), 50, (1, 1), (), "winograd_input", 4, target) for target in TARGETS),
        *(((2, 29, 62, 157), 35, (1, 1), (), "conv_winograd", 4, target) for target in TARGETS),
        ((2, 40, 17, 17), 48, (0, 0), (), "winograd_input", 4, "cpu"),
        ((3, 136, 6, 6), 130, (1, 1), (), "winograd_input", 2, "cpu"),
        ((3, 176, 9, 14), 176, (2, 0), (3, 9, 14), "winograd_input", 4, "cpu"),
        ((3, 48, 9, 114), 48, (2, 0), (3, 9, 114), "conv_winograd", 4, "cpu"),
    ],
)
def test_winograd(shape, count, pad, symbolic, op, tile, target):
    x, w, attributes = random(*shape), filters(count, shape[1], 3, 3), geometry(pad=pad)
    module = conv_module(x, w, symbolic, **attributes)
    assert re.search(f"graph.{op}.*tile = {tile} ", str(tw.passes.run(module, "winograd")))
    exe = tw.compile(module, threads=2, target=target)
    for image in [x, x[:1, :, :1, :3], x[:2, :, :8, :5], x[:0]] if symbolic else [x]:
        expected = (
            exact_conv(image, w, **attributes) if len(image) else np.empty((0, count, *shape[2:]), "float32")
        )
        np.testing.assert_allclose(exe(image), expected, rtol=0, atol=2e-5, strict=True)


@pytest.mark.parametrize("symbolic", [(), (2, 19, 22)])
def test_winograd_in_groups(symbolic):
    x, w, attributes = random(2, 3 * 43, 19, 22), filters(3 * 70, 43, 3, 3), geometry(groups=3)
    module = conv_module(x, w, symbolic, **attributes)
    assert "graph.winograd_input" in str(tw.passes.run(module, "winograd"))
    result = tw.compile(module, threads=2)(x)
    np.testing.assert_allclose(result, exact_conv(x, w, **attributes), rtol=0, atol=2e-5, strict=True)


def test_winograd_takes_an_epilogue_and_an_explicit_pad():
    x, w, bias = random(1, 48, 18, 18), filters(48, 48, 3, 3), random(1, 48, 1, 1)

    def block(x, w, bias):
        padded = movement.pad(x, constants.scalar(0, "float32"), before=(0, 0, 1, 1), after=(0, 0, 1, 1))
        y = window.conv(padded, w, **geometry(pad=(0, 0)))
        return elementwise.relu(elementwise.add(elementwise.add(y, bias), x))

    module = build(block, type_of(x), w, bias)
    fused = str(tw.passes.run(module, "optimize,fuse"))
    assert "@fused_winograd_output_" in fused and "graph.pad" not in fused
    assert_matches(tw.compile(module)(x), np.maximum(exact_conv(x, w, **geometry()) + bias + x, 0))


def test_an_activation_joins_a_winograd_kernel_whose_tiles_overshoot():
    x, w, bias = random(1, 32, 90, 121), filters(32, 32, 3, 3), random(32, 1, 1)

    def block(x, w, bias):
        y = elementwise.add(window.conv(x, w, **geometry()), bias)
        return elementwise.add(elementwise.multiply(y, elementwise.sigmoid(y)), x)

    module = build(block, type_of(x), w, bias)
    assert "@fused_conv_winograd_add_sigmoid_multiply" in str(tw.passes.run(module, "optimize,fuse"))
    y = exact_conv(x, w, **geometry()) + bias
    assert_matches(tw.compile(module)(x), y / (1 + np.exp(-y)) + x)


@pytest.mark.parametrize(
    ("channels", "dtype", "attributes"),
    [
        (3, "float32", geometry()),
        (64, "float32", geometry(stride=2)),
        (64, "float32", geometry(dilation=2)),
        (64, "int32", geometry()),
        (64, "float32", geometry(groups=8)),
    ],
)
def test_other_convolutions_stay_direct(channels, dtype, attributes):
    x = random(1, channels, 28, 28, dtype=dtype)
    w = random(64, channels // attributes["groups"], 3, 3, dtype=dtype)
    assert "winograd" not in str(tw.passes.run(conv_module(x, w, **attributes), "winograd"))


def test_without_winograd_an_infinity_stays_in_its_windows():
    x, w = random(1, 48, 20, 20), filters(48, 48, 3, 3)
    x[0, 0, 5, 5] = np.inf
    with tw.passes.PassContext(disabled=["winograd"]):
        exe = tw.compile(conv_module(x, w, **geometry()))
    assert_matches(exe(x), exact_conv(x, w, **geometry()))


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    ("shape", "size", "options", "symbolic"),
    [
        ((1, 37, 9, 19), (3, 3), {}, ()),
        ((2, 32, 11, 13), (5, 5), {"stride": 2, "pad": (2, 3)}, (2, 11, 13)),
        ((1, 24, 7, 2), (3, 3), {"dilation": 2, "pad": (3, 1)}, ()),
        ((2, 16, 41), (15,), {"pad": (14, 0)}, (41,)),
    ],
)
def test_depthwise(shape, size, options, symbolic, target):
    x, w = random(*shape), filters(shape[1], 1, *size)
    attributes = geometry(len(size), groups=shape[1], **options)
    exe = tw.compile(conv_module(x, w, symbolic, **attributes), threads=2, target=target)
    assert_matches(exe(x), exact_conv(x, w, **attributes))


@pytest.mark.parametrize(("fill", "before"), [(1, (0, 0, 1)), (0, (0, 0, -1)), (0, (1, 0, 0))])
def test_only_zeros_around_the_image_become_padding(fill, before):
    x, w, attributes = random(1, 8, 9), filters(8, 1, 3), geometry(1, groups=8)

    def function(x, w):
        padded = movement.pad(x, constants.scalar(fill, "float32"), before=before, after=(0, 0, 0))
        return window.conv(padded, w, **attributes)

    padded = np.pad(x, [(max(n, 0), 0) for n in before], constant_values=fill)[..., max(-before[2], 0) :]
    check(function, lambda *_: exact_conv(padded, w, **attributes), x, w)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(("depth", "columns"), [(300, 700), (9001, 70)])
def test_products_whose_panels_outgrow_the_cache(depth, columns, target):
    """Rows in several bands, the last of them short; and with the greater depth, sums in several passes."""
    a, b = random(1003, depth), filters(columns, depth).T.copy()
    expected = (a.astype("float64") @ b).astype("float32")
    exe = tw.compile(build(contraction.matmul, type_of(a, [1003]), b), threads=2, target=target)
    for rows in 0, 1, 16, 50, 1003:
        assert_matches(exe(a[:rows]), expected[:rows])
    exe = tw.compile(build(contraction.matmul, type_of(a), b), threads=2, target=target)
    assert_matches(exe(a), expected)


@pytest.mark.parametrize("columns", [2, 3, 10, 27])
def test_products_of_few_columns(columns):
    a, b = random(21, 300), filters(columns, 300).T.copy()
    exe = check(contraction.matmul, np.matmul, a, b, symbolic=[21])
    # A masked store in the loop means that the sums have left the registers, which is 20 times slower.
    assert not any("masked.store" in text for text in exe.source("llvm"))


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    ("shape", "dtype", "symbolic"),
    [
        ((2, 37, 50), "float32", ()),
        ((2, 37, 50), "float32", (37, 50)),
        ((1, 7, 32), "float64", ()),
        ((1, 70, 19), "int8", ()),
    ],
)
def test_transposes(shape, dtype, symbolic, target):
    function, oracle = (partial(module.transpose, axes=(0, 2, 1)) for module in (movement, np))
    check(function, oracle, random(*shape, dtype=dtype), symbolic=symbolic, target=target, threads=2)


def test_a_symbolic_image_needs_no_scratch():
    """The sums stay in their tile, although the number of rows is a product of quotients."""
    x, w, attributes = random(2, 3, 9, 14), filters(20, 3, 3, 3), geometry(stride=2)
    exe = tw.compile(conv_module(x, w, (2, 9, 14), **attributes))
    assert_matches(exe(x), exact_conv(x, w, **attributes))
    assert not any(re.search("@malloc|@aligned_alloc", text) for text in exe.source("llvm"))


@pytest.mark.parametrize("symbolic", [(), (7,)])
@pytest.mark.parametrize("name", ["window_max", "window_sum"])
def test_a_pool_skips_the_offsets_that_are_always_padding(name, symbolic):
    x, steps = random(1, 7, 24), {"strides": (1, 3, 1), "dilations": (1, 2, 1), "before": (0, 2, 0)}

    def pool(module, size):
        return partial(getattr(module, name), window=(1, size, 1), after=(0, 2 * size - 3, 0), **steps)

    # In full, the larger window would take hours.
    check(pool(window, 10**12), pool(oracles, 20), x, symbolic=symbolic)


@pytest.mark.parametrize(
    ("shape", "w", "attributes", "symbolic", "kernels"),
    [
        ((2, 3, 9, 53), filters(20, 3, 3, 3), geometry(stride=2), (), 2),
        ((1, 18, 7, 61), filters(38, 9, 3, 3), geometry(stride=2, pad=(0, 1), groups=2), (7, 61), 3),
        ((2, 9, 101), filters(17, 9, 4), geometry(rank=1, dilation=2, pad=(5, 3)), (), 3),
    ],
    ids=["first layer", "strided", "dilated"],
)
def test_padding_that_is_not_copied(shape, w, attributes, symbolic, kernels):
    x = random(*shape)
    module = conv_module(x, w, symbolic, **attributes)
    text = str(tw.passes.run(module, "optimize,fuse"))
    assert "conv_padded" in text and '"graph.pad"' not in text and text.count(" call @") == kernels
    exe = tw.compile(module, threads=2)
    for image in [x, x[:, :, :2, :2], x[:, :, :6, :14]] if symbolic else [x]:
        assert_matches(exe(image), exact_conv(image, w, **attributes))


@pytest.mark.parametrize("symbolic", [(), (800,)])
def test_prefetching_leaves_no_test_for_padding_among_the_sums(symbolic):
    x, w, attributes = random(1, 128, 800), filters(128, 128, 7), geometry(rank=1, pad=(3, 3))
    module = conv_module(x, w, symbolic, **attributes)
    assert_matches(tw.compile(module, threads=2)(x), exact_conv(x, w, **attributes))
    kernels = tw.compile(module, target="cpu:skylake-avx512").source("llvm")
    (text,) = [text for text in kernels if "llvm.prefetch" in text]
    # A tile's six rows in one block, since LLVM fuses no product with a sum in another.
    assert any(b.count(" = fmul ") >= 6 and b.count(" = fadd ") >= 6 for b in text.split("\n\n"))


@pytest.mark.parametrize(("symbolic", "is_fused"), [((), True), ((21, 23), False)])
def test_colours_are_read_from_their_planes_if_those_have_a_known_size(symbolic, is_fused):
    x, w, attributes = random(1, 3, 21, 23), filters(32, 3, 7, 7), geometry(stride=2, pad=(3, 3))
    module = conv_module(x, w, symbolic, **attributes)
    assert ("@fused_transpose_conv" in str(tw.passes.run(module, "optimize,fuse"))) == is_fused
    assert_matches(tw.compile(module)(x), exact_conv(x, w, **attributes))


def test_short_rows_keep_their_padded_copy():
    module = conv_module(random(1, 16, 14, 14), filters(16, 16, 3, 3), **geometry(stride=2))
    assert '"graph.pad"' in str(tw.passes.run(module, "optimize"))
