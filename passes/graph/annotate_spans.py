"""Gives ops that have no location one, so that an error can point somewhere."""

from mlir import ir

from tilewright.dialects.diagnostics import describe
from tilewright.dialects.module import Module
from tilewright.dialects.walk import nested
from tilewright.passes.registry import register


@register("annotate-spans")
def annotate_spans(module: Module, option: str = "") -> None:
    """Locate each op that has no location at its line and column in the module's printed text.

    The option is the name of the file that this text is saved in.
    """
    printed = ir.Module.parse(module.mlir.operation.get_asm())
    for op, twin in zip(nested(module.mlir.operation), nested(printed.operation), strict=True):
        if not describe(op.location) and (place := twin.location).is_a_file():
            op.location = ir.Location.file(option or "<printed>", place.start_line, place.start_col)
