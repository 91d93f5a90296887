"""The peak resident memory of a fresh process that loads a model and runs each of its inputs a few times.

Tilewright loads a file that was compiled beforehand, and ONNX Runtime the ONNX file, as each is deployed.
"""

import json
import re
import resource
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np

CALLS = 3


def ours_and_theirs(model, threads):
    import tilewright as tw

    with tempfile.TemporaryDirectory(prefix="tilewright-memory-") as folder:
        compiled = Path(folder, "model.tw")
        tw.compile(tw.from_onnx(model.path, dims=model.dims), threads=threads).save(compiled)
        cases = [Path(folder, f"{number}.npz") for number in range(len(model.cases))]
        for path, inputs in zip(cases, model.cases.values(), strict=True):
            np.savez(path, **inputs)
        settings = str(threads), json.dumps(model.dims)
        commands = [[sys.executable, __file__, path, *settings, *cases] for path in (compiled, model.path)]
        return tuple(int(subprocess.check_output(command)) for command in commands)


def load(path, threads, dims):
    if path.endswith(".tw"):
        import tilewright as tw

        executable = tw.load(path)
        return lambda inputs: executable(**inputs)
    import peers

    return peers.onnxruntime(SimpleNamespace(path=path, dims=dims), threads)


def peak_bytes():
    if sys.platform == "darwin":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    # On Linux, that figure would include the parent's peak.
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def main(path, threads, dims, *cases):
    run = load(path, int(threads), json.loads(dims))
    for case in cases:
        inputs = dict(np.load(case))
        for _ in range(CALLS):
            run(inputs)
    print(peak_bytes())


if __name__ == "__main__":
    main(*sys.argv[1:])
