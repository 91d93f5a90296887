"""How the commands behave as processes, and on a terminal."""

import io
import os
import signal
import subprocess
import sys
import threading

import pytest

from tilewright.cli import progress
from tilewright.durations import format_seconds


def command(module, *words):
    return [sys.executable, "-c", f"from tilewright.cli.{module} import main; exit(main())", *words]


@pytest.mark.parametrize("words", [["main", "--help"], ["main", "run", "--help"], ["opt", "--help"]])
def test_help_imports_nothing_heavy(words):
    environment = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    done = subprocess.run(command(*words), capture_output=True, text=True, check=True, env=environment)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "argparse" in imported
    assert not imported & {"mlir", "numpy", "onnx", "rich", "llvmlite"}


@pytest.mark.parametrize("words", [["main", "--version"], ["opt"]])
def test_a_closed_pipe_is_quiet(words):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(command(*words), input=b"", stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (128 + signal.SIGPIPE, b"")


def test_ctrl_c_is_quiet():
    # A test run in the background inherits an ignored SIGINT.
    line = command("main", "bench")
    line[2] = f"import signal; signal.signal(signal.SIGINT, signal.default_int_handler); {line[2]}"
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert any(text.startswith(b"compile") for text in process.stdout)
        process.send_signal(signal.SIGINT)
        assert process.communicate()[1] == b""
    assert process.returncode == 128 + signal.SIGINT


class Terminal(io.StringIO):
    def __init__(self):
        super().__init__()
        self.written = threading.Event()

    def isatty(self):
        return True

    def write(self, text):
        self.written.set()
        return super().write(text)


@pytest.fixture
def open_terminal(monkeypatch):
    def start(quiet_seconds):
        monkeypatch.setenv("TERM", "xterm")
        monkeypatch.setattr(progress, "_QUIET_SECONDS", quiet_seconds)
        monkeypatch.setattr(sys, "stderr", Terminal())
        return sys.stderr

    return start


def test_a_long_compile_shows_a_bar(open_terminal):
    terminal = open_terminal(quiet_seconds=0)
    with progress.progress_bar() as report:
        report(3, 7)
        assert terminal.written.wait(60)
    assert "3/7 kernels" in terminal.getvalue()


def test_a_short_compile_shows_nothing(open_terminal):
    terminal = open_terminal(quiet_seconds=3600)
    with progress.progress_bar() as report:
        report(3, 7)
    assert terminal.getvalue() == ""


def test_there_is_no_bar_off_a_terminal(monkeypatch):
    monkeypatch.setattr(sys, "stderr", io.StringIO())
    with progress.progress_bar() as report:
        assert report is None


@pytest.mark.parametrize(
    ("seconds", "text"), [(12.34e-6, "12.3 us"), (0.0009999, "1 ms"), (0.2284, "228 ms"), (75.0, "75 s")]
)
def test_format_seconds(seconds, text):
    assert format_seconds(seconds) == text
