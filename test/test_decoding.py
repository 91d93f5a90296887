"""The Llama of the examples, against transformers: a tiny seeded one, and then a real one."""

import importlib
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from tokenizers import Tokenizer
from tokenizers.models import WordLevel
from tokenizers.pre_tokenizers import Whitespace
from transformers import (
    AutoModelForCausalLM,
    AutoTokenizer,
    LlamaConfig,
    LlamaForCausalLM,
    PreTrainedTokenizerFast,
)

import tilewright as tw
from tilewright import graph, symbolic

EXAMPLES = Path(__file__).parents[1] / "examples"
TOKENS = np.random.default_rng(0).integers(0, 100, 40)


def example(name):
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(EXAMPLES)
        return importlib.import_module(name)


llama = example("llama")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("llama")


@pytest.fixture(scope="module")
def tiny(folder):
    """Its configuration, its module, and the logits that transformers gives after each of TOKENS."""
    torch.manual_seed(0)
    sizes = {"hidden_size": 96, "intermediate_size": 128, "num_attention_heads": 6, "num_key_value_heads": 2}
    reference = LlamaForCausalLM(
        LlamaConfig(vocab_size=100, num_hidden_layers=2, initializer_range=0.1, **sizes)
    )
    with torch.no_grad():
        for weight in reference.parameters():
            weight.add_(torch.randn_like(weight) * 0.2 * (weight.ndim == 1))
        logits = reference(torch.tensor(TOKENS)[None]).logits[0].numpy()
    reference.save_pretrained(folder)
    config, weights = llama.load(folder)
    return config, llama.build(config, weights), logits


def test_one_executable_takes_a_prompt_and_then_any_number_of_tokens(tiny):
    config, module, expected = tiny
    model = tw.compile(module)
    for capacity, counts in (40, [19, 1, 1, 7, 2, 9, 1]), (3, [1, 1, 1]):
        # What lies past the tokens so far must never count.
        caches, start = np.full((config.layers, *config.cache_shape(capacity)), np.nan, "float32"), 0
        for count in counts:
            logits = model(TOKENS[start : start + count], start, *caches)
            start += count
            np.testing.assert_allclose(logits, expected[start - 1], atol=2e-5, rtol=1e-5)
            assert np.isnan(caches[..., start:, :]).all()
        with pytest.raises(tw.Error, match=f"ends at {capacity + 1} along axis 2"):
            model([1], start, *caches)


@pytest.mark.parametrize("pipeline", ["optimize", "compress-weights{int4},optimize"])
def test_no_kernel_copies_the_cache(tiny, pipeline):
    config, module, _ = tiny
    allocated = []

    class Allocations(graph.Visitor):
        def visit_alloc(self, node):
            allocated.append(node.type)

    Allocations()(tw.passes.run(module, [pipeline, "lower-graph"]))
    length = 1_000_000
    sizes = {"n": 1, "start": length - 1, "capacity": length}
    largest = max(symbolic.evaluate(each.size, sizes) for each in allocated)
    assert largest <= config.heads * length < config.shared_heads * config.head_size * length


def test_the_example_continues_a_prompt(tiny, folder, monkeypatch, capsys):
    words = Tokenizer(WordLevel({f"w{k}": k for k in range(100)}, "w0"))
    words.pre_tokenizer = Whitespace()
    PreTrainedTokenizerFast(tokenizer_object=words).save_pretrained(folder)
    prompt = " ".join(f"w{token}" for token in TOKENS)
    monkeypatch.setattr(sys, "argv", ["generate.py", prompt, "--model", str(folder), "--tokens", "1"])
    example("generate").main()
    assert f"\nw{tiny[2][-1].argmax()}\n" in capsys.readouterr().out


@pytest.mark.models
def test_the_real_model_gives_the_greedy_tokens_of_transformers():
    generate = example("generate")
    folder, count = generate.fetch(generate.MODEL), 100
    tokenizer = AutoTokenizer.from_pretrained(folder)
    reference = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    config, weights = llama.load(folder)
    model = tw.compile(llama.build(config, weights))
    for text in generate.PROMPT, "Write a Python function that sorts a list.":
        prompt = generate.encode(tokenizer, text)
        made = reference.generate(torch.tensor([prompt]), max_new_tokens=count, do_sample=False)
        expected = made[0, len(prompt) :].tolist()
        assert len(expected) > 20
        assert list(llama.greedy(model, config, prompt, len(expected))) == expected


@pytest.mark.models
def test_the_example_answers_with_int4_weights():
    command = [
        sys.executable,
        EXAMPLES / "generate.py",
        "What is the capital of France?",
        "--weights",
        "int4",
    ]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "Paris" in done.stdout
