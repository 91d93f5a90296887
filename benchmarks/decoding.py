"""Decodes with the model of examples/generate.py, with its weights in each format.

    python benchmarks/decoding.py speed --threads 1 2
    python benchmarks/decoding.py quality

`speed` sets the bytes that a token reads against the measured memory bandwidth. Each round measures that and
then decodes with each format, and a figure is the median of the rounds. The bandwidth is the best of
21 reads, and the share compares a round's median token with it. On a busy machine a plain read seldom reaches
that itself, so the token is also set against the median read of the best kind. The exit status is 1 if a
figure misses one of the bars below.
`quality` gives each format's perplexity on a text, beside that of transformers in float32.
"""

import argparse
import statistics
import sys
import time
from pathlib import Path

import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import tilewright as tw
from tables import print_heading, print_row, status_of
from tilewright.backend.roofline import read_speeds

sys.path.insert(0, str(Path(__file__).parents[1] / "examples"))
import generate
import llama

LEAST_SHARE, LEAST_INT4_SPEED_UP = 0.85, 2.5

FORMATS, TOKENS, ROUNDS = ("float16", "int8", "int4"), 48, 7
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


def report_speed(folder, formats=FORMATS, thread_counts=(1, 2), tokens=TOKENS, rounds=ROUNDS):
    """Print the table, and return what misses a bar."""
    config, weights = llama.load(folder)
    prompt = generate.encode(AutoTokenizer.from_pretrained(folder), generate.PROMPT)
    # One row of the embedding is read, and all of the last layer's matrix, which may be the same one.
    unread = "model.embed_tokens.weight" if "lm_head.weight" in weights else None
    numbers = sum(w.size for name, w in weights.items() if w.ndim == 2 and name != unread)
    cached = 4 * config.layers * np.prod(config.cache_shape(len(prompt) + tokens // 2))
    module, forms = llama.build(config, weights), list(dict.fromkeys(["float32", *formats]))
    expected, misses = reference_tokens(folder, prompt, tokens), []
    shares = "share of bandwidth", "for the fastest token", "share of a median read"
    print_heading("threads", "weights", "tokens a second", "speed-up", *shares, "prompt tokens a second")
    for threads in thread_counts:
        models, reads = {form: compiled(module, form, threads) for form in forms}, []
        if list(llama.greedy(models["float32"], config, prompt, len(expected))) != expected:
            misses.append(f"decoding, threads={threads}: the tokens are not those of transformers")
        times = {form: [] for form in forms}
        for _ in range(rounds):
            reads.append(read_speeds("cpu", threads))
            for form in forms:
                times[form].append(token_seconds(models[form], config, prompt, tokens))
        best, usual = np.max(reads, axis=(1, 2)), np.median(reads, axis=2).max(axis=1)
        for form in forms:
            first, later, least = np.array(times[form]).T
            size = numbers * BITS[form] / 8 + cached
            share, speed_up = (
                np.median(size / later / best),
                np.median(np.array(times["float32"])[:, 1] / later),
            )
            print_row(
                threads,
                form,
                f"{np.median(1 / later):.0f}",
                f"{speed_up:.1f}x",
                f"{share:.0%} of {np.median(best) / 1e9:.0f} GB/s",
                f"{np.median(size / least / best):.0%}",
                f"{np.median(size / later / usual):.0%}",
                f"{np.median(len(prompt) / first):,.0f}",
            )
            if form == "float32" and share < LEAST_SHARE:
                misses.append(
                    f"decoding, threads={threads}: {share:.1%} of bandwidth, under {LEAST_SHARE:.0%}"
                )
            if form == "int4" and speed_up < LEAST_INT4_SPEED_UP:
                misses.append(
                    f"int4, threads={threads}: {speed_up:.2f}x as fast, under {LEAST_INT4_SPEED_UP}x"
                )
    print(f"\n{tokens} tokens after a prompt of {len(prompt)}; transformers checks {len(expected)}.\n")
    return misses


def reference_tokens(folder, prompt, count):
    reference = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    made = reference.generate(torch.tensor([prompt]), max_new_tokens=count, do_sample=False)
    return made[0, len(prompt) :].tolist()


def log_probabilities(logits):
    shifted = logits - logits.max(-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))


def quality(folder, arguments):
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
    parser.add_argument("--formats", nargs="*", choices=BITS, default=FORMATS)
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--tokens", type=int, default=TOKENS)
    parser.add_argument("--rounds", type=int, default=ROUNDS)
    parser.add_argument("--text", type=Path, default=TEXT)
    arguments = parser.parse_args()
    folder = generate.fetch(arguments.model)
    if arguments.measure == "quality":
        return quality(folder, arguments)
    return status_of(
        report_speed(folder, arguments.formats, arguments.threads, arguments.tokens, arguments.rounds)
    )


if __name__ == "__main__":
    sys.exit(main())
