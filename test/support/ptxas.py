"""Assembles PTX with NVIDIA's ptxas, to see that it is valid and what it needs."""

import os
import re
import shutil
import subprocess
from dataclasses import dataclass

from cuda.pathfinder import find_nvidia_binary_utility

_REPORT = re.compile(
    r"Compiling entry function '(.+?)'.*?(\d+) bytes stack frame, (\d+) bytes spill stores, "
    r"(\d+) bytes spill loads.*?Used (\d+) registers",
    re.DOTALL,
)


@dataclass(frozen=True)
class Usage:
    registers: int
    spilled_bytes: int
    stack_bytes: int


def assemble(ptx):
    """Return the usage of each entry, on the chip that the PTX names."""
    ptxas = shutil.which("ptxas") or find_nvidia_binary_utility("ptxas")
    assert ptxas, "ptxas is missing: pip install nvidia-cuda-nvcc"
    chip = re.search(r"^\.target (\w+)", ptx, re.MULTILINE)[1]
    done = subprocess.run(
        [ptxas, f"-arch={chip}", "-v", "-o", os.devnull, "-"], input=ptx, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return {
        entry: Usage(int(registers), int(stores) + int(loads), int(stack))
        for entry, stack, stores, loads, registers in _REPORT.findall(done.stderr)
    }
