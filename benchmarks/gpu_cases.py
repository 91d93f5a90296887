"""What benchmarks/gpu.py runs. Each case is a PyTorch module, which is both what we compile and the oracle.

The models have their real architectures and seeded weights, so the GPU's machine needs no download. The
weights repeat, so that the compiled files compress to almost nothing for the trip there.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch

_PERIOD = 1009


@dataclass(frozen=True)
class Case:
    """`kind` is "product", "memory" or "model". `inputs` has shapes of floats, and (shape, limit) of ints."""

    name: str
    kind: str
    make: Callable[[], torch.nn.Module]
    inputs: tuple
    dtype: torch.dtype
    libs: str = ""
    # The axes of every input that are compiled as symbols.
    symbolic: tuple = ()

    @property
    def file(self):
        return "".join(c if c.isalnum() else "-" for c in self.label) + ".tw"

    @property
    def label(self):
        return " ".join(filter(None, [self.name, str(self.dtype).removeprefix("torch."), self.libs]))

    def module(self, device, dtype=None):
        """In a wider `dtype`, the weights still have the values of the case's own."""
        return self.make().eval().requires_grad_(False).to(device, self.dtype).to(dtype or self.dtype)

    def arguments(self, device):
        def argument(spec):
            if isinstance(spec[0], tuple):
                return torch.randint(*spec[1], spec[0], device=device)
            return torch.randn(spec, device=device, dtype=self.dtype)

        return tuple(map(argument, self.inputs))


class Function(torch.nn.Module):
    def __init__(self, function, model=None):
        super().__init__()
        self.function, self.model = function, model

    def forward(self, *inputs):
        return self.function(*inputs) if self.model is None else self.function(self.model, *inputs)


def seeded(model):
    table = np.random.default_rng(0).standard_normal(_PERIOD, np.float32)
    for number, (name, weight) in enumerate(model.named_parameters()):
        values = torch.from_numpy(np.resize(np.roll(table, 37 * number), weight.shape))
        if weight.ndim > 1:
            weight.data = values * 0.5 / weight[0].numel() ** 0.5
        elif name.endswith("bias"):
            weight.data = values * 0.1
    return model


def minilm():
    from transformers import BertConfig, BertModel

    config = BertConfig(hidden_size=384, num_hidden_layers=6, num_attention_heads=12, intermediate_size=1536)
    model = seeded(BertModel(config, add_pooling_layer=False))
    return Function(lambda model, ids, mask: model(ids, mask).last_hidden_state, model)


def resnet50():
    from transformers import ResNetConfig, ResNetForImageClassification

    model = seeded(ResNetForImageClassification(ResNetConfig(num_labels=1000)))
    return Function(lambda model, image: model(image).logits, model)


def distilgpt2():
    from transformers import GPT2Config, GPT2LMHeadModel

    model = seeded(GPT2LMHeadModel(GPT2Config(n_layer=6)))
    return Function(lambda model, ids: model(ids, use_cache=False).logits, model)


def kernel(name, kind, function, shapes, dtype, libs=""):
    return Case(name, kind, lambda: Function(function), tuple(shapes), dtype, libs)


def tokens(batch, length):
    return ((batch, length), (1000, 30000)), ((batch, length), (1, 2))


def _cases():
    functional, square, tall = torch.nn.functional, (4096, 4096), (65536, 1024)
    for dtype in torch.float16, torch.bfloat16, torch.float32:
        yield kernel("matmul 4096", "product", torch.matmul, [square, square], dtype)
    yield kernel("matmul 4096", "product", torch.matmul, [square, square], torch.float16, "-libs=cublas")
    for dtype in torch.float32, torch.float16:
        yield kernel("add", "memory", torch.add, [tall, tall], dtype)
        yield kernel("bias and gelu", "memory", lambda x, b: functional.gelu(x + b), [tall, tall[1:]], dtype)
        yield kernel("softmax", "memory", lambda x: x.softmax(-1), [tall], dtype)
        yield kernel(
            "layer norm",
            "memory",
            lambda x, w, b: functional.layer_norm(x, w.shape, w, b),
            [tall, tall[1:], tall[1:]],
            dtype,
        )
        yield kernel("row sums", "memory", lambda x: x.sum(1), [tall], dtype)
        yield kernel("column sums", "memory", lambda x: x.sum(0), [tall], dtype)
        yield kernel("transpose", "memory", lambda x: x.T.contiguous(), [(8192, 8192)], dtype)
    for dtype in torch.float32, torch.float16:
        yield Case("MiniLM 1x128", "model", minilm, tokens(1, 128), dtype)
        yield Case("MiniLM 8x50, symbolic", "model", minilm, tokens(8, 50), dtype, symbolic=(0, 1))
        yield Case("ResNet-50 1x224x224", "model", resnet50, ((1, 3, 224, 224),), dtype)
        yield Case("distilgpt2 1x64", "model", distilgpt2, tokens(1, 64)[:1], dtype)


CASES = list(_cases())
