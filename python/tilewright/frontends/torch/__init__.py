"""The PyTorch importer."""

import os
import re
from collections.abc import Callable, Mapping
from importlib.util import find_spec
from typing import Any

from tilewright.dialects.module import Module
from tilewright.errors import Error

__all__ = ["from_torch", "is_archive"]

# A zip file whose first member lies in one of these folders. Those of torch.save get advice later.
_ARCHIVE = re.compile(rb"PK\x03\x04.{26}[^/]{1,255}/(data[/.]|models/|extra/|archive_format)", re.S)


def is_archive(head: bytes) -> bool:
    """Whether a file that starts so was written by PyTorch."""
    return _ARCHIVE.match(head) is not None


def from_torch(
    model: Any,
    example_args: Any = None,
    *,
    example_kwargs: Mapping[str, Any] | None = None,
    dynamic_shapes: Any = None,
    dims: Mapping[str, int] | None = None,
    converters: Mapping[Any, Callable[..., Any]] | None = None,
) -> Module:
    """Import a torch.nn.Module, a function, an ExportedProgram or a .pt2 file, as the function "main".

    The examples and `dynamic_shapes` are as for `torch.export.export`. `dims` fixes symbols, and
    `converters` maps ops in `torch.ops` to functions that build them with `tilewright.graph`.
    """
    if find_spec("torch") is None:
        raise Error("importing a PyTorch model needs PyTorch: pip install 'tilewright[torch]'")
    from tilewright.frontends.torch import exporting
    from tilewright.frontends.torch.custom import with_custom
    from tilewright.frontends.torch.guards import asks_for_two
    from tilewright.frontends.torch.importer import import_graph
    from tilewright.frontends.torch.program import interface_of
    from tilewright.frontends.torch.small_sizes import least_sizes

    table, needs_two = with_custom(converters), asks_for_two(dynamic_shapes)
    if exporting.is_exported(model):
        if any(each is not None for each in (example_args, example_kwargs, dynamic_shapes)):
            raise Error("the model is already exported: leave out the examples and dynamic_shapes")
        program, least = exporting.decomposed(exporting.loaded(model), table), []
    else:
        call = exporting.as_call(model, example_args, example_kwargs)
        traced = exporting.exported(*call, dynamic_shapes)
        program, least = exporting.decomposed(traced, table), least_sizes(*call, traced)
    source = os.fsdecode(model) if isinstance(model, str | os.PathLike) else ""
    return import_graph(program.graph_module, interface_of(program, dims, needs_two, least), table, source)
