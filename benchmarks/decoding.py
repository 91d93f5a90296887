"""Decodes with the model of examples/generate.py, with its weights in each format.

    python benchmarks/decoding.py speed --threads 1 2
    python benchmarks/decoding.py quality

`speed` sets the bytes that a token reads against the measured memory bandwidth. Each round measures that and
then decodes with each format, and a figure is the median of the rounds. The bandwidth is the best of
several reads: `share` compares a round's median token with it, and `at best` its fastest.
`quality` gives each format's perplexity on a text, beside that of transformers in float32.
"""

import argparse
import statistics
import sys
import time
from pathlib import Path

import numpy as np
from transformers import AutoModelForCausalLM, AutoTokenizer

import tilewright as tw
from tilewright.backend.roofline import memory_bandwidth

sys.path.insert(0, str(Path(__file__).parents[1] / "examples"))
import generate
import llama

BITS = {"float32": 32, "float16": 16, "bfloat16": 16, "int8": 8.5, "int4": 5}
TEXT = Path(__file__).with_name("decoding_text.txt")
WINDOW = 512


def compiled(module, form, threads=None):
    return tw.compile(module, threads=threads, weights=None if form == "float32" else form)


def token_seconds(model, config, prompt, count):
    """The time of the prompt, and the median and the least time of the tokens after it."""
    ticks = [
        time.perf_counter(),
        *(time.perf_counter() for _ in llama.greedy(model, config, prompt, count + 1)),
    ]
    first, *rest = np.diff(ticks)
    return first, statistics.median(rest), min(rest)


def speed(folder, arguments):
    config, weights = llama.load(folder)
    prompt = generate.encode(AutoTokenizer.from_pretrained(folder), generate.PROMPT)
    # One row of the embedding is read, and all of the last layer's matrix, which may be the same one.
    unread = "model.embed_tokens.weight" if "lm_head.weight" in weights else None
    numbers = sum(w.size for name, w in weights.items() if w.ndim == 2 and name != unread)
    cached = 4 * config.layers * np.prod(config.cache_shape(len(prompt) + arguments.tokens // 2))
    module, forms = llama.build(config, weights), list(dict.fromkeys(["float32", *arguments.formats]))
    print(f"{arguments.tokens} tokens after a prompt of {len(prompt)}")
    print(
        "threads  weights    MB a token  tokens/s  GB/s  measured  share  at best  speed-up  prompt tokens/s"
    )
    for threads in arguments.threads:
        models, rounds = {form: compiled(module, form, threads) for form in forms}, []
        for _ in range(arguments.rounds):
            bandwidth = memory_bandwidth("cpu", threads)
            rounds.append(
                {form: token_seconds(models[form], config, prompt, arguments.tokens) for form in forms}
            )
            rounds[-1]["bandwidth"] = bandwidth
        bandwidths, plain = (np.array([each[key] for each in rounds]) for key in ("bandwidth", "float32"))
        for form in forms:
            first, later, least = np.array([each[form] for each in rounds]).T
            size = numbers * BITS[form] / 8 + cached
            print(
                f"{threads:7}  {form:9} {size / 1e6:11.0f} {np.median(1 / later):9.1f}"
                f" {np.median(size / later) / 1e9:5.1f} {np.median(bandwidths) / 1e9:9.1f}"
                f" {np.median(size / later / bandwidths):6.0%} {np.median(size / least / bandwidths):8.0%}"
                f" {np.median(plain[:, 1] / later):8.2f}x"
                f" {np.median(len(prompt) / first):16.0f}",
                flush=True,
            )


def log_probabilities(logits):
    shifted = logits - logits.max(-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))


def quality(folder, arguments):
    import torch

    config, weights = llama.load(folder)
    tokens = AutoTokenizer.from_pretrained(folder).encode(arguments.text.read_text("utf-8"))
    windows = [np.array(tokens[start : start + WINDOW + 1]) for start in range(0, len(tokens) - 1, WINDOW)]
    reference = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    module = llama.build(config, weights, every_position=True)
    caches = np.zeros((config.layers, *config.cache_shape(WINDOW)), "float32")

    def score(logits_of):
        """The perplexity, and the likeliest token at each position."""
        losses, choices = [], []
        for window in windows:
            found = log_probabilities(logits_of(window[:-1]))
            losses += list(-found[np.arange(len(found)), window[1:]])
            choices += list(found.argmax(-1))
        return np.exp(np.mean(losses, dtype="float64")), np.array(choices)

    with torch.no_grad():
        base, expected = score(lambda ids: reference(torch.tensor(ids)[None]).logits[0].numpy())
    print(f"{len(tokens)} tokens of {arguments.text.name}, in windows of {WINDOW}")
    print(f"weights       perplexity   change  same likeliest token\ntransformers {base:11.3f}")
    for form in dict.fromkeys(["float32", *arguments.formats]):
        model = compiled(module, form)
        perplexity, choices = score(lambda ids, model=model: model(ids, 0, *caches))
        print(
            f"{form:12} {perplexity:11.3f} {perplexity / base - 1:+8.2%} {np.mean(choices == expected):21.1%}"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("measure", choices=["speed", "quality"])
    parser.add_argument("--model", default=generate.MODEL)
    parser.add_argument("--formats", nargs="*", choices=BITS, default=["float16", "int8", "int4"])
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--tokens", type=int, default=64)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--text", type=Path, default=TEXT)
    arguments = parser.parse_args()
    {"speed": speed, "quality": quality}[arguments.measure](generate.fetch(arguments.model), arguments)


if __name__ == "__main__":
    main()
