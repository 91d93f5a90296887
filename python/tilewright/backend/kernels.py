"""A kernel on its own: its text, and the job that compiles it."""

import hashlib

from mlir import ir

from tilewright.backend.units import Job
from tilewright.passes import pipelines
from tilewright.targets import Target


def text_as(kernel: ir.Operation, name: str) -> str:
    """A module that holds just the kernel, under another name."""
    alone = ir.Module.create()
    copy = kernel.clone(ir.InsertionPoint(alone.body))
    copy.attributes["sym_name"] = ir.StringAttr.get(name)
    if "sym_visibility" in copy.attributes:
        del copy.attributes["sym_visibility"]
    return str(alone)


def kernel_symbol(kernel: ir.Operation) -> str:
    """It comes from the content, so that equal kernels share an object file in any model."""
    return "kernel_" + hashlib.sha256(text_as(kernel, "kernel").encode()).hexdigest()[:16]


def kernel_job(label: str, kernel: ir.Operation, symbol: str, target: Target) -> Job:
    pipeline = pipelines.LOWER_KERNEL if target.gpu is None else pipelines.LOWER_GPU_KERNEL
    return Job(label, text_as(kernel, symbol), pipeline, 2, target)


def plain_job(label: str, kernel: ir.Operation, symbol: str, target: Target) -> Job:
    """Scalar loops on one CPU thread, which compile in a third of the time."""
    return Job(label, text_as(kernel, symbol), pipelines.LOWER_PLAIN_KERNEL, 1, target)
