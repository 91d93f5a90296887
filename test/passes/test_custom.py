"""Users' passes, `Sequential`, `PassContext` and the profiler."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tilewright as tw
from support.programs import module_of
from tilewright import graph, passes
from tilewright.passes import pipelines, profiler

X, W = np.linspace(0, 1, 12, dtype="float32").reshape(2, 6), np.eye(6, dtype="float32")


@pytest.fixture
def module():
    return module_of(lambda _, x: x @ (graph.const(W) * 2) * x + 1, x=graph.Tensor(("n", 6)))


class Recorder(passes.Instrument):
    def __init__(self):
        self.before, self.after = [], {}

    def before_pass(self, name, module):
        self.before.append(name)

    def after_pass(self, name, module):
        self.after[name] = module


def test_a_users_pass_runs_by_name_and_in_sequences(module):
    seen = []

    @passes.module_pass("test-fma", opt_level=2)
    def fma(module, target, option):
        seen.append((module, target.name, option))
        return passes.run(module, "rewrite-fma")

    expected = passes.run(module, "rewrite-fma")
    for result in (
        fma(module),
        passes.run(module, "test-fma{a,b}"),
        passes.Sequential([fma, "graph-dce"])(module),
    ):
        assert graph.structural_equal(result, expected)
    assert [option for *_, option in seen] == ["", "a,b", ""]
    assert all(str(kept) == str(module) for kept, *_ in seen)
    for context in passes.PassContext(opt_level=1), passes.PassContext(disabled=["test-fma"]):
        with context:
            assert graph.structural_equal(fma(module), module)


def test_a_users_mistakes_reach_them(module):
    with pytest.raises(tw.Error, match="must return a Module, not NoneType"):
        passes.module_pass("test-forgetful")(lambda _: None)(module)
    with pytest.raises(ZeroDivisionError):
        passes.module_pass("test-faulty")(lambda _: 1 / 0)(module)


@pytest.mark.parametrize("level", [0, 1, 2])
def test_compile_honours_the_context(module, level):
    with passes.PassContext(level, disabled=["graph-cse"], instruments=[recorder := Recorder()]):
        exe = tw.compile(module)
    assert_allclose(exe(X), 2 * X * X + 1, rtol=1e-6)
    optional = {name for name, lowest in pipelines.OPT_LEVELS.items() if lowest <= level} - {"graph-cse"}
    assert set(recorder.before) == set(recorder.after) == optional | pipelines.REQUIRED - {"infer-type"}
    assert "graph.matmul" in str(recorder.after["inline"])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: passes.PassContext(disabled=["fuse"]), "nothing compiles without it"),
        (lambda: passes.PassContext(disabled=["unroll-loops"]), "it runs on kernels"),
        (lambda: passes.PassContext(disabled=["simplefy"]), "there is no pass"),
        (lambda: passes.PassContext(disabled="simplify"), "a list of the names"),
        (lambda: passes.PassContext(opt_level=3), "from 0 to 2"),
        (lambda: passes.PassContext(instruments=[print]), "an instance of passes.Instrument"),
        (lambda: passes.module_pass("simplify"), "choose another name"),
        (lambda: passes.module_pass(print), "needs a name"),
        (lambda: passes.Sequential([print]), "@module_pass makes a function a pass"),
    ],
)
def test_errors(make, message):
    with pytest.raises(tw.Error, match=message):
        make()


def test_the_profile_is_nested(module):
    def rows():
        return re.findall(r"^ +(\d*) +[\d.]+ +[\d.]+ \(.*%\)  ( *[\w-]+)$", profiler.render(), re.M)

    outer = passes.module_pass("test-outer")(lambda module: passes.run(module, "graph-cse,graph-cse"))
    profiler.enable()
    try:
        passes.Sequential([outer, "cse"], name="mine")(module)
    finally:
        profiler.disable()
    outer(module)
    assert rows() == [
        ("1", "mine"),
        ("1", "  test-outer"),
        ("2", "    graph-cse"),
        ("1", "  cse"),
        ("", "Total"),
    ]
    profiler.clear()
    assert rows() == [("", "Total")]
