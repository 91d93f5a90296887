"""`Executable.save` and `tw.load`."""

import ctypes
import errno
import os
import re
import struct
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import tilewright as tw
from support.deployed import WEIGHT, check_every_kind, halve, of_every_kind, of_tensors, rows, tensor_results
from support.graphs import assert_matches
from support.mappings import permissions_at
from support.programs import module_of
from tilewright import graph
from tilewright.runtime import container, externs, processor
from tilewright.targets import host_target, target

FIXTURES = Path(__file__).with_name("fixtures")
HERE = target.architecture(host_target().triple)
ELSEWHERE = {"x86_64": "aarch64", "aarch64": "x86_64"}[HERE]


def product():
    return module_of(lambda _, x: x @ WEIGHT, x=graph.Tensor(("n", 8)))


@pytest.fixture(scope="module")
def exe():
    return tw.compile(product())


@pytest.fixture
def path(exe, tmp_path):
    exe.save(tmp_path / "model.tw")
    return tmp_path / "model.tw"


def test_a_file_holds_all_that_an_executable_does(tmp_path, monkeypatch):
    original = tw.compile(of_every_kind(), threads=2)
    original.save(first := tmp_path / "first.tw")
    loaded = tw.load(first)
    check_every_kind(loaded)
    assert (loaded.inputs, loaded.outputs, loaded.threads) == (original.inputs, original.outputs, 2)
    loaded.save(second := tmp_path / "second.tw")
    assert second.read_bytes() == first.read_bytes()

    monkeypatch.setattr(externs, "_registry", {})
    with pytest.raises(
        tw.Error, match=re.escape('external function "halve"; pass externs={"halve": function}')
    ):
        tw.load(first)


@pytest.mark.skipif(sys.platform != "linux", reason="the files hold code for Linux")
def test_version_1_opens_for_ever():
    exe = tw.load(FIXTURES / f"v1-{HERE}.tw", threads=2, externs={"halve": halve})
    check_every_kind(exe)
    with pytest.raises(tw.Error, match=r"every_kind.mlir:\d+:\d+: index 3 is out of range"):
        exe(rows(3), [3], [], halve, np.zeros(1, "int64"))
    with pytest.raises(tw.Error, match="needs 3 <= n, but n = 2"):
        exe(rows(2), [0], [], halve, np.zeros(1, "int64"))


def test_another_architecture_is_refused_by_name():
    with pytest.raises(tw.Error, match=f"needs {ELSEWHERE}, which this machine lacks"):
        tw.load(FIXTURES / f"v1-{ELSEWHERE}.tw")


def test_a_missing_feature_is_refused_by_name(path, monkeypatch):
    feature = {"x86_64": "sse2", "aarch64": "neon"}[HERE]
    fewer = processor.these_features() - {feature}
    monkeypatch.setattr(processor, "these_features", lambda: fewer)
    with pytest.raises(tw.Error, match=f"model.tw: .* needs {feature}, which this machine lacks"):
        tw.load(path)


def test_the_cpu_answers_as_it_does_to_llvm():
    used = {*target.AVX512, *target.NEON}
    assert processor.these_features() == {name for name in used if target.host_features().get(name)}
    assert set(processor.X86_FEATURES) == set(target.AVX512)


def modules_after_running(path, prelude=""):
    """In a new process, on enough rows for threads, from Python and from the command line."""
    script = f"""
import os, sys, numpy, tilewright as tw
from tilewright.cli.main import main
{prelude}
x, weight = numpy.ones((30_000, 8), "float32"), numpy.array({WEIGHT.tolist()})
assert (tw.load(sys.argv[1], threads=2)(x) == x @ weight).all()
assert main(["run", sys.argv[1]]) == 0
print(*sys.modules)
"""
    return set(subprocess.check_output([sys.executable, "-c", script, path], text=True).split())


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere LLVM links")
def test_a_new_process_runs_it_with_no_compiler(tmp_path):
    def in_a_branch(_, x):
        return graph.if_(graph.shape_of(x)[0] > 0, lambda: x @ WEIGHT, lambda: x @ -WEIGHT)

    tw.compile(module_of(in_a_branch, x=graph.Tensor(("n", 8)))).save(path := tmp_path / "model.tw")
    heavy = {"mlir", "llvmlite", "onnx", "ml_dtypes", "tilewright.dialects", "tilewright.backend"}
    assert heavy & modules_after_running(path) == set()
    # A release whose thread pool differs from the file's compiles its own.
    newer = "from tilewright.runtime import thread_pool; thread_pool._STACK_BYTES *= 2"
    assert heavy & modules_after_running(path, newer) == {"llvmlite"}


def test_a_new_process_finds_openblas(tmp_path):
    tw.compile(product(), "cpu -libs=cblas").save(path := tmp_path / "model.tw")
    assert {"scipy_openblas32", "mlir"} & modules_after_running(path) == {"scipy_openblas32"}


def test_libm_float16_and_loops_on_the_oldest_cpu(tmp_path):
    tw.compile(of_tensors(), {"x86_64": "cpu:x86-64", "aarch64": "cpu:cortex-a53"}[HERE]).save(
        tmp_path / "m.tw"
    )
    inputs = rows(9), np.array([8, 0, 8])
    for result, expected in zip(tw.load(tmp_path / "m.tw")(*inputs), tensor_results(*inputs), strict=True):
        assert_matches(result, expected)


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_weights_are_used_where_they_are_mapped_and_all_is_given_back(path):
    loaded = tw.load(path)
    (line,) = [line for line in Path("/proc/self/maps").read_text().splitlines() if line.endswith(str(path))]
    start, end = (int(number, 16) for number in line.split()[0].split("-"))
    (weight,) = loaded._image.constants
    assert start <= weight.ctypes.data < end
    assert weight.ctypes.data % 64 == 0
    entry = ctypes.cast(loaded._entry, ctypes.c_void_p).value
    assert permissions_at(entry) == "r-xp"
    del loaded, weight
    assert "x" not in permissions_at(entry)
    assert str(path) not in Path("/proc/self/maps").read_text()


