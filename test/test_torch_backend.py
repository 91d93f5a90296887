"""`torch.compile(model, backend="tilewright")` against eager PyTorch."""

import copy
import subprocess
import sys

import pytest
import torch
from torch import nn

import tilewright as tw
from support.torch_cases import assert_same, normal
from tilewright.torch_backend import compiled as backend


@pytest.fixture
def calls(monkeypatch):
    """For each executable that is compiled, its last call's inputs and results."""
    torch.compiler.reset()
    torch.manual_seed(0)
    seen = []

    def compile(module, **options):
        executable, last = tw.compile(module, **options), []
        seen.append(last)

        def call(*inputs):
            last[:] = inputs, executable(*inputs)
            return last[1]

        return call

    monkeypatch.setattr(backend, "compile", compile)
    return seen


def compiled(model, **named):
    return torch.compile(model, backend="tilewright", fullgraph=True, **named)


@pytest.mark.models
def test_it_needs_no_import():
    code = "import torch; print(torch.compile(lambda x: x + 1, backend='tilewright')(torch.ones(1)).item())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "2.0\n"


@torch.no_grad()
def test_dynamic_shapes_compile_once(calls):
    layer = nn.Linear(4, 4)

    def model(x, n):
        return layer(x).softmax(1).flatten(0, 1) * n / x.shape[1], x.shape[0] + n

    ours = compiled(model, dynamic=True)
    for shape, n in ((2, 3, 4), 5), ((7, 2, 4), -6), ((3, 33, 4), 2**40):
        assert_same(ours(normal(*shape), n), model(normal(*shape), n))
    assert len(calls) == 1


def test_tensors_cross_with_no_copy_and_keep_their_strides(calls):
    x = normal(2, 3, 4, 5, dtype=torch.bfloat16).contiguous(memory_format=torch.channels_last)
    y = compiled(lambda x: x + 1)(x)
    (((given,), result),) = calls
    assert given.is_contiguous() and given.data_ptr() == x.data_ptr()
    assert result.ctypes.data == y.data_ptr() and y.stride() == x.stride()
    assert_same(y, x + 1)


@pytest.mark.parametrize("dynamic", [False, True])
def test_views_and_updates_in_place(calls, dynamic):
    def model(x, y):
        x[1:].add_(y[0])
        z = x * 2
        return x.t()[1:], z, z[:, ::2].t(), *y.split(1, 1)[:1], y.clone()

    def effects(function):
        base, y = normal(4, 6), normal(3, 2).t()
        results = function(base[:, ::2], y)
        for k, result in enumerate(results):
            result.add_(k + 1)  # This shows in whatever shares its memory.
        return results, base, y

    assert_same(effects(compiled(model, dynamic=dynamic)), effects(model))
    assert_same(compiled(lambda x: x.t())(normal(2, 3)), normal(2, 3).t())


@torch.no_grad()
def test_changes_to_weights_are_seen(calls):
    model, x = nn.Linear(40, 40), normal(2, 40)
    other, ours = nn.Linear(40, 40), compiled(model)
    steps = [
        (lambda: None, 1),
        (lambda: None, 1),
        (lambda: model.bias.data[7].add_(1), 2),
        (lambda: model.weight.data.mul_(2), 3),
        (lambda: model.weight[3, 3].add_(1), 4),
        (lambda: model.weight.mul_(0.5), 4),  # It has become an input.
        (lambda: setattr(model, "bias", nn.Parameter(normal(40))), 5),
    ]
    for change, count in steps:
        change()
        assert_same(ours(x), model(x))
        assert len(calls) == count
    assert_same(compiled(other)(x), other(x))


@torch.no_grad()
def test_options(calls):
    model, x = nn.Linear(40, 40), normal(2, 40)
    ours = compiled(model, options={"freeze": False, "threads": 1})
    for _ in range(2):
        assert_same(ours(x), model(x))
        model.weight.data[3, 3] += 1
    assert len(calls) == 1
    with pytest.raises(Exception, match='there is no option "thread"'):
        compiled(lambda x: -x, options={"thread": 1})(x)
    with pytest.raises(tw.Error, match=r"aten\.lgamma"):
        compiled(lambda x: x.lgamma())(x)


