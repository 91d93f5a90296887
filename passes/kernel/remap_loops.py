"""Carries out the fuses, and the splits and reorders around them, that tiling alone can't express.

A schedule marks each loop of a perfect nest with `loop.band`: its `position`, and the loops that are to run
in place of the nest. Those have `extents` and `kinds`. The old loops' `counters` are expressions of the new
ones, v0, v1..., and hold where all `margins` are at least 0. e0, e1... are the old loops' largest extents.
"""

from dataclasses import dataclass

from mlir import ir
from mlir.dialects import arith, scf

from tilewright import symbolic as sym
from tilewright.dialects.attributes import DIMS, INT, STRING, STRINGS
from tilewright.dialects.diagnostics import errors_at
from tilewright.dialects.indices import IndexReader, index_constant
from tilewright.dialects.loop.ops import BAND, KIND, THREAD
from tilewright.dialects.module import Module, lowered_kernels
from tilewright.dialects.walk import body, clone, nested, operations
from tilewright.errors import Error
from tilewright.passes.kernel.blocks import ended
from tilewright.passes.kernel.normalize import normalize_loops
from tilewright.passes.registry import register
from tilewright.symbolic import Dim, Expr, Shape


@dataclass(frozen=True)
class BandMark:
    number: int
    extents: Shape
    kinds: tuple[str, ...]
    counters: Shape
    margins: Shape
    # What each loop is bound to, if any is.
    threads: tuple[str, ...] = ()

    def attribute(self, position: int) -> ir.Attribute:
        lists = {key: DIMS.encode(getattr(self, key)) for key in ("extents", "counters", "margins")}
        numbers = {"band": INT.encode(self.number), "position": INT.encode(position)}
        threads = {"threads": STRINGS.encode(self.threads)} if self.threads else {}
        return ir.DictAttr.get({**lists, **numbers, **threads, "kinds": STRINGS.encode(self.kinds)})


def _read_mark(loop: ir.Operation) -> tuple[BandMark, int]:
    try:
        entries = ir.DictAttr(loop.attributes[BAND])
        extents, counters, margins = (DIMS.decode(entries[key]) for key in ("extents", "counters", "margins"))
        kinds = STRINGS.decode(entries["kinds"])
        threads = STRINGS.decode(entries["threads"]) if "threads" in entries else ()
        mark = BandMark(INT.decode(entries["band"]), extents, kinds, counters, margins, threads)
        return mark, INT.decode(entries["position"])
    except (KeyError, ValueError):
        raise Error(f"{BAND} is not as a schedule writes it") from None


@register("remap-loops")
def remap_loops(module: Module) -> None:
    """Replace marked nests by the fused, split and reordered loops that their schedule asked for."""
    for kernel in lowered_kernels(module):
        normalize_loops(kernel)
        while loop := next((op for op in nested(kernel, "scf.for") if BAND in op.attributes), None):
            with ir.InsertionPoint(loop), loop.location, errors_at(loop.location):
                # Only bounds are read. Once an outer band is remapped, their signs may be beyond proof.
                _remap(loop, IndexReader(all_emitted=True))


def _members(first: ir.Operation, mark: BandMark) -> dict[int, ir.Operation]:
    """By position. One is missing if it had a single iteration, and canonicalization has removed it."""
    members = {}
    for loop in nested(first, "scf.for"):
        if BAND in loop.attributes and (found := _read_mark(loop))[0] == mark:
            members[found[1]] = loop
    return members


def _remap(first: ir.Operation, reader: IndexReader) -> None:
    mark, _ = _read_mark(first)
    old = _members(first, mark)
    trips = {position: reader.trip_count(loop) for position, loop in old.items()}
    variables = {position: sym.leaves(reader(body(loop).arguments[0])) for position, loop in old.items()}
    inner_leaves = set().union(*variables.values())
    names: dict[Expr, Dim] = {}
    for position in range(len(mark.counters)):
        largest = sym.upper_bound(trips.get(position, 1), inner_leaves)
        if largest is None:
            raise Error("can't bound the extent of a loop in this band")
        names[sym.symbol(f"e{position}")] = largest
    extents = [sym.substitute(extent, names) for extent in mark.extents]
    new = [sym.variable(extent) for extent in extents]
    names |= {sym.symbol(f"v{k}"): 0 if extents[k] == 1 else counter for k, counter in enumerate(new)}
    counters = [sym.substitute(counter, names) for counter in mark.counters]
    moved = {leaf.expr: counters[position] for position, leaves in variables.items() for leaf in leaves}
    margins = [sym.substitute(margin, names) for margin in mark.margins]
    margins += [sym.substitute(count, moved) - 1 - counters[position] for position, count in trips.items()]
    margins = [case for margin in margins for case in _cases(margin) if not sym.prove_nonnegative(case)]

    place = ir.InsertionPoint.current
    for k, (counter, extent, kind) in enumerate(zip(new, extents, mark.kinds, strict=True)):
        limits = {
            margin: limit
            for margin in margins
            if (limit := _limit(margin, counter, new[k + 1 :])) is not None
        }
        margins = [margin for margin in margins if margin not in limits]
        with place:
            loop = scf.ForOp(
                index_constant(0), reader.emit(sym.minimum(extent, *limits.values())), index_constant(1)
            )
        if kind:
            loop.attributes[KIND] = STRING.encode(kind)
        if mark.threads and mark.threads[k]:
            loop.attributes[f"user.{THREAD}"] = STRING.encode(mark.threads[k])
        reader.bind(loop.induction_variable, counter)
        place = ended(loop.body)
    for margin in margins:
        with place:
            test = arith.cmpi(arith.CmpIPredicate.sge, reader.emit(margin), index_constant(0))
            place = ended(scf.IfOp(test).then_block)
    with place:
        _copy_body(old, counters, reader)
    first.erase()


def _cases(margin: Dim) -> Shape:
    """Margins that all hold just when this one does."""
    atom = sym.sole_atom(sym.minimum(margin))
    return atom.args if atom is not None and atom.kind == "min" else (margin,)


def _limit(margin: Dim, counter: Expr, inner: list[Expr]) -> Dim | None:
    """The extent at which this loop can stop, in place of a test in its body."""
    split = sym.linear_split(margin, counter)
    if split is None or not sym.leaves(margin).isdisjoint(sym.leaves(*inner)):
        return None
    slope, rest = split
    return sym.floordiv(rest, -slope) + 1 if isinstance(slope, int) and slope < 0 else None


def _copy_body(old: dict[int, ir.Operation], counters: list[Dim], reader: IndexReader) -> None:
    """Between the old loops there is only index arithmetic, which moves inside."""
    mapping: dict[ir.Value, ir.Value] = {}
    for position, loop in old.items():
        mapping[body(loop).arguments[0]] = reader.emit(counters[position])
        for op in operations(body(loop))[:-1]:
            if op in old.values():
                continue
            if position != max(old) and not op.name.startswith(("affine.", "arith.")):
                raise Error(f"the loops of a band must be perfectly nested, but {op.name} is between two")
            clone(op, mapping)
