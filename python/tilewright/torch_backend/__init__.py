"""The backend of `torch.compile(model, backend="tilewright")`, which PyTorch finds by its entry point."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd

from tilewright.errors import Error
from tilewright.frontends.torch.custom import with_custom
from tilewright.frontends.torch.decompositions import adjusted
from tilewright.runtime.cpus import available_cpus
from tilewright.runtime.thread_pool import MAX_THREADS
from tilewright.torch_backend.compiled import CompiledGraph, Options
from tilewright.torch_backend.views import with_views_outside

__all__ = ["backend"]

_OPTIONS = ("target", "threads", "database", "weights", "freeze", "converters")


def backend(
    graph: torch.fx.GraphModule,
    example_inputs: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Callable[..., Any]:
    """`options` may have `converters`, `freeze`, and what `tw.compile` takes by name."""
    given: dict[str, Any] = {"threads": min(torch.get_num_threads(), available_cpus(), MAX_THREADS)}
    if any(getattr(each, "is_cuda", False) for each in example_inputs):
        given["target"] = "cuda"
    given |= options or {}
    for name in given.keys() - _OPTIONS:
        raise Error(f'torch.compile: there is no option "{name}"; the options are {", ".join(_OPTIONS)}')
    if mode not in (None, "default"):
        raise Error(f'torch.compile: the mode "{mode}" belongs to another backend; leave it out')
    settings = Options(with_custom(given.pop("converters", None)), bool(given.pop("freeze", True)), given)
    # This makes the graph functional. It also copies updates back into the inputs, and differentiates.
    compiler: Callable[..., Callable[..., Any]] = aot_autograd(
        fw_compiler=partial(_compile, settings, False),
        bw_compiler=partial(_compile, settings, True),
        decompositions=adjusted(dict(torch._decomp.core_aten_decompositions()), settings.converters),
    )
    return compiler(graph, example_inputs)


def _compile(options: Options, is_backward: bool, graph: torch.fx.GraphModule, _: Sequence[Any]) -> Any:
    weights = _weights() if options.freeze and not is_backward else []
    run = with_views_outside(graph, lambda results: CompiledGraph(graph, results, weights, options))

    def boxed(arguments: list[Any]) -> Any:
        return run(*arguments)

    boxed._boxed_call = True  # type: ignore[attr-defined]
    return boxed


def _weights() -> list[int]:
    """The positions of the parameters and the buffers that the graph only reads."""
    traced = torch._guards.TracingContext.get().fw_metadata
    return [k for k in traced.static_input_indices if not traced.input_info[k].mutates_data]
