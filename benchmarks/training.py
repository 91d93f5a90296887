"""A training step's time and peak memory, against eager PyTorch's on the same threads.

    python benchmarks/training.py [MODEL ...] [--threads N] [--rounds N]

A step is the forward pass, the loss, the backward pass and the update. Both sides start from the same
weights, and must give the same first losses. PyTorch has its optimizers' default settings.

Memory is how far the resident peak of a fresh Linux process rises as it gets a model and takes a few steps.
Ours loads the step from a file, so the compiler is not counted, and nor are PyTorch's libraries.
"""

import argparse
import copy
import ctypes
import gc
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import tilewright as tw
from run_memory import peak_bytes

sys.path.insert(0, str(Path(__file__).parents[1] / "examples"))

LEAST_SPEEDS = {"mlp": 1.5, "lstm": 1.5, "cnn": 1.0, "minilm": 1.0}
CHECKED_STEPS = 3


def make(name):
    """The PyTorch model in the mode to train it in, a batch with its labels, and the optimizer."""
    import torch
    from torch import nn

    torch.manual_seed(0)
    random = np.random.default_rng(0)
    if name == "minilm":
        import transformers

        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        from export import Logits

        source = "sentence-transformers/all-MiniLM-L6-v2"
        model = Logits(transformers.AutoModelForSequenceClassification.from_pretrained(source, num_labels=2))
        # With no dropout, which each side would draw differently.
        return (
            model.eval(),
            (random.integers(1000, 30000, (8, 64)), random.integers(2, size=8)),
            "AdamW",
            2e-5,
        )
    if name == "mlp":
        model = nn.Sequential(
            nn.Linear(784, 512), nn.ReLU(), nn.Linear(512, 256), nn.ReLU(), nn.Linear(256, 10)
        )
        return model, (random.random((64, 784), np.float32), random.integers(10, size=64)), "Adam", 1e-3
    import digits
    import train_cnn
    import train_lstm

    model = train_lstm.Reader() if name == "lstm" else train_cnn.network()
    return model, [each[: digits.BATCH] for each in digits.digits()[0]], "Adam", digits.LEARNING_RATE


def trainer_of(model, batch, optimizer, rate, threads):
    import torch

    was_training = model.training
    module = tw.from_torch(model.eval(), torch.from_numpy(batch[0]))
    mode = "training" if model.train(was_training).training else "evaluation"
    return tw.Trainer(
        module, "cross_entropy", getattr(tw.training, optimizer)(rate), mode=mode, threads=threads
    )


def pytorch_step_of(model, batch, optimizer, rate, threads):
    import torch
    from digits import pytorch_step

    torch.set_num_threads(threads)
    chosen = getattr(torch.optim, optimizer)(model.parameters(), rate)
    return lambda: pytorch_step(model, chosen, *batch)


def measure(name, threads, rounds):
    from side_by_side import compare

    _, batch, *_ = case = make(name)
    trainer, theirs = trainer_of(*case, threads), pytorch_step_of(*case, threads)
    losses = [(trainer.step(*batch), theirs()) for _ in range(CHECKED_STEPS)]
    np.testing.assert_allclose(*zip(*losses, strict=True), atol=1e-3)
    timing = compare(lambda: trainer.step(*batch), theirs, rounds)
    with tempfile.TemporaryDirectory(prefix="tilewright-training-") as folder:
        trainer.executable.save(Path(folder, "step.tw"))
        data = dict(zip(trainer.executable.inputs, [batch[0]], strict=False)) | {"target": batch[1]}
        np.savez(Path(folder, "inputs.npz"), **data, **trainer.weights, **trainer.state)
        command = [sys.executable, __file__, name, "--threads", str(threads), "--memory-of"]
        memory = [int(subprocess.check_output([*command, side])) for side in (folder, "pytorch")]
    return timing, *memory


def rise_in_memory(start):
    """`start()` gives a step. A first one brings in the code and the threads, which are then not counted."""
    start()()
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # The peak starts again from what is resident now.
    before, step = peak_bytes(), start()
    for _ in range(CHECKED_STEPS):
        step()
    return peak_bytes() - before


def our_memory(folder):
    return rise_in_memory(
        lambda: partial(tw.load(Path(folder, "step.tw")), **np.load(Path(folder, "inputs.npz")))
    )


def pytorch_memory(name, threads):
    model, *rest = make(name)
    return rise_in_memory(lambda: pytorch_step_of(copy.deepcopy(model), *rest, threads))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="*", metavar="MODEL", help=f"any of {', '.join(LEAST_SPEEDS)}")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--memory-of", help=argparse.SUPPRESS)
    options = parser.parse_args()
    for name in set(options.models) - LEAST_SPEEDS.keys():
        parser.error(f"there is no model {name}")
    if side := options.memory_of:
        print(pytorch_memory(options.models[0], options.threads) if side == "pytorch" else our_memory(side))
        return
    print("| model | ours, ms | PyTorch, ms | speed | ours, MB | PyTorch, MB |\n|---|---|---|---|---|---|")
    missed = []
    for name in options.models or LEAST_SPEEDS:
        timing, ours, theirs = measure(name, options.threads, options.rounds)
        times = f"{timing.ours * 1e3:.2f} | {timing.theirs * 1e3:.2f} | {timing.speed:.2f}"
        print(f"| {name} | {times} | {ours / 1e6:.1f} | {theirs / 1e6:.1f} |", flush=True)
        missed += [f"{name} is under {LEAST_SPEEDS[name]}x"] * (timing.speed < LEAST_SPEEDS[name])
        missed += [f"{name} takes more memory"] * (ours > theirs)
    if missed:
        raise SystemExit(f"missed: {', '.join(missed)}")


if __name__ == "__main__":
    main()