def test_random_numbers_follow_pytorchs_seed(calls):
    draw = compiled(lambda x: (nn.functional.dropout(x, 0.25), torch.rand_like(x), torch.randn_like(x)))
    x, state = torch.ones(20_000), torch.get_rng_state()
    (dropped, uniform, gaussian), second = draw(x), draw(x)
    torch.set_rng_state(state)
    assert torch.equal(draw(x)[1], uniform) and not torch.equal(second[1], uniform)
    found = [(dropped == 0).float().mean(), dropped.mean(), uniform.mean(), gaussian.mean(), gaussian.std()]
    found.append(torch.corrcoef(torch.stack([dropped, uniform]))[0, 1])
    assert_same(torch.stack(found), torch.tensor([0.25, 1, 0.5, 0, 1, 0]), atol=0.03, rtol=0)


@pytest.mark.models
def test_other_random_ops(calls):
    def draw(x):
        return (
            torch.randint(-2, 3, x.shape),
            x.clone().uniform_(2, 4),
            x.clone().normal_(5, 3),
            torch.randperm(9),
        )

    whole, uniform, gaussian, order = compiled(draw)(torch.ones(20_000))
    assert whole.unique().tolist() == [-2, -1, 0, 1, 2] and sorted(order.tolist()) == list(range(9))
    found = torch.stack([uniform.min(), uniform.max(), gaussian.mean(), gaussian.std()])
    assert_same(found, torch.tensor([2.0, 4, 5, 3]), atol=0.1, rtol=0)


def convolutional():
    return nn.Sequential(
        nn.Conv2d(4, 6, 3, (2, 1), 1, (1, 2), groups=2),
        nn.BatchNorm2d(6),
        nn.MaxPool2d(2, 1),
        nn.ConvTranspose2d(6, 4, 3, 2, 1, 1, groups=2),
        nn.GroupNorm(2, 4),
        nn.AvgPool2d(3, 2, 1, ceil_mode=True),
        nn.AdaptiveAvgPool2d((3, 2)),
    ), normal(2, 4, 8, 9)


def rarer_windows():
    return nn.Sequential(
        nn.ConvTranspose2d(4, 4, 2, 1, output_padding=(2, 0), dilation=3),
        nn.Conv2d(4, 4, 3, (2, 3), (0, 1), groups=4),
        nn.AvgPool2d(3, 2, 1, ceil_mode=True, count_include_pad=False),
        nn.AvgPool2d(2, 1, divisor_override=3),
        nn.AvgPool2d(2),
    ), normal(2, 4, 7, 14)


def transformer():
    layer = nn.TransformerEncoderLayer(8, 2, 16, 0, "gelu", batch_first=True)
    return nn.Sequential(nn.Embedding(5, 8), layer), torch.tensor([[0, 3, 3], [4, 1, 0]])


def dense():
    return nn.Sequential(nn.Linear(3, 4, bias=False), nn.BatchNorm1d(4)), normal(5, 3)


@pytest.mark.parametrize(
    "make",
    [
        dense,
        *(pytest.param(f, marks=pytest.mark.models) for f in (convolutional, rarer_windows, transformer)),
    ],
)
def test_a_training_step(calls, make):
    def step(model, function):
        y = function(x)
        y.backward(normal(*y.shape))
        return y, [p.grad for p in model.parameters()], list(model.buffers())

    theirs, x = make()
    ours = copy.deepcopy(theirs)
    assert_same(step(ours, compiled(ours)), step(theirs, theirs), rtol=1e-4, atol=1e-5)
    assert len(calls) == 2


def test_an_optimizer_of_a_sparse_parameter_is_left_alone():
    (model := compiled(nn.Linear(2, 2)))(torch.ones(2))
    sparse = nn.Parameter(torch.eye(2).to_sparse())
    sparse.grad = torch.eye(2).to_sparse()
    torch.optim.SGD([sparse, *model.parameters()], 0.5).step()
    assert torch.equal(sparse.to_dense(), torch.eye(2) / 2)


def test_a_fused_optimizer_that_changes_a_few_rows(calls):
    def losses(wrap):
        torch.manual_seed(0)
        call = wrap(model := nn.Embedding(1000, 8))
        optimizer, found = torch.optim.Adam(model.parameters(), lr=0.1, fused=True), []
        for _ in range(3):
            optimizer.zero_grad()
            (loss := call(torch.tensor([3, 5])).sum()).backward()
            optimizer.step()
            found.append(loss.item())
        return found

    assert losses(compiled) == pytest.approx(losses(lambda model: model), abs=1e-5)
    assert (
        len(calls) == 3
    )  # The forward pass with its weight compiled in and then as an input, and the backward.
