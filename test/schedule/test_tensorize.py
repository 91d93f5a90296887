"""tensorize, and the registry of intrinsics."""

import pytest

import tilewright as tw
from support.graphs import random
from support.schedules import Program, apply_script, chain, check, loops_of, matmul, outline, refused
from tilewright import loop
from tilewright.schedule import TensorIntrin

OUTER_PRODUCT = """
func.func @outer(%a: vector<4xf32>, %b: vector<8xf32>, %c: vector<4x8xf32>) -> vector<4x8xf32> {
  %0 = vector.outerproduct %a, %b, %c : vector<4xf32>, vector<8xf32>
  return %0 : vector<4x8xf32>
}"""
DOT = """
func.func @dot(%a: vector<4xf32>, %b: vector<4xf32>, %c: vector<1xf32>) -> vector<1xf32> {
  %products = arith.mulf %a, %b : vector<4xf32>
  %sum = vector.reduction <add>, %products : vector<4xf32> into f32
  %wide = vector.broadcast %sum : f32 to vector<1xf32>
  %0 = arith.addf %c, %wide : vector<1xf32>
  return %0 : vector<1xf32>
}"""
REVERSED_TWICE = """
func.func @copy(%a: vector<8xf32>) -> vector<8xf32> {
  %0 = vector.shuffle %a, %a [7, 6, 5, 4, 3, 2, 1, 0] : vector<8xf32>, vector<8xf32>
  %1 = vector.shuffle %0, %0 [7, 6, 5, 4, 3, 2, 1, 0] : vector<8xf32>, vector<8xf32>
  return %1 : vector<8xf32>
}"""
TIMES = """
func.func @times(%a: vector<8xf32>) -> vector<8xf32> {{
  %factor = arith.constant dense<{}> : vector<8xf32>
  %0 = arith.mulf %a, %factor : vector<8xf32>
  return %0 : vector<8xf32>
}}"""


def doubling(size=8):
    A = loop.placeholder((size,), name="A")
    return loop.function([A], [loop.compute((size,), lambda i: A[i] * 2, name="B")])


@pytest.fixture(autouse=True)
def intrinsics(monkeypatch):
    monkeypatch.setattr(TensorIntrin, "_registry", {})
    TensorIntrin.register("outer", matmul(4, 8, 1).module, OUTER_PRODUCT)
    TensorIntrin.register("dot", matmul(1, 1, 4).module, DOT)
    TensorIntrin.register("double", doubling(), TIMES.format(2.0))


def tile(sch, rows=4, columns=8):
    i, j, k = loops_of(sch, "C")
    (io, ii), (jo, ji) = sch.split(i, [None, rows]), sch.split(j, [None, columns])
    sch.reorder(io, jo, k, ii, ji)
    return k, ii


@pytest.mark.parametrize(("m", "n", "decompose"), [(12, 16, False), (13, 19, False), ("n", 19, True)])
def test_an_outer_product(m, n, decompose):
    sch = (program := matmul(m, n)).schedule()
    k, inner = tile(sch)
    if decompose:
        sch.decompose_reduction(sch.get_block("C"), k)
    sch.tensorize(inner, "outer")
    assert 'with intrinsic("outer"):' in str(sch)
    assert "vector.outerproduct" in str(tw.passes.run(sch.mod, "bufferize-kernels"))
    check(sch, program)


def test_a_dot_product_with_a_ragged_reduction():
    sch = (program := matmul(3, 5, 10)).schedule()
    sch.tensorize(sch.split(loops_of(sch, "C")[2], [None, 4])[1], "dot")
    assert outline(sch).endswith(" i:3(j:5(k_0:3(C)))")
    check(sch, program)


def test_a_whole_block():
    program = Program(doubling(), [random(8)], lambda a: a * 2)
    sch = program.schedule()
    sch.tensorize(sch.get_block("B"), "double")
    assert outline(sch) == "B"
    check(sch, program)


def test_whole_tiles_run_the_intrinsic_and_the_edge_keeps_its_loops():
    TensorIntrin.register("double", doubling(), TIMES.format(3.0), override=True)
    sch = tw.Schedule(doubling(19))
    sch.tensorize(sch.split(*loops_of(sch, "B"), [None, 8])[1], "double")
    a = random(19)
    assert tw.compile(sch.mod)(a).tolist() == [*(a[:16] * 3), *(a[16:] * 2)]


