"""Each family of ops against eager PyTorch. The cases that are marked `models` repeat kinds in more forms."""

import math

import pytest
import torch
from torch.export import Dim

from support.torch_cases import check, normal
from tilewright.frontends.torch.decompositions import adjusted
from tilewright.frontends.torch.ops import CONVERTERS

EDGES = torch.tensor([-math.inf, -7.5, -2.5, -1, -0.3, -0.0, 1e-7, 0.5, 1, 1.5, 8, 100, math.inf, math.nan])
NUMBERS = {
    "e": EDGES,
    "x": normal(2, 4) * 3,
    "i": torch.tensor([[-7, 7, -8, 2**53 + 1], [5, -1, 0, 3]]),
    "j": torch.tensor([2, -2, 3, -5], dtype=torch.int32),
    "u": torch.tensor([0, 3, 200, 255], dtype=torch.uint8),
    "b": torch.tensor([True, False, True, False]),
    "h": normal(4, dtype=torch.float16),
    "g": normal(2, 4, dtype=torch.bfloat16),
    "d": torch.tensor(0.1, dtype=torch.float64),
}
TENSORS = {
    "x": normal(3, 4, 5),
    "m": normal(4, 5),
    "v": normal(5),
    "s": normal(),
    "z": normal(0, 5),
    "t": torch.tensor([[2.0, math.nan, 2, -1, 7], [1, 1, 0, 1, 0]]),
    "k": torch.tensor([[0, 2, 1], [2, 2, 0]]),
    "r": torch.tensor([2, -1, 0]),
    "i": torch.tensor([[3, -7, 100, 100], [0, 0, 0, 1]], dtype=torch.int8),
    "b": normal(3, 4) > 0,
}
LAYERS = {
    "x": normal(2, 4, 7, 6),
    "w": normal(4, 2, 3, 3) / 4,
    "c": normal(4),
    "p": normal(4).abs() + 0.5,
    "m": normal(5, 6) / 2,
    "v": normal(6),
    "k": torch.tensor([1, 2, 4, 0, 3, 2]),
    "mask": torch.arange(7)[:, None] > torch.arange(7),
}


def both(*quick, slow=()):
    cases = [pytest.param(text, id=f"usual{k}") for k, text in enumerate(quick)]
    cases += [pytest.param(text, id=f"rare{k}", marks=pytest.mark.models) for k, text in enumerate(slow)]
    return pytest.mark.parametrize("cases", cases)


def test_every_converter_is_for_an_op_that_exists():
    for name in CONVERTERS:
        space, op, *overload = name.split(".")
        found = getattr(getattr(torch.ops, space), op)
        assert all(each in found.overloads() for each in overload), name


def test_core_aten_is_covered():
    names = [
        name[6:].partition(".") for name in torch._C._dispatch_get_all_op_names() if name[:6] == "aten::"
    ]
    ops = [getattr(getattr(torch.ops.aten, op), overload or "default") for op, _, overload in names]
    decomposed = set(adjusted(torch.export.default_decompositions(), CONVERTERS).keys())
    # Tracing replaces those that write in place, and answers those that ask for a size.
    ops = [op for op in ops if not op._schema.is_mutable]
    core = [op for op in ops if torch.Tag.core in op.tags and not op.__name__.startswith("sym_")]
    missing = {op.__name__ for op in core if str(op) not in CONVERTERS and op not in decomposed}
    assert missing == {"_fft_c2r.default", "_fft_r2c.default"}


