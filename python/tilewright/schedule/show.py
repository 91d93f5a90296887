"""Prints a scheduled function as Python-like loops. A ragged tile shows as a test, but runs shorter."""

from collections.abc import Iterable

from tilewright import symbolic as sym
from tilewright.dialects.attributes import DIMS
from tilewright.dialects.functions import fresh_name, function_name, input_names, input_types
from tilewright.dialects.loop.analysis import tensor_name
from tilewright.dialects.loop.ops import LAYOUT, block_name
from tilewright.dialects.loop.printing import format_init, format_statements, indented
from tilewright.dialects.walk import body, nested, terminator
from tilewright.schedule.model import Model
from tilewright.schedule.nest import Annotations, Loop, Nest
from tilewright.schedule.steps.decompose import initialising_nest
from tilewright.symbolic import Dim, format_shape

_HEADS = {"": "range", "parallel": "parallel", "vectorize": "vectorized", "unroll": "unrolled"}


def format_function(model: Model) -> str:
    function, printer = model.function, _Printer(model)
    inputs = ", ".join(
        f"{name}: {t}" for name, t in zip(input_names(function), input_types(function), strict=True)
    )
    lines = printer.blocks([name for name in model.computed if model.nests[name].at is None], set())
    lines.append(f"return {', '.join(map(tensor_name, terminator(body(function)).operands))}")
    return "\n".join([f"def {function_name(function)}({inputs}):", *indented(lines)])


def _comment(notes: Annotations) -> str:
    return "  # " + ", ".join(f"{key}={value}" for key, value in notes) if notes else ""


def _header(loop: Loop, variable: str, extent: Dim) -> str:
    head = f'thread("{loop.thread}", {extent})' if loop.thread else f"{_HEADS[loop.kind]}({extent})"
    return f"for {variable} in {head}:{_comment(loop.annotations)}"


def _condition(margin: Dim) -> str:
    """`margin >= 0`, with the loops' counters on the left."""
    terms = [c * sym.product(atom.expr for atom in monomial) for monomial, c in sym.terms(margin)]
    moving = sum(term for term in terms if any(leaf.kind == "variable" for leaf in sym.leaves(term)))
    return f"{-moving} < {margin - moving + 1}"


class _Printer:
    def __init__(self, model: Model):
        self._model = model
        self._ops = {block_name(op): op for op in nested(model.function, "loop.block")}
        # Where the loops printed so far have come to, along each axis of each block.
        self._reached: dict[str, list[Dim]] = {}

    def blocks(self, names: Iterable[str], taken: set[str]) -> list[str]:
        model, lines = self._model, []
        for name in names:
            if model.blocks[name].is_reduction:
                nest = (
                    model.nests[model.inits[name]] if name in model.inits else initialising_nest(model, name)
                )
                lines += self._nest(name, nest, set(taken), is_init=True)
            lines += self._nest(name, model.nests[name], set(taken), is_init=False)
        return lines

    def _origin(self, name: str) -> list[Dim]:
        """Where the part of a block that its readers need here begins."""
        block = self._model.blocks[name]
        origin: list[Dim] = [0] * len(block.axes)
        if self._model.nests[name].at is not None:
            starts = []
            for consumer, read in self._model.reads_of(name):
                axes, reached = (
                    self._model.blocks[consumer].axes,
                    self._reached.get(consumer) or self._origin(consumer),
                )
                here, zeros = dict(zip(axes, reached, strict=True)), dict.fromkeys(axes, 0)
                starts.append(
                    [sym.substitute(e or 0, here) - sym.substitute(e or 0, zeros) for e in read.window or ()]
                )
            origin[: block.type.rank] = [sym.minimum(*along) for along in zip(*starts, strict=True)]
        return origin

    def _nest(self, name: str, nest: Nest, taken: set[str], is_init: bool) -> list[str]:
        model, origin = self._model, self._origin(name)
        region = model.region(name)
        extents, lines, counters = nest.extents_over(region), [], dict[int, Dim]()
        for band in nest.bands:
            for loop in band.loops:
                taken.add(variable := fresh_name(loop.name, taken))
                lines.append("    " * len(counters) + _header(loop, variable, extents[loop.identity]))
                counters[loop.identity] = sym.variable(extents[loop.identity], variable)
            if guests := [] if is_init else [g for g in model.guests(band.loops[-1]) if g in model.computed]:
                self._reached[name] = _shifted(origin, nest.offsets(region, counters)[0])
                lines += indented(self.blocks(guests, taken), len(counters))
        self._reached.pop(name, None)
        offsets, margins = nest.offsets(region, counters)
        indices, block = _shifted(origin, offsets), model.blocks[name]
        margins += [extent - 1 - index for extent, index in zip(block.extents, indices, strict=True)][
            : block.type.rank if is_init else None
        ]
        statements = self._statements(name, nest, indices, is_init)
        if tests := list(dict.fromkeys(_condition(m) for m in margins if not sym.prove_nonnegative(m))):
            statements = [f"if {' and '.join(tests)}:", *indented(statements)]
        return lines + indented(statements, len(counters))

    def _statements(self, name: str, nest: Nest, indices: list[Dim], is_init: bool) -> list[str]:
        op = self._ops[name]
        if is_init:
            return [format_init(op, indices) + _comment(nest.annotations)]
        first, *rest = format_statements(op, indices)
        notes = nest.annotations
        if LAYOUT in op.attributes:
            notes += (("layout", format_shape(DIMS.decode(op.attributes[LAYOUT]))),)
        lines = [first + _comment(notes), *rest]
        return (
            lines
            if nest.intrinsic is None
            else [f'with intrinsic("{nest.intrinsic.name}"):', *indented(lines)]
        )


def _shifted(origin: list[Dim], offsets: list[Dim]) -> list[Dim]:
    return [start + offset for start, offset in zip(origin, offsets, strict=True)]
