"""Targets by name. LLVM aborts on a CPU that it doesn't know, so only the ones here reach it."""

import dataclasses
import re

from tilewright.errors import Error
from tilewright.targets.cuda_driver import this_gpu
from tilewright.targets.gpu import GPUS
from tilewright.targets.host import host_target
from tilewright.targets.target import AVX2, AVX512, NEON, SSE2, SSE4, Target, architecture, make_target

# LLVM's name: the instruction set, and one core's L1 data cache and share of L2 in KiB.
CPUS = {
    "x86-64": (SSE2, 32, 256),
    "x86-64-v2": (SSE4, 32, 256),
    "x86-64-v3": (AVX2, 32, 256),
    "x86-64-v4": (AVX512, 32, 1024),
    "nehalem": (SSE4, 32, 256),
    "haswell": (AVX2, 32, 256),
    "broadwell": (AVX2, 32, 256),
    "skylake": (AVX2, 32, 256),
    "alderlake": (AVX2, 48, 1280),
    "skylake-avx512": (AVX512, 32, 1024),
    "cascadelake": (AVX512, 32, 1024),
    "icelake-client": (AVX512, 48, 512),
    "icelake-server": (AVX512, 48, 1280),
    "sapphirerapids": (AVX512, 48, 2048),
    "emeraldrapids": (AVX512, 48, 2048),
    "graniterapids": (AVX512, 48, 2048),
    "znver1": (AVX2, 32, 512),
    "znver2": (AVX2, 32, 512),
    "znver3": (AVX2, 32, 512),
    "znver4": (AVX512, 32, 1024),
    "znver5": (AVX512, 48, 1024),
    "cortex-a53": (NEON, 32, 128),
    "cortex-a72": (NEON, 32, 256),
    "cortex-a76": (NEON, 64, 512),
    "neoverse-n1": (NEON, 64, 1024),
    "neoverse-n2": (NEON, 64, 1024),
    "neoverse-v1": (NEON, 64, 1024),
    "neoverse-v2": (NEON, 64, 1024),
    "apple-m1": (NEON, 128, 3072),
    "apple-m2": (NEON, 128, 4096),
    "apple-m3": (NEON, 128, 4096),
    "apple-m4": (NEON, 128, 4096),
}


def parse_target(target: str | Target) -> Target:
    """Return the target for "cpu" (this machine) or "cpu:<LLVM CPU name>". A Target stands for itself.

    "cuda" is this machine's GPU and "cuda:sm_90" a named one; "cuda-emulated" may have a name too.
    "cpu -libs=cblas" also lets ops be sent to those libraries.
    """
    match target:
        case str() if len(target.split()) > 1:
            name, *options = target.split()
            return dataclasses.replace(parse_target(name), libs=_libraries(target, options))
        case Target():
            if target.cpu not in CPUS and target.cpu != host_target().cpu:
                raise _unknown_cpu(target.cpu)
            return target
        case "cpu":
            return host_target()
        case str() if target.startswith("cpu:"):
            return _named_target(target.removeprefix("cpu:"))
        case str() if target.partition(":")[0] in ("cuda", "cuda-emulated"):
            return _gpu_target(target)
    gpus = '"cuda", "cuda:sm_80" and the like, "cuda-emulated"'
    raise Error(
        f'unknown target {target!r}; use {gpus}, "cpu" or "cpu:<name>", with one of {", ".join(CPUS)}'
    )


def _libraries(target: str, options: list[str]) -> tuple[str, ...]:
    names = []
    for option in options:
        if not re.fullmatch(r"-libs=\w+(,\w+)*", option):
            raise Error(f'target "{target}": can\'t read "{option}"; the one option is as in "-libs=cblas"')
        names += option.removeprefix("-libs=").split(",")
    return tuple(dict.fromkeys(names))


def _named_target(cpu: str) -> Target:
    if cpu not in CPUS:
        raise _unknown_cpu(cpu)
    features, l1_kib, l2_kib = CPUS[cpu]
    wanted, triple = "aarch64" if features == NEON else "x86_64", host_target().triple
    if architecture(triple) != wanted:
        triple = "arm64-apple-macosx11.0.0" if cpu.startswith("apple") else f"{wanted}-unknown-linux-gnu"
    return make_target(f"cpu:{cpu}", triple, cpu, features, 1024 * l1_kib, 1024 * l2_kib)


def _gpu_target(name: str) -> Target:
    """Its host code runs on any CPU of this architecture."""
    chip = name.partition(":")[2] if ":" in name else "sm_80"
    if chip not in GPUS:
        raise Error(f'target "{name}": unknown GPU; use "cuda" for this machine, or one of {", ".join(GPUS)}')
    host = _named_target("x86-64" if architecture(host_target().triple) == "x86_64" else "cortex-a53")
    return dataclasses.replace(host, name=name, gpu=this_gpu() if name == "cuda" else GPUS[chip])


def _unknown_cpu(cpu: str) -> Error:
    return Error(f'target "cpu:{cpu}": unknown CPU; use "cpu" for this machine, or one of {", ".join(CPUS)}')
