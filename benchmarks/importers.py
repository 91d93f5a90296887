"""Each model's speed by way of `from_torch`, against its speed by way of ONNX.

    python benchmarks/importers.py [MODEL ...] [--threads N] [--keep FOLDER]

One exported program serves both ways, so they start from the same graph. ONNX's is PyTorch's own export,
with its optimizer.
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import tilewright as tw
from side_by_side import compare

TOLERANCE = 1e-3
LEAST_SPEED = 1 / 1.1


def tokens(length):
    return np.random.default_rng(0).integers(1000, 30000, (1, length))


def normal(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def sentence(length):
    return {"input_ids": tokens(length), "attention_mask": np.ones((1, length), np.int64)}


# Each one's class in transformers, its published weights, and its inputs.
MODELS = {
    "resnet50": (
        "ResNetForImageClassification",
        "microsoft/resnet-50",
        {"pixel_values": normal(1, 3, 224, 224)},
    ),
    "bert": ("BertModel", "google-bert/bert-base-uncased", sentence(128)),
    "vit": (
        "ViTForImageClassification",
        "google/vit-base-patch16-224",
        {"pixel_values": normal(1, 3, 224, 224)},
    ),
    "gpt2": ("GPT2LMHeadModel", "openai-community/gpt2", sentence(64)),
    "t5": (
        "T5ForConditionalGeneration",
        "google-t5/t5-small",
        sentence(64) | {"decoder_input_ids": tokens(32)},
    ),
    "whisper": (
        "WhisperForConditionalGeneration",
        "openai/whisper-tiny",
        {"input_features": normal(1, 80, 3000), "decoder_input_ids": tokens(32)},
    ),
    "lstm": (None, None, {"input": normal(100, 8, 256)}),
}


def build(name, threads, paths):
    import torch
    import transformers

    kind, weights, inputs = MODELS[name]
    torch.manual_seed(0)
    if kind is None:
        model = torch.nn.LSTM(256, 512, 2)
    else:
        config = transformers.AutoConfig.from_pretrained(weights)
        config.use_cache = False
        model = getattr(transformers, kind).from_pretrained(weights, config=config).float()
    # PyTorch's ONNX exporter fails on T5's attention if the position bias needs a gradient.
    model.eval().requires_grad_(False)
    program = torch.export.export(model, (), {key: torch.from_numpy(x) for key, x in inputs.items()})
    tw.compile(tw.from_torch(program), threads=threads).save(paths[0])
    with tempfile.TemporaryDirectory() as folder:
        torch.onnx.export(program, f=(path := Path(folder, "model.onnx")), verbose=False)
        tw.compile(tw.from_onnx(path), threads=threads).save(paths[1])


def measure(name, folder, threads, rounds):
    paths = [folder / f"{name}-{way}.tw" for way in ("torch", "onnx")]
    if not all(path.exists() for path in paths):
        build(name, threads, paths)
    if not rounds:
        return None
    inputs = MODELS[name][2].values()
    ways = [partial(tw.load(path, threads), *inputs) for path in paths]
    results = [result if isinstance(result := way(), tuple) else [result] for way in ways]
    for ours, theirs in zip(*results, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=TOLERANCE * max(1, abs(theirs).max()))
    timing = compare(*ways, rounds)
    print(
        f"| {name} | {timing.ours * 1e3:.1f} | {timing.theirs * 1e3:.1f} | {timing.speed:.2f} |", flush=True
    )
    return timing.speed


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "models", nargs="*", metavar="MODEL", help=f"any of {', '.join(MODELS)}; all by default"
    )
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=7, help="0 only compiles")
    parser.add_argument(
        "--keep", type=Path, metavar="FOLDER", help="keep the compiled models here, and reuse them"
    )
    options = parser.parse_args()
    for name in set(options.models) - MODELS.keys():
        parser.error(f"there is no model {name}")
    print("| model | from_torch, ms | from_onnx, ms | speed |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        (folder := options.keep or Path(scratch)).mkdir(parents=True, exist_ok=True)
        speeds = {n: measure(n, folder, options.threads, options.rounds) for n in options.models or MODELS}
    if slow := [name for name, speed in speeds.items() if speed is not None and speed < LEAST_SPEED]:
        raise SystemExit(f"missed: over 10% slower than by way of ONNX: {', '.join(slow)}")


if __name__ == "__main__":
    main()
