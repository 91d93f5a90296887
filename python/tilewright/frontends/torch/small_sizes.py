"""PyTorch traces as if every dynamic size were 2 or more, and records nothing of that.

So `if len(x) > 1` leaves no guard. Most models still hold at 0 and 1, and those sizes matter, so the model
and its trace are both run there. A size at which they differ is refused.
"""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import sympy
import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind
from torch.utils import _pytree as pytree
from torch.utils._sympy.functions import Max, Min

from tilewright.frontends.torch.exporting import Examples
from tilewright.frontends.torch.node import example_of
from tilewright.frontends.torch.sizes import expression

# As a share of the largest element.
_NOISE = 1e-5


def least_sizes(model: torch.nn.Module, examples: Examples, program: ExportedProgram) -> list[Any]:
    """Conditions on PyTorch's symbols. `examples` are those that gave the program."""
    trial = _Trial(model, examples, program)
    symbols = sorted({s for size in trial.example_sizes for s in size.free_symbols}, key=str)
    # Sizes that are equal in the example may have to stay so, though tracing didn't notice.
    groups: dict[Any, list[Any]] = {}
    for symbol in symbols:
        groups.setdefault(trial.example_sizes.get(symbol, symbol), []).append(symbol)
    found = [each for group in groups.values() for each in _conditions(trial, group, 1)]
    if len(groups) > 1 and not trial.agrees(dict.fromkeys(symbols, 1)):
        found.append(sympy.Le(2, Max(*symbols), evaluate=False))
    return found + [each for group in groups.values() for each in _conditions(trial, group, 0)]


def _conditions(trial: "_Trial", group: Sequence[Any], small: int) -> Iterator[Any]:
    hold_together = trial.agrees(dict.fromkeys(group, small))
    if not hold_together:
        yield sympy.Le(small + 1, Max(*group), evaluate=False)
    for symbol in group if len(group) > 1 else ():
        if not trial.agrees({symbol: small}):
            others = [other for other in group if other != symbol and hold_together]
            yield sympy.Le(Min(small + 1, *others), symbol, evaluate=False)


class _Trial:
    def __init__(self, model: torch.nn.Module, examples: Examples, program: ExportedProgram):
        self._model, self._program = model, program
        self._leaves, self._structure = pytree.tree_flatten(examples)
        specs, nodes = program.graph_signature.input_specs, program.graph.find_nodes(op="placeholder")
        pairs = zip(specs, nodes, strict=True)
        self._traced = [example_of(node) for spec, node in pairs if spec.kind is InputKind.USER_INPUT]
        self.example_sizes = {
            expression(traced_size): size
            for leaf, traced in zip(self._leaves, self._traced, strict=True)
            if isinstance(leaf, torch.Tensor)
            for size, traced_size in zip(leaf.shape, traced.shape, strict=True)
            if isinstance(traced_size, torch.SymInt)
        }

    def agrees(self, small: Mapping[Any, int]) -> bool:
        """Also if both fail, since then no call at these sizes has a right answer."""
        # The example's integers may be indices that the smaller tensors don't have.
        for zeroes_integers in False, True:
            pairs = zip(self._leaves, self._traced, strict=True)
            inputs = [self._shrunk(*pair, small, zeroes_integers) for pair in pairs]
            eager, traced = (self._outcome(run, inputs) for run in (self._run_model, self._run_trace))
            if eager is not None or traced is not None:
                return eager is not None and traced is not None and _are_close(traced, eager)
        return True

    def _shrunk(self, leaf: Any, traced: Any, small: Mapping[Any, int], zeroes_integers: bool) -> Any:
        if not isinstance(leaf, torch.Tensor):
            return leaf
        sizes = [expression(size).subs(small).subs(self.example_sizes) for size in traced.shape]
        part = leaf.detach()[tuple(slice(max(int(size), 0) if size.is_Integer else None) for size in sizes)]
        if not part.is_floating_point():
            return torch.zeros_like(part) if zeroes_integers else part
        # An example is often all zeros or ones, on which different code gives the same results.
        return part + torch.rand(part.shape, generator=torch.Generator().manual_seed(0)).to(part.dtype) / 2

    def _outcome(
        self, run: Callable[[list[Any], dict[str, Any]], Any], inputs: list[Any]
    ) -> list[Any] | None:
        """The results and all that may be updated in place, or None after an error."""
        inputs, buffers = pytree.tree_map_only(
            torch.Tensor, torch.clone, (inputs, dict(self._model.named_buffers()))
        )
        with _without_effects(self._model):
            try:
                return list(pytree.tree_leaves((run(inputs, buffers), inputs, buffers)))
            except Exception:
                return None

    def _run_model(self, inputs: list[Any], buffers: dict[str, Any]) -> Any:
        return torch.func.functional_call(
            self._model, buffers, *pytree.tree_unflatten(inputs, self._structure)
        )

    def _run_trace(self, inputs: list[Any], buffers: dict[str, Any]) -> Any:
        given, weights = iter(inputs), {**self._program.state_dict, **self._program.constants, **buffers}
        return self._program.graph_module(
            *(
                next(given) if spec.kind is InputKind.USER_INPUT else weights[spec.target]
                for spec in self._program.graph_signature.input_specs
            )
        )


@contextmanager
def _without_effects(model: torch.nn.Module) -> Iterator[None]:
    attributes = [(module, dict(vars(module))) for module in model.modules()]
    try:
        with torch.no_grad(), torch.random.fork_rng([]), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        for module, before in attributes:
            vars(module).clear()
            vars(module).update(before)


def _are_close(found: Sequence[Any], expected: Sequence[Any]) -> bool:
    """Both ran PyTorch's kernels, but an equivalent branch may round in another way."""

    def is_close(a: Any, b: Any) -> bool:
        if not isinstance(a, torch.Tensor) or not isinstance(b, torch.Tensor):
            return type(a) is type(b) and bool(a == b)
        if (a.shape, a.dtype) != (b.shape, b.dtype) or not a.is_floating_point() or not a.numel():
            return a.dtype == b.dtype and bool(torch.equal(a, b))
        noise = max(_NOISE, 4 * torch.finfo(a.dtype).eps)
        largest = b.double().nan_to_num(0, 0, 0).abs().max().item()
        return bool(torch.allclose(a.double(), b.double(), 0, noise * largest, equal_nan=True))

    return len(found) == len(expected) and all(map(is_close, found, expected))
