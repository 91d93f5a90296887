"""Puts a model's code and weights together with the runtime's own code, as a library and its header."""

import string
from importlib import resources
from pathlib import Path

import llvmlite.binding as llvm
from llvmlite import ir

from tilewright.errors import Error
from tilewright.runtime import heap, thread_pool
from tilewright.runtime.externs import ExternCall
from tilewright.runtime.files import replacing
from tilewright.runtime.image import Image
from tilewright.runtime.library import context, interface
from tilewright.runtime.library.features import X86_SOURCE
from tilewright.runtime.library.output import WEIGHTS, weight_offsets, write_library
from tilewright.runtime.library.run import CONSTANTS, emit_run
from tilewright.runtime.manifest import distinct_weights, needs
from tilewright.runtime.object_code import compile_object
from tilewright.targets import parse_target
from tilewright.targets.target import architecture
from tilewright.tensor_type import TensorType

# The code that checks the CPU has to run on any.
_OLDEST_CPUS = {"x86_64": "cpu:x86-64", "aarch64": "cpu:cortex-a53"}


def save_library(image: Image, threads: int | None, path: Path) -> None:
    if problem := _obstacle(image):
        raise Error(f"{path}: {problem}")
    machine, prefix = architecture(image.target.triple), interface.prefix_for(path.stem)
    weights, positions = distinct_weights(image)
    offsets, oldest = weight_offsets(weights), parse_target(_OLDEST_CPUS[machine])
    support = resources.files("tilewright.runtime").joinpath("library_support.ll").read_text("utf-8")
    sources = [
        _entry_points(image, threads, prefix, needs(image) if machine == "x86_64" else [], offsets[-1]),
        _table([offsets[number] for number in positions.values()]),
        string.Template(support).substitute(max_threads=thread_pool.MAX_THREADS),
        thread_pool.source(image.target.triple),
        heap.source(),
        *[X86_SOURCE] * (machine == "x86_64"),
    ]
    objects = [*image.objects, *(compile_object(source, oldest, 1)[0] for source in sources)]
    # Both are complete before either takes its place.
    with replacing(path.with_suffix(".h")) as header, replacing(path) as library:
        header.write(interface.header(image, threads, prefix).encode())
        header.flush()
        write_library(
            library, machine, objects, [f"{prefix}_{name}" for name in interface.FUNCTIONS], weights
        )


def _obstacle(image: Image) -> str | None:
    signature, way_out = image.signature, "save it as a .tw file"
    if llvm.get_object_format(image.target.triple) != "ELF":
        return f"a shared library must be for Linux, and this model is for {image.target.triple}; {way_out}"
    for entry in image.constants:
        if isinstance(entry, ExternCall):
            return f'a shared library can\'t call the external function "{entry.name}"; {way_out}'
    for k, (name, kind) in enumerate(signature.inputs + signature.outputs):
        is_passed = k >= len(signature.inputs) or k in signature.direct_inputs
        if not (is_passed and isinstance(kind, TensorType) and kind.rank <= interface.MAX_RANK):
            limit = f"tensors of up to {interface.MAX_RANK} dimensions"
            return f'a shared library only passes {limit}, and "{name}" is {kind}; {way_out}'
    return None


def _entry_points(
    image: Image, threads: int | None, prefix: str, features: list[str], weight_bytes: int
) -> str:
    module = ir.Module()
    context.emit_create(module, f"{prefix}_create", threads, features, weight_bytes)
    emit_run(module, f"{prefix}_run", image, features)
    context.emit_error(module, f"{prefix}_error")
    context.emit_destroy(module, f"{prefix}_destroy")
    return str(module)


def _table(offsets: list[int]) -> str:
    entries = [f"ptr getelementptr (i8, ptr @{WEIGHTS}, i64 {offset})" for offset in offsets] or ["ptr null"]
    table = f"[{len(entries)} x ptr] [{', '.join(entries)}]"
    return f"@{WEIGHTS} = external global i8\n@{CONSTANTS} = global {table}"
