"""The gradients of imported models, by their weights' names, against PyTorch's."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.export import Dim
from torch.nn import functional

import tilewright as tw
from support.torch_cases import normal


class WithLoss(nn.Module):
    def __init__(self, model, run=lambda model, *inputs: model(*inputs)):
        super().__init__()
        self.model, self._run = model, run

    def forward(self, *inputs):
        return (self._run(self.model, *inputs) + 1).sin().sum()


def check(model, *runs, dynamic_shapes=None, tolerance=1e-4):
    weights = dict(model.eval().named_parameters())
    module = tw.from_torch(model, runs[0], dynamic_shapes=dynamic_shapes and (dynamic_shapes,))
    exe = tw.compile(tw.gradient(module, weights))
    for inputs in runs:
        loss = model(*inputs)
        expected = [loss, *torch.autograd.grad(loss, list(weights.values()))]
        for name, actual, wanted in zip(["loss", *weights], exe(*inputs), expected, strict=True):
            bound = tolerance * max(wanted.abs().max().item(), 0.1)
            np.testing.assert_allclose(actual, wanted.detach(), atol=bound, equal_nan=False, err_msg=name)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_tied_equal_and_detached_weights_and_a_padding_row():
    model = nn.ModuleList(
        [nn.Embedding(9, 4, padding_idx=2), nn.Linear(4, 9), nn.LayerNorm(4), nn.LayerNorm(4)]
    )
    model[1].weight = model[0].weight

    def run(layers, words):
        x = layers[2](layers[0](words) + torch.arange(4))
        return layers[1](layers[3](x * x.detach()))

    check(WithLoss(model, run), (torch.tensor([[1, 2, 1], [8, 0, 2]]),))


@pytest.mark.models
def test_a_cnn_of_any_batch():
    model = nn.Sequential(
        *(nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(3, 2, 1)),
        *(nn.Conv2d(8, 8, 3, 2, 1, groups=8), nn.GroupNorm(2, 8), nn.SiLU(), nn.ConvTranspose2d(8, 4, 3, 2)),
        *(nn.AvgPool2d(2), nn.Conv2d(4, 6, 1, 2), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(6, 3)),
    )
    check(
        WithLoss(model), (normal(4, 3, 12, 13),), (normal(7, 3, 12, 13),), dynamic_shapes=({0: Dim("batch")},)
    )


@pytest.mark.models
@pytest.mark.parametrize("layer", [nn.LSTM, nn.GRU])
def test_a_recurrent_network_of_any_length(layer):
    model = WithLoss(layer(3, 5, num_layers=2, bidirectional=True), lambda model, x: model(x)[0])
    check(model, (normal(6, 2, 3),), (normal(37, 2, 3),), dynamic_shapes=({0: Dim("steps")},))


@pytest.mark.models
def test_a_transformer_with_a_query_that_sees_no_key():
    model = nn.ModuleList(
        [nn.TransformerEncoderLayer(8, 2, 16, activation="gelu", batch_first=True), nn.Linear(8, 8)]
    )

    def run(layers, x):
        x, mask = layers[0](x), torch.arange(x.shape[1])[:, None] > torch.arange(x.shape[1])
        return functional.scaled_dot_product_attention(layers[1](x), x, x, mask)

    check(WithLoss(model, run), (normal(2, 5, 8),), (normal(2, 19, 8),), dynamic_shapes=({1: Dim("length")},))


class Functions(nn.Module):
    """Each function has its own weight, so that a wrong gradient has a name."""

    def __init__(self, texts, values):
        super().__init__()
        self.texts = texts.strip().splitlines()
        self.weights = nn.ParameterDict(
            [("".join(filter(str.isalnum, t)), values.clone()) for t in self.texts]
        )

    def forward(self, scale):
        pairs = zip(self.texts, self.weights.values(), strict=True)
        results = [eval(text.strip(), {"torch": torch, "F": functional, "x": x}) for text, x in pairs]
        return sum((y + 1).sin().sum() for y in results) * scale


AT_ZERO_AND_FAR_OUT = """
    F.softplus(x)
    F.logsigmoid(x)
    F.elu(x)
    F.selu(x)
    F.celu(x, 2)
    F.mish(x)
    F.silu(x)
    F.gelu(x)
    F.gelu(x, approximate="tanh")
    F.hardswish(x)
    F.hardsigmoid(x)
    F.leaky_relu(x)
    F.softsign(x)
    F.binary_cross_entropy_with_logits(x, torch.full_like(x, 0.25))
    F.smooth_l1_loss(x, torch.zeros_like(x))
    x.sign()
    x.logsumexp(0)
    x.logcumsumexp(0)
    torch.logaddexp(x, x.flip(0))
    x.log_softmax(0)
    x.norm()
    x ** 2
"""
AT_TIES_AND_ROWS_OF_ZEROS = """
    x.norm(dim=1)
    x.norm(3, dim=1)
    F.normalize(x, eps=0.5)
    F.cosine_similarity(x, x.flip(0), eps=0.5)
    torch.cdist(x, x)
    x.std(1)
    torch.atan2(x, x.flip(0))
    x.sinc()
    x.erfc()
    x.clamp(0, 1)
    x.clamp(min=x.flip(0))
    F.relu6(x)
    F.hardswish(x)
    F.hardsigmoid(x)
"""
ON_AN_IMAGE = """
    F.interpolate(x, scale_factor=1.5, mode="bilinear")
    F.pad(x, (1, 2, 1, 0), "reflect")
    F.normalize(x)
    F.unfold(x, 2)
    F.adaptive_max_pool2d(x, 3)
    x.max(1).values
    x.topk(2).values
    x.median(2).values
    x.var(3)
    x.cumprod(2)
    x.tril()
    x[x > 0]
    x.roll(1, 2)
    x.index_put((torch.tensor([1]),), x[0] * 2)
    torch.einsum("abij,ackj->bik", x, x)
"""


def test_functions_at_ties_and_rows_of_zeros():
    rows = torch.tensor([[0, 0, 0, 0], [1, 3, -1, 6], [2, 2, 2, 2], [0, 1, 0, -3]]).double()
    check(Functions(AT_TIES_AND_ROWS_OF_ZEROS, rows), (torch.tensor(1.0),))


@pytest.mark.models
def test_functions_at_zero_and_far_out():
    check(
        Functions(AT_ZERO_AND_FAR_OUT, torch.tensor([0, -0.5, 1.5, 800, -800]).double()), (torch.tensor(1.0),)
    )


@pytest.mark.models
def test_functions_on_an_image():
    check(Functions(ON_AN_IMAGE, normal(2, 3, 4, 5)), (torch.tensor(1.0),))
