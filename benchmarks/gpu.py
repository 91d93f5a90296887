"""Our GPU code beside cuBLAS and PyTorch, in two steps, since a GPU's machine may lack MLIR.

    python benchmarks/gpu.py build FOLDER --chip sm_90     anywhere: compiles the cases to .tw files
    python benchmarks/gpu.py run FOLDER                    on the GPU: checks each file, then times it

Contenders take turns on the same tensors, which stay on the device. A model's time runs from the call to
the end of a wait for the GPU. A kernel's is that of ten calls and a wait, over ten. PyTorch keeps float32
products in float32, as we do. The exit status is 1 if a result is wrong or a figure misses its aim.
"""

import argparse
import sys
from pathlib import Path

import torch

import tilewright as tw
from gpu_cases import CASES
from side_by_side import compare_all

# Of the error's norm to the result's, against PyTorch in float64.
TOLERANCES = {torch.float32: 1e-4, torch.float16: 5e-3, torch.bfloat16: 1e-2}
KERNEL_CALLS = 10
PRODUCT_AIM, BANDWIDTH_AIM = 0.6, 0.85
COMPILE_MODES = {"torch.compile": "default", "torch.compile with graphs": "reduce-overhead"}


def build(case, folder, chip):
    module, arguments = case.module("cpu"), case.arguments("cpu")
    sizes = {axis: torch.export.Dim(f"size{axis}", max=512) for axis in case.symbolic}
    dynamic = {"inputs": (sizes,) * len(arguments)} if sizes else None
    imported = tw.from_torch(module, arguments, dynamic_shapes=dynamic)
    tw.compile(imported, target=f"cuda:{chip} {case.libs}".strip()).save(folder / case.file)
    print(f"built {folder / case.file}", flush=True)


def waited(call, count):
    def run():
        for _ in range(count):
            call()
        torch.cuda.synchronize()

    return run


def contenders(case, arguments, result, compiled):
    module = case.module("cuda")
    calls = {"cuBLAS" if case.kind == "product" else "PyTorch": lambda: module(*arguments)}
    if case.kind == "memory":
        # It moves as many bytes as the kernel has to.
        moved = sum(tensor.nbytes for tensor in (*arguments, result))
        source, target = torch.empty(
            (2, moved // 2 // 1024, 1024), dtype=torch.uint8, device="cuda"
        ).random_()
        calls["copy"] = lambda: target.copy_(source)
    for name, mode in COMPILE_MODES.items() if compiled else ():
        calls[name] = lambda function=torch.compile(module, mode=mode, dynamic=False): function(*arguments)  # noqa: B008
    return calls


def aims(case):
    """The least speed wanted against each contender."""
    if case.kind == "product":
        return {"cuBLAS": PRODUCT_AIM} if case.dtype == torch.float16 and not case.libs else {}
    return {"copy": BANDWIDTH_AIM} if case.kind == "memory" else dict.fromkeys(COMPILE_MODES, 1.0)


def run(case, folder, rounds, compiled):
    """Return whether it is right, and meets its aims."""
    executable, arguments = tw.load(folder / case.file), case.arguments("cuda")
    result = torch.from_dlpack(executable(*arguments))
    wide = [each.double() if each.is_floating_point() else each for each in arguments]
    expected = case.module("cuda", torch.float64)(*wide)
    error = ((result - expected).norm() / expected.norm()).item()
    if not error <= TOLERANCES[case.dtype]:
        print(f"{case.label}: WRONG, with a relative error of {error:.1e}", flush=True)
        return False
    count = 1 if case.kind == "model" else KERNEL_CALLS
    others = {
        name: waited(call, count) for name, call in contenders(case, arguments, result, compiled).items()
    }
    for call in 3 * list(others.values()):
        call()
    timings = compare_all(waited(lambda: executable(*arguments), count), others, rounds)
    short = {name for name, least in aims(case).items() if name in timings and timings[name].speed < least}
    speeds = [f"{t.speed:.2f}x {name}{' (SHORT)' * (name in short)}" for name, t in timings.items()]
    ours = next(iter(timings.values())).ours / count
    print(f"{case.label:36} {ours * 1e6:8.1f} us  error {error:.0e}  {', '.join(speeds)}", flush=True)
    return not short


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("step", choices=["build", "run"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--chip", default="sm_90")
    parser.add_argument("--only", nargs="+", default=[""], help="the cases whose names hold one of these")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument(
        "--no-compile", action="store_true", help="leave out torch.compile, which takes minutes"
    )
    options = parser.parse_args()
    cases = [case for case in CASES if any(part in case.label for part in options.only)]
    if not cases:
        parser.error(f"there is no such case; there are: {', '.join(case.label for case in CASES)}")
    if options.step == "build":
        options.folder.mkdir(parents=True, exist_ok=True)
        for case in cases:
            build(case, options.folder, options.chip)
        return 0
    if not torch.cuda.is_available():
        raise tw.Error("this step needs a GPU, and a build of PyTorch for CUDA")
    torch.backends.cudnn.allow_tf32 = False
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}")
    with torch.no_grad():
        passed = [
            run(case, options.folder, options.rounds, case.name == "MiniLM 1x128" and not options.no_compile)
            for case in cases
        ]
    return int(not all(passed))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except tw.Error as error:
        sys.exit(f"error: {error}")
