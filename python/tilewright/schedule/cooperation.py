"""A block in shared memory serves all of a GPU block's threads, even if it is computed inside their loops.

    for t in threads:                for k:
        for k:                  ->       A_shared = what all threads need
            A_shared = ...               for t in threads: C[t] += ...
            C[t] += ...              for t in threads: D[t] = C[t]
        D[t] = C[t]

Upstream's fusion would give each thread a copy. So the threads' loops move inward first, and each block that
they pass gets loops of its own like them. Their iterations are independent, so no result changes.
"""

from dataclasses import replace

from tilewright.errors import ScheduleError
from tilewright.schedule.legality import settle
from tilewright.schedule.model import Model
from tilewright.schedule.nest import Loop, joined
from tilewright.schedule.steps.placement import matching_axes


def with_threads_inside(model: Model) -> Model:
    """Where the loops can't move, each thread does get a copy."""
    moved = model
    try:
        while block := next((name for name in moved.computed if _threads_around(moved, name)), None):
            moved = _move_inward(moved, block)
        return model if moved is model else settle(moved)
    except ScheduleError:
        return model


def _threads_around(model: Model, block: str) -> list[Loop]:
    """Those of the outermost block that has any."""
    found = [x for x in model.outer_loops(block) if x.thread and not x.thread.startswith("blockIdx")]
    return (
        [x for x in found if model.owner(x) == model.owner(found[0])] if model.nests[block].is_shared else []
    )


def _move_inward(model: Model, block: str) -> Model:
    threads, around = _threads_around(model, block), model.outer_loops(block)
    nest = model.nests[host := model.owner(threads[0])]
    passed = [loop for loop in around if loop in nest.loops]
    others = [loop for loop in passed if loop not in threads]
    before = others[-1].identity if others else nest.at
    nests = {**model.nests, host: replace(nest, loops=(*others, *threads, *nest.loops[len(passed) :]))}
    for loop in passed[passed.index(threads[0]) :]:
        outside = [each.identity for each in passed[: passed.index(loop) + 1] if each in others]
        for guest in model.guests(loop):
            home = [nest.at, *outside][-1] if nests[guest].is_shared else threads[-1].identity
            nests[guest] = replace(nests[guest], at=home)
    if len(around) == around.index(passed[-1]) + 1:
        return replace(model, nests=nests)

    guest = model.owner(around[around.index(passed[-1]) + 1])
    own = nest.only(threads)
    if any(not model.tiles(x).isdisjoint(own.tiles) for x in nest.loops if x not in threads):
        raise ScheduleError("the threads' loops are parts of a loop that is fused with others")
    if model.consumers(guest) != [host]:
        raise ScheduleError(f'block "{guest}" has other readers')
    axes = {theirs: ours for ours, theirs in matching_axes(model, guest, host).items()}
    if any(tile.axis not in axes for tile in own.tiles):
        raise ScheduleError(f'several threads need each element of block "{guest}"')
    for name in filter(None, (model.inits.get(guest), guest)):
        copies = own.renumbered(axes).copied("")
        nests[name] = replace(joined(copies, nests[name]), at=before)
    # What the guest needed from inside the threads' loops goes with it.
    home, moved = copies.loops[-1].identity, {guest}
    for name in reversed(list(model.computed)):
        if moved.intersection(model.consumers(name)):
            moved.add(name)
            nests[name] = (
                replace(nests[name], at=home) if nests[name].at == threads[-1].identity else nests[name]
            )
    return replace(model, nests=nests)
