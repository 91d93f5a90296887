import dataclasses
import pickle
import subprocess
import sys

import pytest

from tilewright.errors import Error
from tilewright.targets import host_target, parse_target
from tilewright.targets import target as target_module
from tilewright.targets.host import sysfs_cache_sizes
from tilewright.targets.names import CPUS

ON_X86 = host_target().triple.startswith("x86_64")


def test_the_host_runs_its_own_code():
    host = parse_target("cpu")
    assert host == host_target()
    assert host.missing_features() == []
    assert 0 < host.l1_bytes <= host.l2_bytes


@pytest.mark.parametrize(
    ("cpu", "vector_bytes", "registers", "fma"),
    [
        ("x86-64", 16, 16, False),
        ("x86-64-v2", 16, 16, False),
        ("haswell", 32, 16, True),
        ("znver4", 64, 32, True),
        ("skylake-avx512", 64, 32, True),
        ("neoverse-v2", 16, 32, True),
        ("apple-m1", 16, 32, True),
    ],
)
def test_vector_unit(cpu, vector_bytes, registers, fma):
    target = parse_target(f"cpu:{cpu}")
    assert (target.vector_bytes, target.vector_registers, target.has_fma) == (vector_bytes, registers, fma)


@pytest.mark.parametrize("name", ["cpu", *(f"cpu:{cpu}" for cpu in CPUS)])
def test_a_target_is_a_value(name):
    target = parse_target(name)
    assert target.name == name
    assert parse_target(target) is target
    assert {pickle.loads(pickle.dumps(target))} == {target}


def test_another_process_sees_the_same_host():
    script = "from tilewright.targets import host_target; print(host_target())"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == repr(host_target())


@pytest.mark.parametrize("name", ["", "gpu", "cpu:", "cpu:pentium9", "cpu:Haswell", "haswell", None, 3])
def test_an_unknown_target_lists_the_known_ones(name):
    with pytest.raises(Error, match=r"unknown.*haswell.*neoverse-n1"):
        parse_target(name)


def test_a_made_up_cpu_is_refused():
    with pytest.raises(Error, match=r"pentium9.*unknown CPU"):
        parse_target(dataclasses.replace(host_target(), cpu="pentium9"))


def test_gpus_by_name():
    names = "cuda:sm_90", "cuda-emulated", "cuda-emulated:sm_86 -libs=mine"
    found = [(target.gpu.chip, target.is_emulated) for target in map(parse_target, names)]
    assert found == [("sm_90", False), ("sm_80", True), ("sm_86", True)]
    for name in "cuda:sm_70", "cuda:", "cuda-emulated:hopper":
        with pytest.raises(Error, match="unknown GPU"):
            parse_target(name)


def test_another_architecture_is_missing():
    other, missing = ("cpu:neoverse-n1", "aarch64") if ON_X86 else ("cpu:haswell", "x86_64")
    assert parse_target(other).missing_features() == [missing]


@pytest.mark.skipif(not ON_X86, reason="every arm64 has all the features that are used")
def test_missing_features_are_named(monkeypatch):
    haswell, skylake_x = parse_target("cpu:haswell"), parse_target("cpu:skylake-avx512")
    monkeypatch.setattr(target_module, "host_features", lambda: dict.fromkeys(target_module.AVX2, True))
    assert haswell.missing_features() == []
    assert skylake_x.missing_features() == ["avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"]


def test_cache_sizes_are_per_core(tmp_path):
    caches = [(1, "Data", "48K", "3"), (1, "Instruction", "32K", "3"), (2, "Unified", "4096K", "00,000000ff")]
    for index, values in enumerate([*caches, (3, "Unified", "", "")]):
        (cache := tmp_path / f"cache/index{index}").mkdir(parents=True)
        for name, value in zip(["level", "type", "size", "shared_cpu_map"], values, strict=True):
            (cache / name).write_text(f"{value}\n")
    (tmp_path / "topology").mkdir()
    (tmp_path / "topology/thread_siblings").write_text("3\n")
    assert sysfs_cache_sizes(tmp_path) == {1: 48 * 1024, 2: 1024 * 1024}
    assert sysfs_cache_sizes(tmp_path / "absent") == {}
