"""A Llama-style language model in the graph language, with a key-value cache that grows in place.

One executable serves the prompt and every later token, with a cache of any capacity. See `generate.py`.
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import ml_dtypes  # noqa: F401 (it teaches numpy bfloat16, which most checkpoints are in)
import numpy as np
from safetensors.numpy import load_file

import tilewright as tw
from tilewright import graph

Weights = dict[str, np.ndarray]


@dataclass(frozen=True)
class Config:
    layers: int
    heads: int
    # Several heads of queries share one head of keys and values.
    shared_heads: int
    head_size: int
    rope_base: float
    epsilon: float

    def cache_shape(self, capacity: int | str) -> tuple[int | str, ...]:
        """Of one layer: the keys, and then the values."""
        return 2, self.shared_heads, capacity, self.head_size


def load(folder: Path) -> tuple[Config, Weights]:
    """Read a checkpoint as transformers saves it."""
    given = json.loads((folder / "config.json").read_text("utf-8"))
    rope = given.get("rope_parameters") or given.get("rope_scaling") or {}
    found = (
        given.get("model_type"),
        given.get("hidden_act"),
        rope.get("rope_type", rope.get("type", "default")),
    )
    if found != ("llama", "silu", "default") or given.get("attention_bias") or given.get("mlp_bias"):
        raise ValueError(
            f"{folder} is not a plain Llama: one with SiLU, no biases and unscaled rotary positions"
        )
    heads = given["num_attention_heads"]
    config = Config(
        layers=given["num_hidden_layers"],
        heads=heads,
        shared_heads=given.get("num_key_value_heads") or heads,
        head_size=given.get("head_dim") or given["hidden_size"] // heads,
        rope_base=rope.get("rope_theta") or given.get("rope_theta", 10000.0),
        epsilon=given["rms_norm_eps"],
    )
    files = sorted(folder.glob("*.safetensors"))
    if not files:
        raise ValueError(f"{folder} has no .safetensors file")
    return config, {name: w.astype("float32") for file in files for name, w in load_file(file).items()}


def build(config: Config, weights: Weights, every_position: bool = False) -> tw.Module:
    """main(tokens, start, *caches) gives the logits after the last token, or after each of them.

    Each layer has a cache. `start` tokens are in those already, and these are added.
    """
    tokens = graph.Var("tokens", graph.Tensor(("n",), "int64"))
    start = graph.Var("start", graph.Tensor((), "int64"))
    cache_type = graph.Tensor(config.cache_shape("capacity"), "float32")
    caches = [graph.Var(f"cache{k}", cache_type) for k in range(config.layers)]
    table = graph.const(weights["model.embed_tokens.weight"])

    def norm(x: graph.Expr, name: str) -> graph.Expr:
        mean_square = graph.mean(x * x, axis=-1, keepdims=True)
        return x * (1 / graph.sqrt(mean_square + config.epsilon)) * weights[f"model.{name}.weight"]

    def dense(x: graph.Expr, layer: int, *names: str) -> graph.Expr:
        return graph.dense(
            x, np.concatenate([weights[f"model.layers.{layer}.{n}_proj.weight"] for n in names])
        )

    bb = graph.Builder()
    with bb.function("main", [tokens, start, *caches]):
        bb.match_shape(graph.tensor_to_shape(start), ("start",))
        attention = _Attention(bb, config, graph.arange("n") + start)
        x = graph.take(table, tokens, axis=0)
        for k, cache in enumerate(caches):
            qkv = dense(
                norm(x, f"layers.{k}.input_layernorm"), k, "self_attn.q", "self_attn.k", "self_attn.v"
            )
            x = x + dense(attention(qkv, cache), k, "self_attn.o")
            h = norm(x, f"layers.{k}.post_attention_layernorm")
            gate, up = bb.emit(graph.split(dense(h, k, "mlp.gate", "mlp.up"), 2, axis=1))
            x = bb.emit(x + dense(gate * graph.sigmoid(gate) * up, k, "mlp.down"))
        x = norm(x if every_position else x[-1], "norm")
        bb.emit_func_output(graph.dense(x, weights.get("lm_head.weight", table)))
    return bb.get()


class _Attention:
    """Causal attention with rotary positions."""

    def __init__(self, bb: graph.Builder, config: Config, positions: graph.Expr):
        self._bb, self._config, self._positions = bb, config, positions
        exponents = np.arange(0, config.head_size, 2, dtype="float32") / config.head_size
        angles = graph.astype(positions, "float32")[:, None, None] * (1 / config.rope_base**exponents)
        self._cos, self._sin = graph.cos(angles), graph.sin(angles) * np.array([[-1], [1]], "float32")

    def _rotated(self, x: graph.Expr, heads: int) -> graph.Expr:
        halves = graph.reshape(x, (heads, "n", 2, self._config.head_size // 2))
        turned = halves * self._cos + halves[:, :, ::-1] * self._sin
        return graph.reshape(turned, (heads, "n", self._config.head_size))

    def __call__(self, qkv: graph.Expr, cache: graph.Var) -> graph.Expr:
        heads, shared, size = self._config.heads, self._config.shared_heads, self._config.head_size
        qkv = graph.transpose(graph.reshape(qkv, ("n", heads + 2 * shared, size)), (1, 0, 2))
        q, k, v = qkv[:heads], qkv[heads : heads + shared], qkv[heads + shared :]
        new = graph.stack([self._rotated(k, shared), v])
        cache = graph.write(cache, new, (0, 0, "start", 0))
        keys, values = (self._bb.emit(cache[part, :, None, :"start + n"]) for part in (0, 1))

        q = graph.reshape(self._rotated(q, heads), (shared, heads // shared, "n", size))
        is_seen = graph.arange(keys.shape[-2]) <= self._positions[:, None]
        scores = graph.where(is_seen, graph.matmul(q, keys, transpose_b=True) * size**-0.5, -np.inf)
        mixed = graph.reshape(graph.softmax(scores, axis=-1) @ values, (heads, "n", size))
        return graph.reshape(graph.transpose(mixed, (1, 0, 2)), ("n", heads * size))


def greedy(model: tw.Executable, config: Config, prompt: Sequence[int], count: int) -> Iterator[int]:
    """The likeliest next token, `count` times over."""
    caches = list(np.zeros((config.layers, *config.cache_shape(len(prompt) + count)), "float32"))
    tokens, start = np.array(prompt, "int64"), np.array(0, "int64")
    for _ in range(count):
        logits = model(tokens, start, *caches)
        start += len(tokens)
        tokens = logits.argmax(keepdims=True)
        yield tokens.item()
