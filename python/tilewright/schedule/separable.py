"""The default rule for a transform of small tiles that is done down the columns and then along the rows.

In each stage a few neighbouring results come from the same few elements. They are unrolled, so that those
are loaded and combined once. The first stage stays in the nearest cache, and vectors run along the last axis.
"""

from collections.abc import Sequence

from tilewright import symbolic as sym
from tilewright.dialects.loop.analysis import Block, Read
from tilewright.schedule.arrange import axis_of
from tilewright.schedule.instruction import LoopRV
from tilewright.schedule.model import Model
from tilewright.schedule.schedule import Schedule
from tilewright.schedule.tiling import estimate
from tilewright.targets import Target
from tilewright.targets.tiles import lanes
from tilewright.tensor_type import itemsize

_LONGEST_RUN = 8
_FEWEST_READS = 4


def schedule_separable(sch: Schedule, function: str, model: Model, root: Block, target: Target) -> list[str]:
    names = model.producers(root.name)
    if len(names) != 1 or model.consumers(names[0]) != [root.name] or model.producers(names[0]):
        return []
    first, reads = model.blocks[names[0]], [read for read in root.reads if read.block is not None]
    if first.is_output or any(b.is_reduction or b.is_explicit or b.is_empty for b in (first, root)):
        return []
    down, across = _shared_run(first, first.reads), _shared_run(root, reads)
    windows = {read.window for read in reads}
    if down is None or across is None or len(windows) != 1 or (window := windows.pop()) is None:
        return []
    # For each axis of the root that the first stage follows, the first stage's own.
    follows = {root.axes.index(edge): dim for dim, edge in enumerate(window) if edge in root.axes}
    last = root.type.rank - 1
    if follows.pop(last, None) != first.type.rank - 1 or down[0] not in follows.values():
        return []
    steps = {axis: down[1] if dim == down[0] else 1 for axis, dim in follows.items()}
    others = [size for dim, size in enumerate(first.extents[:-1]) if dim not in follows.values()]
    width = lanes(target, root.type.dtype)
    room = (
        target.l1_bytes // 2 // (down[1] * max(estimate(sym.product(others)), 1) * itemsize(first.type.dtype))
    )
    steps[last] = max(1 << max(room, 1).bit_length() - 1, width, 16)

    inner = dict(enumerate(sch.get_loops(sch.get_block(root.name, function))))
    outer = []
    for axis, step in steps.items():
        if step == 1:
            outer.append(inner.pop(axis))
        else:
            loop, inner[axis] = sch.split(inner[axis], [None, step])
            outer.append(loop)
    _arrange(sch, outer, inner, across, width)
    for loop in outer:
        sch.parallel(loop)
    sch.compute_at(block := sch.get_block(first.name, function), outer[-1], preserve_unit_loops=True)
    _arrange(sch, [], {axis_of(sch, loop): loop for loop in sch.get_loops(block)[len(outer) :]}, down, width)
    return [root.name, first.name]


def _shared_run(block: Block, reads: Sequence[Read]) -> tuple[int, int] | None:
    """An axis, and the length of the runs along it whose points all make the same reads."""
    if len(reads) < _FEWEST_READS:
        return None
    indices = [index for read in reads for index in read.indices]
    for axis, extent in enumerate(block.extents[:-1]):
        for run in reversed(range(2, _LONGEST_RUN + 1)) if extent != 1 else ():
            within = sym.variable(run)
            at = {block.axes[axis]: sym.variable(sym.ceildiv(extent, run)) * run + within}
            is_shared = sym.leaves(within).isdisjoint(sym.leaves(*(sym.substitute(k, at) for k in indices)))
            if is_shared:
                return axis, min(run, extent) if isinstance(extent, int) else run
    return None


def _arrange(
    sch: Schedule, outer: list[LoopRV], inner: dict[int, LoopRV], run: tuple[int, int], width: int
) -> None:
    axis, length = run
    inner[axis], unrolled = sch.split(inner[axis], [None, length])
    inner[max(inner)], vector = sch.split(inner[max(inner)], [None, width])
    sch.reorder(*outer, *(inner[k] for k in sorted(inner)), unrolled, vector)
    sch.unroll(unrolled)
    sch.vectorize(vector)
