"""From a model, an exported program or a `.pt2` file to a functional graph of the ops that we convert."""

import io
import logging
import os
import warnings
import zipfile
import zlib
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeAlias

import torch
from torch.export import ExportedProgram
from torch.utils import _pytree as pytree

from tilewright.dialects.graph.declare import expect
from tilewright.errors import Error
from tilewright.frontends.torch.decompositions import adjusted
from tilewright.frontends.torch.idle_dropout import keeping_idle_dropout
from tilewright.frontends.torch.no_grad import detaching
from tilewright.frontends.torch.whole_sequences import WholeSequences

# The args and the kwargs.
Examples: TypeAlias = tuple[tuple[Any, ...], dict[str, Any]]
_LINES_QUOTED = 12


class _Function(torch.nn.Module):  # type: ignore[misc]
    """torch.export only takes modules."""

    def __init__(self, function: Any):
        super().__init__()
        self.forward = function


def is_exported(model: Any) -> bool:
    return isinstance(model, ExportedProgram | str | os.PathLike | bytes)


def loaded(model: Any) -> ExportedProgram:
    return model if isinstance(model, ExportedProgram) else _load(model)


def as_call(model: Any, args: Any, kwargs: Mapping[str, Any] | None) -> tuple[torch.nn.Module, Examples]:
    kinds = "a torch.nn.Module, a function, an ExportedProgram or a .pt2 file"
    expect(callable(model), f"from_torch takes {kinds}, not {type(model).__name__}")
    expect(args is not None or kwargs is not None, "from_torch needs example_args to trace the model with")
    args = tuple(args) if isinstance(args, list | tuple) else () if args is None else (args,)
    return model if isinstance(model, torch.nn.Module) else _Function(model), (args, dict(kwargs or {}))


def exported(module: torch.nn.Module, examples: Examples, dynamic_shapes: Any) -> ExportedProgram:
    with _reported("torch.export can't trace the model"), WholeSequences():
        if isinstance(dynamic_shapes, torch.export.ShapesCollection):  # It knows the examples by identity.
            dynamic_shapes = dynamic_shapes.dynamic_shapes(module, *examples)
        # A tensor that is the example of two inputs would be traced as one input.
        copies = pytree.tree_map_only(torch.Tensor, lambda x: x.detach().clone(), examples)
        return torch.export.export(module, *copies, dynamic_shapes=dynamic_shapes)


def decomposed(program: ExportedProgram, converted: Collection[str]) -> ExportedProgram:
    with _reported("PyTorch can't decompose the model"), keeping_idle_dropout(program), detaching(program):
        return program.run_decompositions(adjusted(torch.export.default_decompositions(), converted))


def _load(model: str | os.PathLike[str] | bytes) -> ExportedProgram:
    path = "the model" if isinstance(model, bytes) else os.fsdecode(model)
    try:
        with io.BytesIO(model) if isinstance(model, bytes) else open(path, "rb") as file:
            advice = "save the model with torch.export.save"
            members = zipfile.ZipFile(file).infolist() if zipfile.is_zipfile(file) else []
            # The end of a file that is cut short can look like the smaller archive that it holds.
            is_whole = any(member.header_offset == 0 for member in members)
            expect(is_whole, f"{path}: this is not a .pt2 file, or it is cut short: {advice}")
            pickled = any(member.filename.endswith("/data.pkl") for member in members)
            expect(not pickled, f"{path}: this is from torch.save or TorchScript, not a .pt2 file: {advice}")
            damaged = zipfile.ZipFile(file).testzip()  # PyTorch doesn't look at the checksums.
            expect(damaged is None, f"{path}: the file is damaged: {damaged} has the wrong checksum")
            file.seek(0)
            with _reported(f"{path}: PyTorch can't load this file"), _silenced("torch.export"):
                return torch.export.load(file)
    except (EOFError, NotImplementedError, OSError, zipfile.BadZipFile, zlib.error) as error:
        raise Error(f"{path}: can't read the file: {getattr(error, 'strerror', None) or error}") from None


@contextmanager
def _reported(problem: str) -> Iterator[None]:
    """Tracing runs the user's code, which may raise anything. The cause stays attached, for its traceback."""
    try:
        with warnings.catch_warnings():
            # PyTorch warns of its own code.
            warnings.filterwarnings("ignore", r".*LeafSpec|The tensor attributes? .*_flat_weights")
            yield
    except Exception as error:
        lines = [line for line in str(error).splitlines() if line.strip()][:_LINES_QUOTED]
        raise Error(f"{problem}: {type(error).__name__}: " + "\n  ".join(lines)) from error


@contextmanager
def _silenced(name: str) -> Iterator[None]:
    logger = logging.getLogger(name)
    before, logger.disabled = logger.disabled, True
    try:
        yield
    finally:
        logger.disabled = before
