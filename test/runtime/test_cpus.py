import math
import os
import subprocess
import sys

import pytest

from tilewright.runtime import cpus

V1_MOUNT = "37 36 0:33 {top} /cg/cpu,cpuacct rw,relatime shared:9 - cgroup cgroup rw,cpu,cpuacct\n"
V2_MOUNT = "46 36 0:42 {top} /cg rw,relatime - cgroup2 cgroup2 rw\n"


def v1(folder, quota):
    folder = f"cg/cpu,cpuacct/{folder}"
    return {f"{folder}/cpu.cfs_quota_us": f"{quota}\n", f"{folder}/cpu.cfs_period_us": "100000\n"}


def v2(folder, quota):
    return {f"cg/{folder}/cpu.max": f"{quota} 100000\n"}


QUOTAS = {
    "v2": ("0::/", V2_MOUNT.format(top="/"), v2("", 150000), 1.5),
    "v2 unlimited": ("0::/", V2_MOUNT.format(top="/"), v2("", "max"), math.inf),
    "v2 parent": ("0::/a/b", V2_MOUNT.format(top="/"), v2("a", 200000) | v2("a/b", "max"), 2),
    "v2 child": ("0::/a/b", V2_MOUNT.format(top="/"), v2("a", 800000) | v2("a/b", 300000), 3),
    "v2 sibling": ("0::/a", V2_MOUNT.format(top="/"), v2("b", 100000), math.inf),
    "v1": ("4:cpuset:/x\n3:cpu,cpuacct:/a", V1_MOUNT.format(top="/"), v1("", -1) | v1("a", 400000), 4),
    "v1 unlimited": ("3:cpu,cpuacct:/", V1_MOUNT.format(top="/"), v1("", -1), math.inf),
    "v1 container": ("3:cpu,cpuacct:/box/a", V1_MOUNT.format(top="/box"), v1("", -1) | v1("a", 50000), 0.5),
    "v1 outside the mount": ("3:cpu,cpuacct:/", V1_MOUNT.format(top="/box"), v1("", 200000), 2),
    "damaged quota": ("0::/", V2_MOUNT.format(top="/"), {"cg/cpu.max": "5 0"}, math.inf),
    "damaged groups": ("what", "ever", {}, math.inf),
}


@pytest.mark.parametrize(("groups", "mounts", "files", "quota"), QUOTAS.values(), ids=QUOTAS)
def test_cgroup_quota(tmp_path, groups, mounts, files, quota):
    for name, text in {"proc/self/cgroup": groups, "proc/self/mountinfo": mounts, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert cpus.cgroup_quota(tmp_path) == quota


def test_no_cgroups(tmp_path):
    assert cpus.cgroup_quota(tmp_path) == math.inf


@pytest.mark.parametrize(("quota", "expected"), [(0.2, 1), (2.5, 2), (64, 8), (math.inf, 8)])
def test_the_tighter_limit_wins(monkeypatch, quota, expected):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)), raising=False)
    monkeypatch.setattr(cpus, "cgroup_quota", lambda: quota)
    assert cpus.available_cpus() == expected


@pytest.mark.skipif(sys.platform != "linux", reason="needs an affinity mask")
def test_affinity():
    script = """
import os
from tilewright.runtime.cpus import available_cpus
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
assert available_cpus() == 1
"""
    subprocess.run([sys.executable, "-c", script], check=True)
