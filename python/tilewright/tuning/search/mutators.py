"""Small random changes to a trace's decisions."""

from random import Random
from typing import Protocol

from tilewright.schedule import Instruction, Trace
from tilewright.schedule.steps.sampling import REST, prime_factors


class Mutator(Protocol):
    def apply(self, trace: Trace, random: Random) -> Trace | None:
        """A changed copy, or None if there is nothing to change. A decision that it drops is drawn anew."""


class MutateCategorical:
    """Takes another of a `sample_categorical`'s candidates, more often than not one beside the old."""

    def apply(self, trace: Trace, random: Random) -> Trace | None:
        steps = [inst for inst in _decided(trace, "SampleCategorical") if sum(map(bool, inst.attrs[1])) > 1]
        if not steps:
            return None
        inst = random.choice(steps)
        old, probs = trace.decisions[inst], inst.attrs[1]
        weights = [0 if k == old else p / (k - old) ** 2 for k, p in enumerate(probs)]
        return trace.with_decision(inst, random.choices(range(len(probs)), weights)[0])


class MutateTileSize:
    """Moves a prime from one factor of a `sample_perfect_tile` to another."""

    def apply(self, trace: Trace, random: Random) -> Trace | None:
        moves = [
            (inst, source, target, prime)
            for inst in _decided(trace, "SamplePerfectTile")
            for source, factor in enumerate(trace.decisions[inst])
            for prime in sorted(set([2] if factor == REST else prime_factors(factor)))
            for target, other in enumerate(trace.decisions[inst])
            if target != source and not (target == inst.attrs[0] - 1 and 0 < inst.attrs[1] < other * prime)
        ]
        if not moves:
            return None
        inst, source, target, prime = random.choice(moves)
        factors = list(trace.decisions[inst])
        factors[source] = REST if factors[source] == REST else factors[source] // prime
        factors[target] = REST if factors[target] == REST else factors[target] * prime
        return trace.with_decision(inst, factors)


class MutateComputeLocation:
    """Draws a `sample_compute_location` anew, and those after it, whose choices depend on it."""

    def apply(self, trace: Trace, random: Random) -> Trace | None:
        if not (steps := _decided(trace, "SampleComputeLocation")):
            return None
        dropped = steps[random.randrange(len(steps)) :]
        return Trace(trace.insts, {inst: old for inst, old in trace.decisions.items() if inst not in dropped})


def _decided(trace: Trace, kind: str) -> list[Instruction]:
    return [inst for inst in trace.insts if inst.kind.name == kind and inst in trace.decisions]