def test_a_changed_byte_anywhere_is_noticed(path):
    contents = path.read_bytes()
    with path.open("r+b", buffering=0) as file:
        for position in *range(64), *range(64, len(contents), 11), len(contents) - 1:
            byte = contents[position]
            os.pwrite(file.fileno(), bytes([byte ^ 1 << position % 8]), position)
            with pytest.raises(tw.Error, match=r"model\.tw: .*(damaged|upgrade)"):
                tw.load(path)
            os.pwrite(file.fileno(), bytes([byte]), position)
    assert_matches(tw.load(path)(rows(3)), rows(3) @ WEIGHT)


def test_a_large_file_is_checked_to_its_end(tmp_path):
    sections = [np.random.default_rng(k).integers(2, size=(17 << 20) + k, dtype="uint8") for k in (1, 63)]
    with (path := tmp_path / "large.tw").open("w+b", buffering=0) as file:
        container.write(file, "manifest", sections)
        assert all(map(np.array_equal, container.read(path)[1], sections))
        os.pwrite(file.fileno(), b"\2", file.tell() - 1)
    with pytest.raises(tw.Error, match="don't match their checksums"):
        container.read(path)


def test_a_wrong_length_is_noticed(path):
    contents = path.read_bytes()
    for changed in (
        *(contents[:length] for length in (0, 5, 23, 24, 100, len(contents) // 2, -1)),
        contents + b"\0",
    ):
        path.write_bytes(changed)
        with pytest.raises(tw.Error, match="the file is damaged"):
            tw.load(path)


def test_a_newer_version_says_to_upgrade(path):
    contents = path.read_bytes()
    path.write_bytes(contents[:8] + struct.pack("<I", 3) + contents[12:])
    with pytest.raises(tw.Error, match="version 3, and this release reads up to 2; upgrade"):
        tw.load(path)


def test_bad_arguments(exe, path):
    folder = path.parent
    (folder / "text").write_text("Some other kind of file, of some length")
    with (folder / "odd.tw").open("wb") as file:
        container.write(file, {"target": 1}, [])
    for call, message in [
        (lambda: tw.load(folder / "absent.tw"), "absent.tw: can't read it: No such file"),
        (lambda: tw.load(folder), "not a regular file"),
        (lambda: tw.load(folder / "text"), "not a compiled model"),
        (lambda: tw.load(folder / "odd.tw"), "its index can't be understood"),
        (lambda: tw.load(path.read_bytes()), "load takes the path of a file, not bytes"),
        (lambda: tw.load("a\0b"), "a path can't hold"),
        (lambda: tw.load(path, threads=0), "threads must be a whole number"),
        (lambda: tw.load(path, externs=[halve]), "externs must map names to functions"),
        (lambda: tw.load(path, externs={"f": "text"}), "a name and a callable"),
        (lambda: tw.load(path).source("asm"), "has no sources"),
        (lambda: exe.save(None), "save takes the path of a file"),
        (lambda: exe.save(folder), "can't write it"),
        (lambda: exe.save(folder / "absent" / "model.tw"), "can't write it"),
    ]:
        with pytest.raises(tw.Error, match=message):
            call()


@pytest.mark.parametrize(
    "change",
    [
        lambda manifest, sections: sections.__setitem__(0, sections[0][:100]),
        lambda manifest, sections: manifest["outputs"][0].__setitem__(0, ["y"]),
        lambda manifest, sections: manifest.update(inputs=[["x", ["data", "Undefined"]]]),
        lambda manifest, sections: manifest.update(arena_bytes="n +"),
        lambda manifest, sections: manifest["target"].update(needs=[[]]),
    ],
    ids=["code", "name", "type", "size", "features"],
)
def test_nonsense_under_checksums_that_are_right(path, change):
    change(*(parts := container.read(path)))
    with (odd := path.with_name("odd.tw")).open("wb") as file:
        container.write(file, *parts)
    with pytest.raises(tw.Error, match=r"odd\.tw: the file is damaged"):
        tw.load(odd)


def test_a_failed_save_leaves_the_old_file(exe, path, monkeypatch):
    def fill_the_disk(file, *_):
        file.write(b"half")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    before = path.read_bytes()
    monkeypatch.setattr(container, "write", fill_the_disk)
    with pytest.raises(tw.Error, match="can't write it: No space left"):
        exe.save(path)
    assert [file.read_bytes() for file in path.parent.iterdir()] == [before]


def test_a_loaded_model_outlives_its_file_and_serves_many_threads(path):
    loaded = tw.load(path, threads=2)
    tw.compile(module_of(lambda _, x: x @ -WEIGHT, x=graph.Tensor(("n", 8)))).save(path)
    counts = [1, 30_000, 7, 12_345] * 20
    with ThreadPoolExecutor(6) as pool:
        for count, result in zip(counts, pool.map(lambda count: loaded(rows(count)), counts), strict=True):
            assert_matches(result, rows(count) @ WEIGHT)
    assert_matches(tw.load(path)(rows(2)), rows(2) @ -WEIGHT)