def test_a_copy_can_be_tensorized():
    A = loop.placeholder((8,), name="A")
    TensorIntrin.register("copy", loop.function([A], [A]), REVERSED_TWICE)
    sch = (program := matmul()).schedule()
    sch.tensorize(sch.get_loops(sch.cache_read("C", 0, "local"))[1], "copy")
    assert "vector.shuffle" in str(tw.passes.run(sch.mod, "bufferize-kernels"))
    check(sch, program)


def test_a_script_carries_its_intrinsics(monkeypatch):
    sch = (program := matmul()).schedule()
    sch.tensorize(tile(sch)[1], "outer")
    scripts = sch.trace.as_transform(), sch.trace.simplified().as_transform()
    monkeypatch.setattr(TensorIntrin, "_registry", {})
    for script in scripts:
        assert str(apply_script(program.module, script)) == str(sch.mod)
    with pytest.raises(tw.Error, match="there is no intrinsic 'outer'"):
        TensorIntrin.get("outer")
    with pytest.raises(tw.Error, match="must give each name two texts"):
        apply_script(program.module, script.replace("{outer = [", "{outer = [1, "))


def test_tensorize_refuses():
    sch = matmul().schedule()
    _, inner = tile(sch, rows=2)
    with refused(sch, "there is no intrinsic 'mma'; there are: outer, dot, double"):
        sch.tensorize(inner, "mma")
    with refused(sch, 'sch.tensorize(i_1, "outer"): the tile of block "C" is (2, 8, 1)', "(4, 8, 1)"):
        sch.tensorize(inner, "outer")
    sch = chain(1, 8).schedule()
    C = sch.get_block("C")
    with refused(sch, 'block "C" computes arith.addf', '"double" computes arith.mulf'):
        sch.tensorize(C, "double")


def test_tensorize_refuses_an_operand_that_is_transposed():
    A = loop.placeholder((2, 4), name="A")
    plain = loop.function([A], [loop.compute((2, 4), lambda i, j: A[i, j] * 2)])
    TensorIntrin.register("plain", plain, TIMES.format(2.0))
    T = loop.placeholder((4, 2), name="T")
    sch = tw.Schedule(loop.function([T], [loop.compute((2, 4), lambda i, j: T[j, i] * 2, name="B")]))
    with refused(sch, 'block "B" indexes operand 0 in another way than "plain"'):
        sch.tensorize("B", "plain")


def test_tensorize_refuses_an_operand_of_another_type():
    def widening(dtype):
        A = loop.placeholder((8,), dtype, "A")
        return loop.function([A], [loop.compute((8,), lambda i: A[i].astype("int32"), name="B")])

    code = """func.func @widen(%a: vector<8xi8>) -> vector<8xi32> {
      %0 = arith.extsi %a : vector<8xi8> to vector<8xi32>
      return %0 : vector<8xi32>
    }"""
    TensorIntrin.register("widen", widening("int8"), code)
    sch = tw.Schedule(widening("int16"))
    with refused(sch, 'operand 0 of block "B" is int16, but "widen" takes int8'):
        sch.tensorize("B", "widen")


@pytest.mark.parametrize(
    ("name", "description", "code", "reason"),
    [
        ("double", doubling, TIMES.format(2.0), "pass override=True"),
        ("new", lambda: "B", TIMES.format(2.0), "a Module that describes it"),
        ("new", lambda: chain().module, TIMES.format(2.0), "must have one block, not 2"),
        ("new", lambda: doubling("n"), TIMES.format(2.0), "must have static sizes"),
        ("new", lambda: doubling(65), TIMES.format(2.0), "64 along an axis"),
        ("new", doubling, DOT, r"a type like \(vector<8xf32>\) -> vector<8xf32>"),
        ("new", doubling, "", "must be one function of one block"),
        ("new", doubling, "func.func @f(", "expected"),
    ],
)
def test_register_refuses(name, description, code, reason):
    with pytest.raises(tw.Error, match=reason):
        TensorIntrin.register(name, description(), code)
