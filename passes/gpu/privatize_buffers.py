"""Finds the buffers whose elements each belong to one thread, and gives each thread just its own.

A tile of sums is one buffer for the whole block. If every access has the threads' counters at the same
digits of its offset, no two threads meet, and what is left of the offset indexes a thread's registers.
"""

import math
from contextlib import ExitStack

from mlir import ir
from mlir.dialects import memref

from tilewright import symbolic as sym
from tilewright.dialects.indices import IndexReader
from tilewright.dialects.loop.ops import loop_thread
from tilewright.dialects.module import Module
from tilewright.dialects.walk import (
    ancestors,
    body,
    clone,
    defining_op,
    erase_unused_arithmetic,
    nested,
    users,
)
from tilewright.errors import ScheduleError
from tilewright.passes.gpu.launches import (
    THREAD_AXES,
    accesses,
    all_launches,
    block_shape,
    bound_around,
    constant_fill,
    most_trips,
    new_loop,
    offset_of,
    redirect,
    scope_of,
    statements,
    static_bytes,
)
from tilewright.passes.kernel.buffers import element_bytes, flat_type
from tilewright.passes.registry import register
from tilewright.symbolic import Dim, Expr
from tilewright.targets.gpu import REGISTERS_A_BLOCK, REGISTERS_A_THREAD


@register("privatize-buffers")
def privatize_buffers(module: Module) -> None:
    """Move buffers that threads don't share into registers."""
    for launch in all_launches(module):
        threads = math.prod(block_shape(launch).values())
        left = limit = min(REGISTERS_A_THREAD, REGISTERS_A_BLOCK // threads)
        for allocation in nested(launch, "memref.alloc"):
            if scope_of(allocation) == "shared" or static_bytes(allocation.result) == math.inf:
                continue
            if (owned := _Ownership(allocation)).size is None:
                continue
            registers = owned.size * -(-element_bytes(allocation.result.type.element_type) // 4)
            if registers <= left:
                left -= registers
                with allocation.location:
                    owned.rewrite(owned.size)
            elif scope_of(allocation) == "local":
                raise ScheduleError(
                    f"a thread would keep {limit - left + registers} registers of local buffers, and in a "
                    f"block of {threads} it can have {limit}; give each thread a smaller tile"
                )
        erase_unused_arithmetic(launch)


class _Ownership:
    """`size` is how many elements a thread has, or None if threads share some."""

    def __init__(self, allocation: ir.Operation):
        self._allocation, self._reader = allocation, IndexReader()
        self._fill = _first_fill(allocation)
        self._accesses = [op for op in accesses(allocation.result) if self._fill is None or op != self._fill]
        outer = bound_around(allocation, THREAD_AXES)
        self._loops = [
            {axis: loop for axis, loop in bound_around(op, THREAD_AXES).items() if axis not in outer}
            for op in self._accesses
        ]
        self._extents: dict[str, int] = {}
        for loop in (loop for loops in self._loops for loop in loops.values()):
            most = int(most_trips(loop, self._reader))
            self._extents[loop_thread(loop)] = max(self._extents.get(loop_thread(loop), 1), most)
        self._offsets = self._own_offsets()
        ends = [sym.interval(offset)[1] for offset in self._offsets or ()]
        most = allocation.result.type.shape[0]
        if all(op.name.startswith("memref.") for op in self._accesses):
            most = int(min(max(ends, default=0) + 1, most))
        self.size = None if self._offsets is None else most

    def _own_offsets(self) -> list[Dim] | None:
        threads = {axis: sym.variable(extent) for axis, extent in self._extents.items()}
        offsets = []
        for op, loops in zip(self._accesses, self._loops, strict=True):
            is_addressed = any(user.name == "loop.address" for x in op.results for user in users(x))
            if loops.keys() != threads.keys() or is_addressed:
                return None
            counters = {self._reader(body(loop).arguments[0]): threads[axis] for axis, loop in loops.items()}
            moving = {old: new for old, new in counters.items() if isinstance(old, Expr)}
            offsets.append(sym.substitute(self._reader(offset_of(op)), moving))
        digits = {
            thread: _in_digits(thread, self._extents[axis], offsets) for axis, thread in threads.items()
        }
        leaves, places, rests = sym.leaves(*digits.values()), set[Dim](), []
        for offset in (sym.substitute(each, digits) for each in offsets):
            place = sum(term for term in _summands(offset) if sym.leaves(term) & leaves)
            if sym.leaves(place) != leaves:
                return None
            places.add(place)
            rests.append(offset - place)
        return _without_digits(places.pop(), rests) if len(places) == 1 else None

    def rewrite(self, size: int) -> None:
        element = self._allocation.result.type.element_type
        with ir.InsertionPoint(self._allocation):
            own = memref.alloca(flat_type(element, size), [], [])
        for op, offset in zip(self._accesses, self._offsets or (), strict=True):
            with ir.InsertionPoint(op):
                redirect(op, own, self._reader.emit(offset))
        if self._fill is not None:
            nest = _statement_around(self._fill, self._allocation)
            with ir.InsertionPoint(nest), ExitStack() as stack:
                for axis, extent in self._extents.items():
                    stack.enter_context(new_loop(extent, axis))
                counter = stack.enter_context(new_loop(size, kind="unroll"))
                memref.store(clone(defining_op(self._fill.operands[0]), {}).result, own, [counter])
            nest.erase()
        self._allocation.erase()


def _statement_around(op: ir.Operation, sibling: ir.Operation) -> ir.Operation:
    return next(each for each in (op, *ancestors(op)) if each.block == sibling.block)


def _first_fill(allocation: ir.Operation) -> ir.Operation | None:
    """The store that starts a reduction. Whatever its loops are, each thread can do it for itself."""
    using = {_statement_around(op, allocation) for op in accesses(allocation.result)}
    first = next((each for each in statements(allocation.block) if each in using), None)
    return None if first is None else constant_fill(first)


def _in_digits(thread: Expr, extent: int, offsets: list[Dim]) -> Dim:
    """The counter as new variables, one between each two of the numbers that the offsets divide it by."""
    atoms = {atom for offset in offsets for monomial, _ in sym.terms(offset) for atom in monomial}
    divisors = {
        x.args[1] for x in atoms if x.kind in ("//", "%") and sym.leaves(thread) <= sym.leaves(x.expr)
    }
    total: Dim = 0
    base = 1
    for divisor in sorted(n for n in divisors if isinstance(n, int) and n < extent):
        if divisor % base == 0:
            total, base = total + base * sym.variable(divisor // base), divisor
    return total + (base * sym.variable(-(-extent // base)) if extent > base else 0)


def _summands(value: Dim) -> list[Dim]:
    return [c * sym.product(atom.expr for atom in monomial) for monomial, c in sym.terms(value)]


def _without_digits(place: Dim, rests: list[Dim]) -> list[Dim] | None:
    """The rest of each offset, closed up, if each term of the place is a digit that nothing else reaches."""
    for monomial, base in sorted(sym.terms(place), key=lambda term: -term[1]):
        digit = sym.product(atom.expr for atom in monomial)
        place, (least, most) = place - base * digit, sym.interval(digit)
        if base <= 0 or least < 0:
            return None
        span, closed = base * (int(most) + 1), []
        for rest in rests:
            high = sum(
                c // span * sym.product(atom.expr for atom in factors)
                for factors, c in sym.terms(rest)
                if c % span == 0 or not factors
            )
            low = rest - span * high
            if not (sym.prove_nonnegative(low + place) and sym.prove_less(low + place, base)):
                return None
            closed.append(low + base * high)
        rests = closed
    return rests
