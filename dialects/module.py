"""`Module`, the program at every stage, and its text form."""

from __future__ import annotations

from mlir import ir

from tilewright.dialects import weights
from tilewright.dialects.attributes import INT, STRINGS
from tilewright.dialects.context import mlir_context
from tilewright.dialects.diagnostics import error_at, errors_at, mlir_errors
from tilewright.dialects.functions import defined_functions
from tilewright.dialects.graph import constants
from tilewright.dialects.graph.infer import has_open_types, infer_types
from tilewright.dialects.graph.structure import is_tuple
from tilewright.dialects.graph.verify import verify_graph_op, verify_tuple
from tilewright.dialects.graph.verify_structure import StructureVerifier
from tilewright.dialects.loop.ops import SYMBOLS, is_lowered
from tilewright.dialects.loop.verify import verify_loop_op
from tilewright.dialects.screening import screen
from tilewright.dialects.value_types import respelled
from tilewright.dialects.walk import nested, operations
from tilewright.dialects.weights import Array
from tilewright.errors import Error
from tilewright.limits import check_nodes

FORMAT_VERSION = 1
_VERSION = "tw.version"
_PRINTED_WEIGHT_BYTES = 1 << 20


class Module:
    """An MLIR module, with the weights that it names.

    `str(module)` and `module.text()` give its text, and `tilewright.parse` reads that back.
    """

    def __init__(self, mlir: ir.Module | None = None):
        with mlir_context():
            self.mlir = ir.Module.create() if mlir is None else mlir
            self.mlir.operation.attributes[_VERSION] = INT.encode(FORMAT_VERSION)
        self.weights: dict[str, Array] = {}

    def text(self, *, weights: bool | None = None, locations: bool = False) -> str:
        """The textual IR. The weights' data follows it if asked for, or by default if it is under 1 MiB."""
        with mlir_context():
            text = str(self.mlir.operation.get_asm(enable_debug_info=locations))
        return text + _weights_text(self.weights, weights)

    def __str__(self) -> str:
        return self.text()

    def copy(self) -> Module:
        copy = Module()
        with mlir_context():
            for name, attribute in self.mlir.operation.attributes.items():
                copy.mlir.operation.attributes[name] = attribute
            for op in operations(self.mlir.body):
                op.clone(ir.InsertionPoint(copy.mlir.body))
        copy.weights = dict(self.weights)
        return copy


def _weights_text(data: dict[str, Array], wanted: bool | None) -> str:
    size = sum(array.nbytes for array in data.values())
    if not data:
        return ""
    if wanted or (wanted is None and size <= _PRINTED_WEIGHT_BYTES):
        return weights.format_section(data)
    return f"// {size:,} bytes of weights are left out; module.text(weights=True) includes them.\n"


def functions(module: Module) -> dict[str, ir.Operation]:
    """The functions that have a body, by name. The handles die with the next pass: don't keep them."""
    return defined_functions(module.mlir.operation)


def lowered_kernels(module: Module) -> list[ir.Operation]:
    return [function for function in functions(module).values() if is_lowered(function)]


def main_function(module: Module) -> ir.Operation:
    found = functions(module)
    if "main" not in found:
        raise Error(f'the module needs a function named "main", and has {", ".join(found) or "none"}')
    return found["main"]


def parse(text: str, name: str = "<text>") -> Module:
    """Read and verify textual IR. Errors call it by `name`."""
    if not isinstance(text, str):
        raise Error(f"parse takes the IR as a str, not {type(text).__name__}")
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    text, data = weights.split_section(text)
    screen(text, name)
    with mlir_context():
        with mlir_errors():
            mlir = _parse_named(text, name)
        _check_version(mlir.operation)
        _respell_sizes(mlir.operation)
        module = Module(mlir)
        verify(module)
        for key in constants.weight_keys(mlir.operation):
            if (array := data.get(key, weights.find_alive(key))) is not None:
                module.weights[key] = array
    return module


def _parse_named(text: str, name: str) -> ir.Module:
    # MLIR calls every parsed string "-".
    try:
        module = ir.Module.parse(text.encode(errors="replace"))
    except ir.MLIRError as error:
        for diagnostic in error.error_diagnostics[:1]:
            raise error_at(_renamed(diagnostic.location, name), diagnostic.message) from None
        raise
    for op in nested(module.operation):
        op.location = _renamed(op.location, name)
    return module


def _renamed(location: ir.Location, name: str) -> ir.Location:
    if location.is_a_file() and location.filename == "-":
        return ir.Location.file(name, location.start_line, location.start_col)
    return location


def _respell_sizes(root: ir.Operation) -> None:
    """MLIR compares types by their text, so "n + n" has to become "2*n"."""
    for op in nested(root):
        arguments = [argument for region in op.regions for block in region for argument in block.arguments]
        with errors_at(op.location):
            for value in *op.results, *arguments:
                value.set_type(respelled(value.type))
            if op.name == "func.func":
                op.attributes["function_type"] = ir.TypeAttr.get(
                    respelled(op.attributes["function_type"].value)
                )


def _check_version(module: ir.Operation) -> None:
    with errors_at(module.location):
        version = INT.decode(module.attributes[_VERSION]) if _VERSION in module.attributes else 1
        if not 1 <= version <= FORMAT_VERSION:
            raise Error(f"this IR has format version {version}; upgrade Tilewright to read it")


def verify(module: Module) -> None:
    """Check what MLIR's verifier can't: shape rules, attribute contents and the structure of blocks."""
    ops = nested(module.mlir.operation)
    check_nodes(sum(op.name.startswith("graph.") for op in ops))
    with mlir_errors():
        module.mlir.operation.verify()
    if has_open_types(module.mlir.operation):
        verify(typed_copy(module))
        return
    verify_structure = StructureVerifier(module.mlir.operation)
    for op in ops:
        with errors_at(op.location):
            if op.name.startswith("graph."):
                verify_graph_op(op, verify_structure)
            elif op.name.startswith("loop."):
                verify_loop_op(op)
            elif is_tuple(op):
                verify_tuple(op)
            elif op.name == "func.func" and is_lowered(op):
                STRINGS.decode(op.attributes[SYMBOLS])


def typed_copy(module: Module) -> Module:
    """A copy in which no type is left open."""
    if not isinstance(module, Module):
        raise Error(f"expected a Module, not {type(module).__name__}")
    with mlir_context():
        infer_types((copy := module.copy()).mlir.operation)
    return copy


def drop_unused_weights(module: Module) -> None:
    keys = constants.weight_keys(module.mlir.operation)
    module.weights = {key: module.weights[key] for key in keys if key in module.weights}
