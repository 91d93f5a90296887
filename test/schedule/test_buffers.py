"""cache_read, cache_write, transform_layout and pad_einsum."""

import pytest

from support.schedules import chain, check, loops_of, matmul, outline, refused, softmax
from tilewright import passes


@pytest.mark.parametrize("scope", ["global", "local", "shared"])
def test_cache_read_of_a_tile(scope):
    sch = (program := matmul()).schedule()
    _, j, _ = loops_of(sch, "C")
    jo, _ = sch.split(j, [None, 4])
    sch.compute_at(sch.cache_read(sch.get_block("C"), 1, scope), jo)
    assert outline(sch).endswith(f" i:12(j_0:4(ax0:8(ax1:4(B_{scope})) j_1:4(k:8(C))))")
    assert f"A[i, k] * B_{scope}[k, " in str(sch)
    check(sch, program)


@pytest.mark.parametrize(("readers", "reads"), [("", 1), ("SY", 2)])
def test_cache_read_for_some_consumers(readers, reads):
    sch = (program := softmax()).schedule()
    sch.cache_read(sch.get_block("S"), 0, "local", consumer_blocks=[sch.get_block(name) for name in readers])
    assert str(sch).count("= E_local[") == reads
    check(sch, program)


def test_cache_write_of_a_tile():
    sch = (program := matmul(13, 19)).schedule()
    copy = sch.cache_write(sch.get_block("C"), 0, "local")
    i, j, k = loops_of(sch, "C")
    (io, ii), (jo, ji) = sch.split(i, [None, 4]), sch.split(j, [None, 8])
    sch.reorder(io, jo, k, ii, ji)
    sch.reverse_compute_at(copy, jo)
    assert outline(sch) == "i_0:4(j_0:3(i_1:4(j_1:8(C)) k:8(i_1:4(j_1:8(C))) ax0:4(ax1:8(C_local))))"
    check(sch, program)


def test_cache_write_that_one_consumer_skips():
    sch = (program := softmax()).schedule()
    sch.cache_write(sch.get_block("E"), 0, "local", [sch.get_block("S")])
    assert "S[i] += E[i, k]" in str(sch)
    assert "Y[i, j] = E_local[i, j] / S[i]" in str(sch)
    check(sch, program)


def test_caches_refuse():
    sch = matmul(relu=True).schedule()
    C, D = sch.get_block("C"), sch.get_block("D")
    for step, arguments, reason in [
        (sch.cache_read, (C, 2, "local"), 'block "C" has no read buffer 2: 0 is A, 1 is B'),
        (sch.cache_read, (C, 0, "texture"), "the storage scope must be"),
        (sch.cache_read, (C, 0, "local", [D]), 'block "D" does not read A'),
        (sch.cache_write, (C, 1, "local"), 'block "C" has one write buffer'),
        (sch.cache_write, (D, 0, "local", [C]), 'block "C" does not read block "D"'),
        (sch.cache_write, (C, 0, "local", D), "consumer_blocks must be a list"),
    ]:
        with refused(sch, f"sch.{step.__name__}(", reason):
            step(*arguments)


@pytest.mark.parametrize(
    ("buffer", "index_map", "layout", "elements"),
    [
        (("read", 1), lambda k, j: (j, k), "(i1, i0)", 8 * 19),
        (("read", 1), lambda k, j: (j // 8, k, j % 8), "(i1 // 8, i0, i1 % 8)", 8 * 24),
        (("write", 0), lambda i, j: [i * 20 + j], "(20*i0 + i1", 11 * 20 + 19),
    ],
)
def test_transform_layout(buffer, index_map, layout, elements):
    sch = (program := matmul(12, 19)).schedule()
    sch.transform_layout(sch.get_block("C"), buffer, index_map, pad_value=0.0)
    assert f"layout={layout}" in str(sch)
    assert f"memref<{elements}xf32>" in str(passes.run(sch.mod, "bufferize-kernels,flatten-buffers"))
    check(sch, program)


def test_transform_layout_of_an_intermediate_adds_no_copy():
    sch = (program := chain("n")).schedule()
    before = outline(sch)
    sch.transform_layout(sch.get_block("C"), ("read", 0), lambda i, j: (j, i))
    assert outline(sch) == before
    assert "layout=(i1, i0)" in str(sch)
    check(sch, program)


@pytest.mark.parametrize(
    ("buffer", "index_map", "reason"),
    [
        (("write", 0), lambda i, j: (i + j,), "may be given the same place"),
        (("write", 0), lambda i, j: (i, j // 2), "elements that differ in index 1"),
        (("write", 0), lambda i, j: (i - 1, j), "never negative"),
        (("write", 0), lambda i: (i,), "must take 2 indices"),
        (("write", 0), lambda i, j: (i / 2, j), "use + - * // and %"),
        (("write", 0), lambda i, j: i, "must give a list"),
        (("write", 0), ["__import__('os')", "i1"], "__import__"),
        (("read", 1), lambda i, j: (j, i), "has no read buffer 1"),
        ("B", lambda i, j: (j, i), 'must be ("read", index) or ("write", 0)'),
    ],
)
def test_transform_layout_refuses(buffer, index_map, reason):
    sch = chain().schedule()
    B = sch.get_block("B")
    with refused(sch, 'sch.transform_layout("B"', reason):
        sch.transform_layout(B, buffer, index_map)


@pytest.mark.parametrize(("m", "rows"), [(13, "16"), ("n", "4*((n + 3) // 4)")])
def test_pad_einsum(m, rows):
    sch = (program := matmul(m, 19, 7)).schedule()
    sch.pad_einsum(C := sch.get_block("C"), [4, 8, 4])
    assert f" i:{rows}(j:24(k:8(C))) " in outline(sch)
    assert list(map(repr, sch.get_producers(C) + sch.get_consumers(C))) == ['"A_pad"', '"B_pad"', '"C_pad"']
    check(sch, program)


@pytest.mark.parametrize(
    ("program", "block", "padding", "reason"),
    [
        (matmul, "C", [4, 4], 'block "C" has 3 axes'),
        (matmul, "C", [4, 0, 4], "each multiple must be an integer from 1"),
        (softmax, "M", [4, 8], 'block "M" is not a sum of products'),
    ],
)
def test_pad_einsum_refuses(program, block, padding, reason):
    sch = program().schedule()
    handle = sch.get_block(block)
    with refused(sch, "sch.pad_einsum(", reason):
        sch.pad_einsum(handle, padding)