@both(
    """
    i + 1.5, j + i, u + 100, u - j, b + b, b * 2, x + d, j + d, h * 1e5 / 1e5, g * x, h + g, 2 - j, i / j
    i // j, i % j, torch.fmod(i, j), torch.div(i, j, rounding_mode="trunc"), x // -0.7, x % -0.7, u == -1
    j < 2.5, i > j, h == 0.1, b > 0, e != e, j ** 2, 2 ** j.abs(), x ** -2, e ** 0.5, torch.where(b, j, 0.5)
    torch.add(x, j, alpha=3), j.clamp(-1.5, 2), e.clamp(2, 1), e.sign(), e.round(), i & j, b | (j > 0), ~u, ~b
    i >> 1, torch.logical_xor(x, j), x.to(torch.uint8), e.bool(), i.float(), F.gelu(x), F.silu(x), F.elu(e)
    F.softplus(e), e.expm1(), j.sqrt(), e.isinf(), torch.maximum(e, d), e.erfc().log()
    """,
    slow=[
        """
        e.sin(), e.cos(), e.tan(), e.asin(), e.acos(), e.atan(), e.sinh(), e.cosh(), e.tanh(), e.asinh()
        e.acosh(), e.atanh(), e.exp(), e.exp2(), e.log(), e.log2(), e.log10(), e.log1p(), e.erf(), e.erfc()
        e.rsqrt(), e.reciprocal(), e.sigmoid(), e.floor(), e.ceil(), e.trunc(), e.frac(), e.abs(), -e
        e.relu(), torch.atan2(e, e[:, None]), e ** e[:, None], torch.minimum(e, e[:, None])
        torch.fmax(e, e[:, None]), e[:, None] % e[1:4], e[:, None] // e[1:4]
        torch.div(e[:, None], e, rounding_mode="trunc"), x.round(decimals=1), (x * 100).round(decimals=-1)
        j.floor(), j.round(), j.sign(), u.sign(), b.sign(), F.leaky_relu(e, 0.2), F.hardtanh(e), F.relu6(e)
        F.hardswish(x), F.hardsigmoid(e), F.mish(x), F.selu(e), F.celu(e, 2), F.softsign(x), F.logsigmoid(x)
        F.glu(x), F.hardshrink(x), F.softshrink(x), x.logit(0.1), F.gelu(g, approximate="tanh")
        F.prelu(x, h.float()), F.threshold(e, 1, 9), e.nan_to_num(), e.isfinite(), torch.lerp(x, x * 2, 0.3)
        torch.addcmul(x, x, x, value=2), torch.addcdiv(x, x, x), torch.xlogy(x, d), torch.logaddexp(x, d)
        torch.hypot(x, x + 1), torch.copysign(x, j), x.isclose(x * 1.000001), e.signbit(), i << 3, u << 1
        1 << j.abs(), i ^ 5, 7 % j, 7 // j, 7.5 / j, j * 2**33, b & True, b / 2, j.exp(), x.clamp(min=j)
        j.clamp(max=x), torch.maximum(b, ~b), b.logical_not(), j ** j.abs(), x.masked_fill(b, -inf)
        j.masked_fill(b, 2.7), torch.where(b, 1, 0), torch.where(b, h, d), g.double(), x.view(torch.int32)
        h.view(torch.bfloat16), i.to(torch.int8), x.long(), b.half(), g.exp(), h / 3, e.sinc(), j.sinc()
        e.clamp(min=e[:, None]), e.clamp(max=e[:, None])
        """
    ],
)
def test_arithmetic(cases):
    check(cases, NUMBERS)


