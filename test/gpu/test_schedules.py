"""Users' own schedules for GPUs, under the emulator, which would report a race or a missing barrier."""

import numpy as np
import pytest

import tilewright as tw
from support import schedules
from support.graphs import assert_matches, random
from support.random_schedules import check_seed
from support.schedules import Program, loops_of, matmul, refused, row_sums, softmax
from tilewright import loop

EMULATED = "cuda-emulated"


def check(sch, program):
    """On the CPU too, and in each form of its trace. It returns the PTX."""
    schedules.check(sch, program)
    executable = tw.compile(sch.mod, EMULATED)
    assert_matches(executable(*program.arrays), program.oracle(*program.arrays))
    return "\n".join(executable.source("ptx"))


def as_in_tvm(sch, tile=2, depth=8, threads=8):
    """Threads outside the loop that the shared tiles are computed at. It returns that loop."""
    result = sch.cache_write("C", 0, "local")
    i, j, k = loops_of(sch, "C")
    (by, ty, i), (bx, tx, j) = sch.split(i, [None, threads, tile]), sch.split(j, [None, threads, tile])
    step, k = sch.split(k, [None, depth])
    sch.reorder(by, bx, ty, tx, step, k, i, j)
    for each, axis in (by, "blockIdx.y"), (bx, "blockIdx.x"), (ty, "threadIdx.y"), (tx, "threadIdx.x"):
        sch.bind(each, axis)
    sch.reverse_compute_at(result, tx)
    for operand in 0, 1:
        sch.compute_at(copy := sch.cache_read("C", operand, "shared"), step)
        _, y, x = sch.split(sch.fuse(*sch.get_loops(copy)[-2:]), [None, threads, threads])
        sch.bind(y, "threadIdx.y")
        sch.bind(x, "threadIdx.x")
    return step


@pytest.mark.parametrize(("sizes", "stages"), [((32, 32, 24), 1), (("n", 37, 50), 3)])
def test_shared_tiles_inside_the_threads_loops(sizes, stages):
    program = matmul(*sizes)
    sch = program.schedule()
    sch.annotate(as_in_tvm(sch), "pipeline_stages", stages)
    ptx = check(sch, program)
    assert ptx.count("bar.sync") == (2 if stages == 1 else 1)
    assert ("cp.async" in ptx) == (stages > 1)


@pytest.mark.parametrize(("axis", "threads"), [("threadIdx.x", 6), ("threadIdx.x", 70), ("threadIdx.y", 5)])
def test_a_reduction_across_threads(axis, threads):
    program = row_sums("n", 200)
    sch = program.schedule()
    i, k = loops_of(sch, "C")
    sch.bind(i, "blockIdx.x")
    sch.bind(sch.split(k, [None, threads])[1], axis)
    assert ("shfl.sync" in check(sch, program)) == (axis == "threadIdx.x")


def test_a_reduction_across_threads_takes_no_spatial_loop_inside():
    sch = row_sums().schedule()
    i, k = loops_of(sch, "C")
    with refused(sch, "k is a reduction loop"):
        sch.bind(k, "blockIdx.x")
    sch.bind(k, "threadIdx.x")
    with refused(sch, "only reduction loops can be inside it"):
        sch.reorder(k, i)


def test_blocks_with_no_binding_run_in_one_thread():
    program = softmax()
    sch = program.schedule()
    sch.bind(loops_of(sch, "E")[1], "threadIdx.x")
    check(sch, program)


def half_product(rows):
    a, b = loop.placeholder((rows, 32), "float16", name="A"), loop.placeholder((48, 32), "float16", name="B")
    k = loop.reduce_axis(32)
    c = loop.compute(
        (rows, 48), lambda i, j: loop.sum(a[i, k].astype("float32") * b[j, k].astype("float32"), k), name="C"
    )
    d = loop.compute(c.shape, lambda i, j: c[i, j] + 1, name="D")
    arrays = [random(rows, 32, dtype="float16"), random(48, 32, dtype="float16")]
    return Program(
        loop.function([a, b], [d]), arrays, lambda a, b: a.astype("float32") @ b.astype("float32").T + 1
    )


