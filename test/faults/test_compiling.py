"""Whole compiles with a cache that is damaged, unwritable or shared, under Ctrl-C, and after a fork."""

import ctypes
import os
import signal
import sys

import pytest

import tilewright as tw
from support.deployed import WEIGHT, rows
from support.graphs import assert_matches
from support.processes import output_of, start_python
from support.programs import module_of
from tilewright import graph
from tilewright.backend import cache
from tilewright.dialects import walk

PRELUDE = """
import os, resource, sys
from faults.test_compiling import check, compile_and_check, model, tw
from tilewright.backend import workers
workers.MAX_WORKERS = 1  # Each takes a second to start.
"""


def model(shift=1):
    return module_of(lambda _, x: x @ WEIGHT + shift, x=graph.Tensor(("n", 8)))


def check(executable, shift=1):
    assert_matches(executable(x := rows(20_011)), x @ WEIGHT + shift)  # Enough for threads.


def compile_and_check(shift=1):
    """Return how many units were not in the cache."""
    totals = [0]
    check(tw.compile(model(shift), threads=2, progress=lambda _, total: totals.append(total)), shift)
    return totals[-1]


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_CACHE", str(tmp_path))


def contents():
    return {file.name: file.read_bytes() for file in cache.folder().iterdir()}


def test_damaged_entries_are_compiled_again():
    count = compile_and_check()
    for name, data in contents().items():
        middle = len(data) // 2
        (cache.folder() / name).write_bytes(data[:middle] + bytes([data[middle] ^ 1]) + data[middle + 1 :])
    assert compile_and_check() == count > 0
    assert compile_and_check() == 0


def obey_permissions():
    """Root passes over them by a capability, which the next program then lacks."""
    drop_from_bounding_set, override_permissions = 24, 1
    if os.geteuid() == 0 and sys.platform == "linux":
        ctypes.CDLL(None).prctl(drop_from_bounding_set, ctypes.c_ulong(override_permissions))


@pytest.mark.parametrize("reason", ["Permission denied", "File too large"], ids=["read-only", "full"])
def test_an_unwritable_cache_warns_once_and_is_still_read(reason):
    compile_and_check()
    before, script = contents(), "print(compile_and_check(), compile_and_check(shift=2) > 0)"
    if reason == "Permission denied":
        cache.folder().chmod(0o500)
        probe = start_python(
            "import os, sys; exit(os.access(sys.argv[1], os.W_OK))",
            cache.folder(),
            preexec_fn=obey_permissions,
        )
        if probe.communicate() and probe.returncode:
            pytest.skip("permissions don't bind this user")
    else:  # No file can grow, in the temporary folder either.
        script = f"resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))\n{script}"
    output, errors = start_python(PRELUDE + script, preexec_fn=obey_permissions).communicate(timeout=120)
    cache.folder().chmod(0o700)
    assert output == "0 True\n", errors
    assert errors.splitlines() == [
        f"warning: can't write the kernel cache {cache.folder()}: {reason}; "
        "set TILEWRIGHT_CACHE to a writable folder"
    ]
    assert contents() == before


def test_processes_compile_one_model_at_once():
    script = PRELUDE + "model(); print(flush=True); os.read(0, 1); compile_and_check()"
    reader, writer = os.pipe()
    processes = [start_python(script, stdin=reader) for _ in range(2)]
    for process in processes:
        process.stdout.readline()
    os.close(writer)  # Lets them all go.
    os.close(reader)
    for process in processes:
        output_of(process)
    assert compile_and_check() == 0
    assert not [name for name in contents() if name.endswith(".tmp")]


@pytest.fixture
def ctrl_c():
    # A test run in the background inherits an ignored SIGINT.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield lambda: signal.raise_signal(signal.SIGINT)
    sys.setprofile(None)
    signal.signal(signal.SIGINT, previous)


def test_ctrl_c_among_the_kernels_keeps_those_that_are_done(ctrl_c):
    with pytest.raises(KeyboardInterrupt):
        tw.compile(model(), progress=lambda done, _: done and ctrl_c())
    (done,) = contents()
    assert compile_and_check() == len(contents().keys() - {done})


def test_ctrl_c_where_mlir_calls_back_is_a_keyboard_interrupt(ctrl_c):
    text, calls, stop = str(module := model()), 0, 1

    def on_call(frame, event, _):
        nonlocal calls
        if event == "call" and frame.f_code in walk.nested.__code__.co_consts:
            calls += 1
            if calls == stop:
                ctrl_c()

    for stop in 1, 30, 100, 300:  # noqa: B007
        calls = 0
        sys.setprofile(on_call)
        with pytest.raises(KeyboardInterrupt):
            tw.compile(module)
    assert str(module) == text
    check(tw.compile(module))


def test_a_forked_child_runs_and_compiles_and_its_parent_goes_on(tmp_path):
    tw.compile(model(), threads=2).save(tmp_path / "model.tw")
    script = """
import warnings
warnings.filterwarnings("ignore", ".*fork", DeprecationWarning)
executables = tw.load(sys.argv[1]), tw.compile(model(2), threads=2)

def work(shift):
    for own_shift, executable in enumerate(executables, 1):
        check(executable, own_shift)
    assert compile_and_check(shift) > 0

work(3)
if os.fork() == 0:
    work(4)
    sys.exit()  # With the handlers that stop workers, which must leave the parent's alone.
assert os.wait()[1] == 0
work(5)
"""
    output_of(start_python(PRELUDE + script, tmp_path / "model.tw"))