@both(
    """
    x.sum(), x.mean((0, -1), True), i.sum(1), b.sum(), z.sum(0), z.mean(0), s.sum(-1), x.var(1), b.all(0)
    t.max(1), t.argmin(), x.amin((0, 2)), z.any(), x.cumsum(-2), x.norm(dim=1)
    t.sort(descending=True, stable=True), x.topk(2, 1), x.softmax(0), x.logsumexp(-1)
    """,
    slow=[
        """
        i.prod(1), i.sum(0, dtype=torch.int8), x.prod(), z.prod(0), i.float().mean(1), x.sum(())
        x.half().sum(1), x.std(), x.var(0, correction=0), torch.var_mean(x, (0, 2)), torch.std_mean(x, 1)
        x[:1].var(0), t.nansum(1), t.min(0, True), t.max(), i.min(), b.max(1), s.max(0), s.argmax()
        i.argmax(1, True), x.aminmax(dim=1), i.any(1), i.to(torch.uint8).any(), b.any((0, 1)), aten.any(b, [])
        z.all(0), i.count_nonzero(1), b.cumsum(1), i.cumprod(1), s.cumsum(0), z.cumsum(0), x.logcumsumexp(1)
        t.cummax(1), t.cummin(1), x.diff(), x.norm(1), x.norm(inf, 2), x.norm(3, 0), x.norm(0), x.norm(-inf)
        F.normalize(x), torch.cdist(x, m, 1), t.sort(stable=True)
        i.argsort(dim=1, descending=True, stable=True), s.sort(), z.sort(0), x.kthvalue(2)
        x.topk(3, largest=False), x.topk(0), x.median(1), t.median(1)[0], x.median(), x.log_softmax(-2)
        s.softmax(0), torch.bucketize(m, v.sort()[0]), torch.searchsorted(m.sort()[0], m, right=True)
        F.pdist(m), m.trace()
        """
    ],
)
def test_reductions(cases):
    check(cases, TENSORS)


@both(
    """
    x[1, -3:, ::2], x[:, 7:], x[..., None].permute(-1, 2, 0, 1).reshape(-1, 6), v.expand(2, -1), x.flip(0, -1)
    torch.cat([m, z, i[:, :1].expand(2, 5)]), m.split(3), m.repeat(2, 1, 2), F.pad(x, (2, -1), "reflect")
    m.tril(1), x[k], x[:, r, r], x[r, :, r], x[b], x[r[:, None], r], m.gather(1, k), b.nonzero()
    m.diagonal(-1), put(x, (1, slice(1, 3)), v), put(x, b, 0.5)
    put(x, (r[1:], slice(None), r[1:]), m[:2, :4]), m.scatter_add(0, k, m)
    m.t()[1:].as_strided((2, 2), (1, 3)), torch.arange(2, -1, -0.7) + v, torch.full_like(i, 2.5)
    """,
    slow=[
        """
        x[-9:9], x[2:1], x[:, -1], z[:, 1], z.t().reshape(5, 0, 3), s[None].squeeze(), x[:1].squeeze((0, 1))
        s.flip(0), torch.stack([m, m + 1], -1), torch.cat([z, z], 1), torch.cat([m, torch.empty(0)])
        x.unbind(1), x.chunk(2, -1), x.roll((1, -2), (0, 2)), m.rot90(), x.movedim(0, -1), m.tile(2)
        m.triu(-1), v.diag(), m.diag_embed(), F.pad(x, (1, 2, -1, 0), value=3)
        F.pad(x, (1, 6, 0, 2), "replicate"), F.pad(x, (2, 1), "circular")
        F.pad(x[None], (1, 1, 2, 0, 0, 2), "reflect"), F.pad(x, (-3, 4), "reflect")
        F.pad(i, (1, 0), value=2.5), x.unfold(2, 2, 2), x.unfold(0, 3, 1), x.diagonal(1, 2, 0), m.diagonal(9)
        m.diagonal_scatter(v[:4], 1), x.index_select(-1, k[0]), v.index_select(0, k[0, 0]), m.take(k)
        torch.take_along_dim(m[:2], k, 1), x[k, k, k], x[:, k[0], k], x[..., v > 0], x[b, 1:]
        x.masked_select(x > 1), torch.where(b), s.nonzero(), z[:, r], m[k[:0]], m.repeat_interleave(2, 0)
        v[:3].repeat_interleave(k[0]), F.one_hot(k, 4), F.pixel_shuffle(x.transpose(0, 1), 2)
        put(x, (slice(None), slice(None, None, 3)), 1), put(x, -1, m), put(x, b, v)
        put(x, (slice(None), r[1:]), 2), put(m, m > 0, -m[m > 0]), put(i, 0, 2.7)
        m.index_put((k[1],), v, accumulate=True), put(z, slice(None), v), m.scatter(1, k[:1], 2.5)
        m.index_add(0, k[1], m[:3], alpha=2), m.index_copy(1, k[0], m[:, :3]), m.index_fill(1, r, -1)
        x.masked_scatter(b[..., None], x.flip(0)), m.index_reduce(0, k[1], m[:3], "amax")
        [m.scatter_reduce(0, k, m, how, include_self=False) for how in ("sum", "prod", "mean", "amax")]
        i.scatter_reduce(1, k, i // 4, "mean"), m.as_strided_scatter(v[:3], (3,), (4,), 2)
        m.t().as_strided((3,), (2,)), torch.eye(3, 4), torch.linspace(0, 1, 5) + v, torch.arange(5, 0, -2)
        x.new_ones(2, dtype=torch.bool), torch.zeros_like(z), torch.tensor([1, 2]) * s, torch.scalar_tensor(3)
        torch.meshgrid(v, v, indexing="xy"), m.clone().fill_(s), m.clone().copy_(v.long()), torch.isin(k, r)
        torch.ones(k[0, 1].item()) * s.item()
        """,
        """
        k.unique(return_inverse=True, return_counts=True), t.unique(), z.unique(), k[1].bincount(minlength=2)
        k[1].bincount(v[:3], 5), torch.tril_indices(3, 4, -1), torch.triu_indices(2, 3)
        x.narrow_copy(-1, -3, 2)
        F.bilinear(m[:, :4], m, x, v[:3]), s.nonzero(), x[b], x.masked_select(x > 1), x.topk(2), b.nonzero()
        """,
    ],
)
def test_movement_and_indexing(cases):
    check(cases, TENSORS)


