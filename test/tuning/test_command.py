"""`tilewright tune` as a process: its flags, its table, and how it ends."""

import os
import pty
import re
import signal
import subprocess
import sys

import onnx
import psutil
import pytest
from onnx import TensorProto, helper

import tilewright as tw
from support.processes import is_running, wait_until
from support.schedules import matmul
from support.tuning import tune_pretending
from tilewright import tuning
from tilewright.cli.main import main

COMMAND = [sys.executable, "-c", "import sys; from tilewright.cli.main import main; sys.exit(main())"]
TUNE = ["tune", "model.mlir", "--dim", "m=16,40", "--threads", "1", "--database", "my tuning.db"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model.mlir").write_text(str(matmul("m", 32, 16).module))


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "kill"])
def test_a_stopped_run_keeps_its_trials_and_leaves_no_worker(stop, capfd):
    database, (terminal, its_end) = tuning.Database("my tuning.db"), pty.openpty()
    os.set_blocking(terminal, False)
    shown = bytearray()

    def has_shown_trials():
        try:
            shown.extend(os.read(terminal, 1 << 16))
        except BlockingIOError:
            assert process.poll() is None
        return re.search(rb"([3-9]|\d\d) trials in", shown)

    process = subprocess.Popen(
        [*COMMAND, *TUNE, "--seconds", "600", "--report", "out.html"],
        stdout=subprocess.PIPE,
        stderr=its_end,
        env=os.environ | {"TERM": "xterm"},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    try:
        wait_until(has_shown_trials)
        workers, before = psutil.Process(process.pid).children(recursive=True), database.records()
        process.send_signal(stop)
        output = process.communicate(timeout=120)[0].decode()
    finally:
        process.kill()
        os.close(terminal)
        os.close(its_end)
    assert re.search(rb"kernel.*GFLOP/s +gain", shown)
    assert len(workers) >= 2
    wait_until(lambda: not any(map(is_running, workers)))
    assert len(before) >= 3
    assert database.records()[: len(before)] == before
    if stop == signal.SIGINT:
        assert (process.returncode, "goes on from them" in output, os.path.exists("out.html")) == (
            130,
            True,
            True,
        )

    assert main(["run", "model.mlir", "--dim", "m=5", "--threads", "1", "--database", "my tuning.db"]) == 0
    assert "database my tuning.db: 1 hit, 0 misses" in capfd.readouterr().out
    assert main([*TUNE, "--seconds", "1"]) == 0
    assert re.search(r"after \d+ in the database", capfd.readouterr().out)


def test_a_database_with_no_hits_is_one_warning(capfd):
    tuning.Database("empty.db")
    assert main(["run", "model.mlir", "--database", "empty.db"]) == 0
    out, err = capfd.readouterr()
    assert "0 hits, 1 miss" in out
    assert re.fullmatch(r"warning: the tuning database has none of .*\n", err)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["tune", "model.mlir", "--seconds", "-1"], "expected a positive number"),
        (["tune", "model.mlir", "--dim", "m=16,"], "expected a name and sizes"),
        (["tune", "model.mlir", "--dim", "m=1,2", "--dim", "m=3"], 'gives "m" twice'),
        (["tune", "model.mlir", "--dim", "x=1,2"], 'there is no dimension "x"'),
        (["tune", "model.mlir", "--database", "model.mlir"], "can't use it as a tuning database"),
        (["tune", "model.mlir", "--ray", "nowhere"], 'a Ray address is "HOST:PORT"'),
        (["run", "model.mlir", "--database", "absent.db"], "there is no such tuning database"),
    ],
)
def test_refusals(words, message, capfd):
    assert main(words) == 1
    assert message in capfd.readouterr().err


def test_another_models_symbols_do_not_unfix_a_size(tmp_path, capfd):
    for name, op in ("a", "Relu"), ("b", "Tanh"):
        rows = [helper.make_tensor_value_info(each, TensorProto.FLOAT, ["batch", 8]) for each in "xy"]
        body = helper.make_graph([helper.make_node(op, ["x"], ["y"])], name, rows[:1], rows[1:])
        onnx.save(helper.make_model(body, opset_imports=[helper.make_opsetid("", 17)]), f"{name}.onnx")
    nothing = {"space": lambda sch: []}
    tune_pretending("shared.db", None, tw.from_onnx("a.onnx"), dims={"batch": [1, 8]}, **nothing)
    tune_pretending("shared.db", None, tw.from_onnx("b.onnx", dims={"batch": 8}), **nothing)
    for name in "ab":
        assert (
            main(["run", f"{name}.onnx", "--dim", "batch=8", "--threads", "1", "--database", "shared.db"])
            == 0
        )
        assert re.search(r"float32\(8, 8\).*1 hit, 0 misses", capfd.readouterr().out, re.S)