def on_tensor_cores(sch, staged=(0, 1)):
    rows, _ = sch.split(loops_of(sch, "D")[0], [None, 16])
    sch.bind(rows, "blockIdx.x")
    sch.compute_at("C", rows)
    for operand in staged:
        sch.compute_at(sch.cache_read("C", operand, "shared"), rows)
    i, j, k = loops_of(sch, "C")[1:]
    (warp, j), (step, k) = sch.split(j, [None, 16]), sch.split(k, [None, 16])
    sch.reorder(warp, step, i, j, k)
    sch.tensorize(i, "mma_16x16x16_float16_nt")
    return warp


def test_tensor_cores_with_a_ragged_last_tile_and_any_epilogue():
    program = half_product(37)
    sch = program.schedule()
    warp = on_tensor_cores(sch)
    with refused(sch, "takes threadIdx.x itself"):
        sch.bind(warp, "threadIdx.x")
    sch.bind(warp, "threadIdx.y")
    assert "mma.sync" in check(sch, program)


def test_padding_steps():
    program = matmul("n", 10, 7, relu=True)
    sch = program.schedule()
    sch.storage_align(sch.reindex("C", ("read", 1)), 0, -2, 8, 3)
    sch.pad_loops("D", [4, 8])
    with refused(sch, 'the loops of block "D" are padded'):
        sch.cache_write("D", 0, "local")
    with refused(sch, "must be an output"):
        sch.pad_loops("C", [4, 4, 4])
    with refused(sch, '("read", index)'):
        sch.reindex("C", ("write", 0))
    with refused(sch, "0 <= offset < factor"):
        sch.storage_align("C", 0, 0, 4, 4)
    check(sch, program)


def unbounded_threads(sch):
    sch.bind(loops_of(sch, "C")[0], "threadIdx.x")


def long_grid(sch):
    sch.bind(loops_of(sch, "C")[0], "blockIdx.y")


def computed_outside_the_grid(sch):
    i, j, _ = loops_of(sch, "C")
    sch.compute_at(sch.cache_read("C", 0, "shared"), i)
    sch.bind(j, "blockIdx.x")


def bound_inside_itself(sch):
    i, _, _ = loops_of(sch, "C")
    sch.bind(i, "threadIdx.x")
    sch.compute_at(copy := sch.cache_read("C", 0, "local"), i)
    sch.bind(sch.get_loops(copy)[-1], "threadIdx.x")


@pytest.mark.parametrize(
    ("program", "steps", "phrase"),
    [
        (
            matmul(128, 128),
            lambda sch: as_in_tvm(sch, threads=64),
            "64 x 64 x 1 threads is past the GPU's limit",
        ),
        (matmul(256, 256), lambda sch: as_in_tvm(sch, tile=16), "256 registers of local buffers"),
        (matmul(32, 32, 4096), lambda sch: as_in_tvm(sch, depth=2048), "on sm_80 it can have 166,912"),
        (matmul("n"), unbounded_threads, "has n iterations, and a block's size must be known"),
        (matmul(70_000, 1, 1), long_grid, "blockIdx.y has 70,000 iterations, and a grid can have 65,535"),
        (matmul(), computed_outside_the_grid, "blocks can't wait for each other"),
        (matmul(), bound_inside_itself, "a loop bound to threadIdx.x is inside another"),
        (matmul(32, 32, 24), lambda sch: sch.annotate(as_in_tvm(sch), "pipeline_stages", 9), "from 1 to 8"),
        (half_product(32), lambda sch: on_tensor_cores(sch, [0]), "must be in shared memory"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_schedule_that_a_gpu_cannot_run_is_refused(program, steps, phrase):
    steps(sch := program.schedule())
    with pytest.raises(tw.ScheduleError, match=phrase):
        tw.compile(sch.mod, "cuda:sm_80")


@pytest.mark.parametrize(
    "seeds",
    [(0, 1, 2, 3, 31, 54, 55, 72, 96), pytest.param(range(100, 300), marks=pytest.mark.models)],
    ids=str,
)
def test_random_schedules(seeds):
    assert np.sum([check_seed(seed, EMULATED)["compile", True] for seed in seeds]) > len(seeds) // 2
