"""A sketch is a trace's steps apart from its decisions. Mutators stay in one; these moves cross over."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from random import Random

from tilewright.schedule import Instruction, Trace


def sketch_of(trace: Trace) -> Hashable:
    return tuple(_spelling(inst) for inst in trace.simplified(True).insts)


def crossed(sketch: Trace, parents: Sequence[Trace], random: Random) -> Trace:
    """The sketch with each decision from one of the parents that met the same choice, or else with none."""
    known = [{choice: parent.decisions.get(inst) for choice, inst in _choices(parent)} for parent in parents]
    decisions = {}
    for choice, inst in _choices(sketch):
        if offered := [each[choice] for each in known if each.get(choice) is not None]:
            decisions[inst] = random.choice(offered)
    return Trace(sketch.insts, decisions)


def _choices(trace: Trace) -> Iterator[tuple[Hashable, Instruction]]:
    """Sampling steps with the same arguments are told apart by their order."""
    seen = Counter[Hashable]()
    for inst in trace.insts:
        if inst.kind.is_sampling:
            seen[spelling := _spelling(inst)] += 1
            yield (spelling, seen[spelling]), inst


def _spelling(inst: Instruction) -> Hashable:
    return inst.kind.name, repr(inst.attrs)
