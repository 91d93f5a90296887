"""Faults planted in the compiler's own kernels are found."""

import copy
import re
from dataclasses import replace

import pytest

import tilewright as tw
from support.graphs import random
from support.public_ops import build

A, B = random(37, 520, dtype="float16"), random(520, 72, dtype="float16")


@pytest.fixture(scope="module")
def product():
    return tw.compile(build(lambda a, b: a @ b, A, B), "cuda-emulated")


def with_edit(exe, pattern, replacement):
    """The model with the last match changed in its one kernel."""
    code = exe._image.device
    (kernel,) = code.kernels
    *_, found = re.finditer(pattern, kernel.text)
    text = kernel.text[: found.start()] + found.expand(replacement) + kernel.text[found.end() :]
    (edited := copy.copy(exe))._image = replace(
        exe._image, device=replace(code, kernels=(replace(kernel, text=text),))
    )
    edited._prepare(None)
    return edited


@pytest.mark.parametrize(
    ("pattern", "replacement", "message"),
    [
        (r".*call void @llvm.nvvm.barrier.*", "", "race|unwritten"),
        (r"(call void @llvm.nvvm.cp.async.wait.group)\(i32 \d+\)", r"\1(i32 7)", "hasn't waited for"),
        (r"(store .*, align) 4", r"\1 8", r"misaligned: writes 4 bytes at offset \d+ of output 0"),
    ],
)
def test_a_fault_in_a_product_on_tensor_cores(product, pattern, replacement, message):
    with pytest.raises(tw.Error, match=rf'kernel "\w*matmul\w*", block .*, thread .*({message})'):
        with_edit(product, pattern, replacement)(A, B)
