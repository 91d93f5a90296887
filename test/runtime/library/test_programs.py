"""C programs that link to a model's library, on this architecture and on the other."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import tilewright as tw
from support.deployed import of_tensors, rows, tensor_results
from support.graphs import assert_matches
from support.programs import module_of
from tilewright import graph
from tilewright.cli.demo import demo_network
from tilewright.cli.main import main
from tilewright.targets import host_target
from tilewright.targets.target import architecture

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the libraries are for Linux")

DRIVER = Path(__file__).with_name("driver.c")
EXAMPLE = Path(__file__).parents[3] / "examples/c/classify.c"
MANUAL = Path(__file__).parents[3] / "docs/deployment.md"
HERE = architecture(host_target().triple)
ELSEWHERE, OTHER_TARGET = {"x86_64": ("aarch64", "cpu:neoverse-n1"), "aarch64": ("x86_64", "cpu:nehalem")}[
    HERE
]
STRICT = ("-Wall", "-Wextra", "-pedantic", "-Werror", "-std=c99")


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(tool, *words):
    if shutil.which(tool) is None:
        pytest.skip(f"{tool} is not installed")
    return subprocess.run([tool, *words], capture_output=True, timeout=300)


def output_of(*words):
    outcome = run(*words)
    assert (outcome.returncode, outcome.stderr) == (0, b"")
    return outcome.stdout


def build(source, machine=HERE):
    """Return the command that runs it. Linking fails if the library needs more than the system has."""
    compiler = "cc" if machine == HERE else f"{machine}-linux-gnu-gcc"
    output_of(compiler, *STRICT, "-I.", source, "./model.so", "-pthread", "-o", "program")
    emulator = [] if machine == HERE else [f"qemu-{machine}", "-L", f"/usr/{machine}-linux-gnu"]
    return [*emulator, "./program"]


def assert_driver_agrees(printed):
    for expected in tensor_results(rows(6007), np.array([5, -1, 5, 0, 4000])):
        own, printed = printed[: expected.nbytes], printed[expected.nbytes :]
        assert_matches(np.frombuffer(own, expected.dtype).reshape(expected.shape), expected)
    assert printed == b""


def demo_scores():
    images = (np.arange(3 * 3 * 32 * 32) % 251 / 125 - 1).astype("float32").reshape(3, 3, 32, 32)
    return onnxruntime.InferenceSession(demo_network().SerializeToString()).run(None, {"image": images})[0]


def test_the_example_matches_onnxruntime():
    assert main(["compile", "-o", "model.so"]) == 0
    program = build(EXAMPLE)
    assert_matches(np.loadtxt(output_of(*program, "3").splitlines(), "float32"), demo_scores())
    assert run(*program, "-1").stderr == b'error: -1 in axis 0 of input "image" can\'t be a size\n'


AROUND_THE_MANUAL = """
#include <stdio.h>
#include "model.h"
%s
/* The manual frees the scores unread, so that is where they are printed. */
#define free(data) fwrite(data, 1, scores.bytes, stdout)
int main(void) {
    enum { batch = 3 };
    static float pixels[batch * 3 * 32 * 32];
    tw_model_context *context = tw_model_create(0);
    for (int k = 0; k < batch * 3 * 32 * 32; k++)
        pixels[k] = (float)(k %% 251) / 125 - 1;
    %s
}
"""


def test_the_manuals_c_fits_the_header_and_runs():
    declarations, call = re.findall(r"^```c\n(.*?)^```", MANUAL.read_text("utf-8"), re.M | re.S)
    Path("manual.c").write_text(AROUND_THE_MANUAL % (declarations, call))
    assert main(["compile", "-o", "model.so"]) == 0
    assert_matches(np.frombuffer(output_of(*build("manual.c")), "float32").reshape(3, -1), demo_scores())


def test_threads_and_forks_on_this_machine():
    tw.compile(of_tensors()).save("model.so")
    needed = re.findall(rb"NEEDED.*\[(.*)\]", output_of("readelf", "--all", "model.so"))
    assert needed == [b"libc.so.6", b"libm.so.6", b"libpthread.so.0"]
    output_of("strip", "model.so")
    assert_driver_agrees(output_of(*build(DRIVER), "fork"))


def test_the_other_architecture_by_way_of_a_saved_model():
    tw.compile(of_tensors(), OTHER_TARGET).save("model.tw")
    assert main(["compile", "model.tw", "-o", "model.so"]) == 0
    assert_driver_agrees(output_of(*build(DRIVER, ELSEWHERE)))


def test_an_older_cpu_is_refused_by_name():
    def code(_, x, ids):
        return -x

    module = module_of(code, x=graph.Tensor(("n", 8)), ids=graph.Tensor(("k",), "int64"))
    tw.compile(module, "cpu:x86-64-v4").save("model.so")
    *emulator, program = build(DRIVER, "x86_64")
    emulator = emulator or ["qemu-x86_64"]
    for cpu, lacking in ("Nehalem", "avx avx2 bmi bmi2 f16c fma lzcnt movbe avx512f"), ("Haswell", "avx512f"):
        outcome = run(*emulator, "-cpu", cpu, program)
        assert outcome.returncode == 1
        assert f"compiled for x86-64-v4, and this CPU lacks: {lacking} ".encode() in outcome.stderr


NAMES = [
    "*/ int x; /*",
    "a\n#error",
    "back\\",
    "??/",
    "%s%n",
    "count",
    "a.b",
    "a/b",
    "é",
    "\x1b[2J",
    "{0}",
    "/*/",
]


def test_names_are_only_ever_text():
    module = module_of(lambda _, *inputs: -inputs[0], **dict.fromkeys(NAMES, graph.Tensor((1,))))
    tw.compile(module).save("9 odd.name.so")
    header = Path("9 odd.name.h").read_text("ascii")
    assert re.findall(r"tw_9_odd_name_input_(\w+) = \d+", header)[5:8] == ["count_5", "a_b", "a_b_7"]
    Path("use.c").write_text('#include "9 odd.name.h"\nint x[tw_9_odd_name_input_count == 12 ? 1 : -1];\n')
    output_of("cc", *STRICT, "-fsyntax-only", "use.c")
