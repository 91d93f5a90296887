"""The target for the machine that this process runs on."""

import functools
import subprocess
import sys
from pathlib import Path

from tilewright.errors import Error
from tilewright.targets.target import (
    AVX512,
    NEON,
    Target,
    architecture,
    host_features,
    load_llvm,
    make_target,
)

_DEFAULT_L1_BYTES = 32 * 1024
_DEFAULT_L2_BYTES = 512 * 1024


@functools.cache
def host_target() -> Target:
    """Return the target named "cpu"."""
    llvm = load_llvm()
    triple = llvm.get_process_triple()
    if architecture(triple) not in ("x86_64", "aarch64"):
        raise Error(f"this machine is {architecture(triple)}; Tilewright supports x86-64 and arm64")
    present = host_features()
    features = [feature for feature in (*AVX512, *NEON) if present.get(feature)]
    # A virtual machine may hide features that its CPU's name implies.
    without = sorted(present.keys() - features)
    sizes = _sysctl_cache_sizes() if sys.platform == "darwin" else sysfs_cache_sizes()
    l1, l2 = sizes.get(1) or _DEFAULT_L1_BYTES, sizes.get(2) or _DEFAULT_L2_BYTES
    return make_target("cpu", triple, llvm.get_host_cpu_name(), features, l1, l2, without)


def sysfs_cache_sizes(cpu: Path = Path("/sys/devices/system/cpu/cpu0")) -> dict[int, int]:
    """Return one core's share of each level of data cache on Linux, in bytes."""
    sizes = {}
    for cache in cpu.glob("cache/index*"):
        try:
            if (cache / "type").read_text().strip() != "Instruction":
                size = 1024 * int((cache / "size").read_text().strip().removesuffix("K"))
                cores = _count_cpus(cache / "shared_cpu_map") // _count_cpus(cpu / "topology/thread_siblings")
                sizes[int((cache / "level").read_text())] = size // max(cores, 1)
        except (OSError, ValueError):
            continue  # Virtual machines often leave some of the files out.
    return sizes


def _count_cpus(mask: Path) -> int:
    return max(int(mask.read_text().replace(",", ""), 16).bit_count(), 1)


def _sysctl_cache_sizes() -> dict[int, int]:
    """The same on macOS, for a performance core."""
    names = [f"hw.perflevel0.{name}" for name in ("l1dcachesize", "l2cachesize", "cpusperl2")]
    try:
        output = subprocess.check_output(["/usr/sbin/sysctl", "-n", *names], stderr=subprocess.DEVNULL)
        l1, l2, cores = map(int, output.split())
    except (OSError, ValueError, subprocess.CalledProcessError):
        return {}
    return {1: l1, 2: l2 // max(cores, 1)}