@both(
    """
    x.flatten(0, 1).bmm(x.mT.flatten(0, 1))
    F.linear(x, m, m[:, 0]), x @ v, torch.addmm(c[:1], m, m.t(), beta=2, alpha=0.5), F.embedding(k, m)
    F.conv2d(x, w, c, (2, 1), (0, 2), (1, 2), 2), F.conv_transpose2d(x, w, None, 2, 1, (1, 0))
    F.layer_norm(x, (7, 6)), F.batch_norm(x, c, p, p, c), F.group_norm(x, 2, p, c)
    F.max_pool2d(x, 3, 2, 1, ceil_mode=True, return_indices=True), F.avg_pool2d(x, 3, 2, 1, True)
    F.adaptive_avg_pool2d(x, (3, 2)), F.interpolate(x, scale_factor=1.7)
    F.interpolate(x, (4, 9), mode="bilinear")
    F.scaled_dot_product_attention(x, x[:, :2], x[:, 2:], mask, enable_gqa=True)
    """,
    slow=[
        """
        v @ v, v @ m.t(), m @ v, x @ x.mT, F.linear(v, m), F.linear(x, v), m[:, :0] @ m.t()[:0], k[None] @ k
        torch.baddbmm(x[0, :, :, :1] / 0, x[0], x[1].mT, beta=0), torch.einsum("abij,kj->kba", x, m)
        v.outer(c), F.conv1d(x[0].transpose(0, 1), w[..., 0], groups=2, padding="same")
        F.conv3d(x[:, None], w[:, None]), F.conv2d(x, w[:, :1], groups=4, padding=1)
        F.conv2d(x[:0], w, groups=2), F.conv2d(x[0, :2], w)
        F.conv_transpose1d(x[..., 0], w[..., 0], c, 3, 2, 1, 2, 2), F.layer_norm(x, (6,), v, v)
        torch.native_layer_norm(x, (6,), v, None, 0.1), F.rms_norm(x, (6,), v)
        F.batch_norm(x, None, None, p, c, True), F.instance_norm(x), F.local_response_norm(x, 3)
        F.max_pool1d(x[0], 2), F.max_pool2d(x.round(), 2, 1, 1, 2, return_indices=True)
        F.max_pool3d(x, 2, ceil_mode=True), F.max_pool2d(x.log(), 2, return_indices=True)
        F.max_pool2d(x, 2, 2, 1, ceil_mode=True), F.lp_pool2d(x, 2, 2), F.avg_pool1d(x[0], 3, 2, 1)
        F.avg_pool2d(x, 3, 2, 1, True, False), F.avg_pool3d(x, 2, divisor_override=3)
        F.adaptive_avg_pool2d(x, 1), F.adaptive_avg_pool1d(x[0], 11), F.adaptive_avg_pool3d(x, (3, None, 4))
        F.adaptive_max_pool2d(x, (3, 4), True), F.adaptive_max_pool1d(x[0], 1), F.unfold(x, 3, 2, 1, 2)
        F.fold(F.unfold(x, 2), (7, 6), 2), F.interpolate(x, (5, 13), mode="nearest-exact")
        F.interpolate(x[0], 17), F.interpolate(x, scale_factor=(0.6, 2.3), mode="bilinear")
        F.interpolate(x, scale_factor=1.1, mode="bilinear")
        F.interpolate(x, (1, 9), mode="bilinear", align_corners=True)
        F.interpolate(x, (9, 4), mode="bicubic"), F.interpolate(x[None], scale_factor=1.5, mode="trilinear")
        F.interpolate(x[0], 4, mode="linear"), F.interpolate(x, (3, 8), mode="bilinear", antialias=True)
        F.interpolate(x, 3, mode="bicubic", antialias=True), F.interpolate(x, scale_factor=(1.1, 30.5))
        F.interpolate(x[0], scale_factor=2.1), F.interpolate(x, 3, mode="area")
        F.grid_sample(x, x[..., :2] / 2, align_corners=False)
        F.grid_sample(x, x[..., :2], "nearest", "border", True)
        F.scaled_dot_product_attention(x[..., :4, :], x, x, is_causal=True, scale=0.3)
        F.scaled_dot_product_attention(x[0], x[1], x[1], mask.float().log()), F.cross_entropy(m.t(), k)
        [F.embedding_bag(k, m, k[[3, 2, 2]], mode=mode, padding_idx=2) for mode in ("sum", "mean", "max")]
        F.embedding_bag(k, m, k[[3, 1]], mode="sum", per_sample_weights=v), F.cosine_similarity(x[0], x[1])
        """
    ],
)
def test_layers(cases):
    check(cases, LAYERS)


