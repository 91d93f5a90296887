"""Puts a model's code and weights together with the runtime's own code, as a library and its header."""

import string
from importlib import resources
from pathlib import Path

from llvmlite import ir

from tilewright.errors import Error
from tilewright.runtime import thread_pool
from tilewright.runtime.externs import ExternCall
from tilewright.runtime.files import replacing
from tilewright.runtime.image import Image, distinct_weights
from tilewright.runtime.library import context, interface
from tilewright.runtime.library.features import X86_SOURCE
from tilewright.runtime.library.run import CONSTANTS, emit_run
from tilewright.runtime.linking.output import WEIGHTS, weight_offsets, write_library
from tilewright.runtime.prebuild import for_any_cpu, prebuilt_runtime
from tilewright.tensor_type import TensorType


def save_library(image: Image, threads: int | None, path: Path) -> None:
    if problem := _obstacle(image):
        raise Error(f"{path}: {problem}")
    machine, prefix = image.target.architecture, interface.prefix_for(path.stem)
    weights, positions = distinct_weights(image)
    offsets = weight_offsets(weights)
    features = image.target.features if machine == "x86_64" else ()
    support = resources.files("tilewright.runtime.library").joinpath("support.ll").read_text("utf-8")
    sources = [
        _entry_points(image, threads, prefix, features, offsets[-1]),
        _table([offsets[number] for number in positions.values()]),
        string.Template(support).substitute(max_threads=thread_pool.MAX_THREADS),
        *[X86_SOURCE] * (machine == "x86_64"),
    ]
    # This code checks the CPU, so it has to run on any.
    objects = [*image.objects, *prebuilt_runtime(image.target).values()]
    objects += [for_any_cpu(source, machine) for source in sources]
    text, beside = interface.header(image, threads, prefix).encode(), path.with_suffix(".h")
    outdated = beside if beside.is_file() and beside.read_bytes() != text else None
    # Both are complete before either takes its place. A kill in between leaves no header, not a wrong one.
    with replacing(beside) as header, replacing(path, outdated) as library:
        header.write(text)
        header.flush()
        write_library(
            library, machine, objects, [f"{prefix}_{name}" for name in interface.FUNCTIONS], weights
        )


def _obstacle(image: Image) -> str | None:
    signature, way_out = image.signature, "save it as a .tw file"
    if image.device is not None:
        return f"a shared library must be for a CPU, and this model is for {image.target.name}; {way_out}"
    if not image.target.is_linux:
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
    image: Image, threads: int | None, prefix: str, features: tuple[str, ...], weight_bytes: int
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