@both(
    """
    x[:, 1:], x[-1, -2:], x.flatten()[::3], x.mean(1), (x @ x.mT).softmax(1)
    torch.arange(x.shape[1]) * x.shape[0], x / x.shape[1] ** 0.5, x.shape[1] // 2, torch.cat([x, x], 1).tril()
    put(x, (slice(None), -1), 0), x[x > 0], F.avg_pool1d(x.mT, 3, 2, 1), F.interpolate(x.mT, scale_factor=1.5)
    """,
    slow=[
        """
        x.flip(1).cumsum(1), x.sort(1), x.var((0, 1)), x.roll(1, 1), x.repeat(2, x.shape[0], 1), x.argmax(1)
        F.adaptive_avg_pool1d(x.mT, 3), F.interpolate(x.mT, scale_factor=1.3, mode="linear")
        x.unfold(1, 2, 1), F.pad(x, (0, 0, 1, x.shape[0])), x.new_ones(math.ceil(x.shape[1] / 3))
        x.diagonal(0, 1, 2).sum(), F.scaled_dot_product_attention(x, x, x, is_causal=True)
        F.layer_norm(x, x.shape[1:]), x.shape[0] * 0.1
        """
    ],
)
def test_symbolic_sizes(cases):
    others = [{"x": normal(1, 9, 4)}, {"x": normal(5, 4, 4)}]
    check(cases, {"x": normal(3, 6, 4)}, {"x": {0: Dim.DYNAMIC, 1: Dim.DYNAMIC}}, others)
