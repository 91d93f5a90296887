"""Random choices for search spaces. Each takes a decision to repeat, or None to draw one."""

import math
from collections.abc import Sequence
from random import Random
from typing import Any

from tilewright.errors import ScheduleError
from tilewright.schedule.legality import settle
from tilewright.schedule.model import Model
from tilewright.schedule.nest import Loop
from tilewright.schedule.steps.inlining import compute_inline
from tilewright.schedule.steps.placement import compute_at

# In a tiling, the factor that takes the rest of a symbolic extent. TVM writes it so.
REST = -1
AT_ROOT, INLINED = -1, -2


def perfect_tile(
    model: Model, loop: Loop, n: int, max_innermost: int, decision: Any, random: Random
) -> list[int]:
    if type(n) is not int or not 1 <= n <= 64 or type(max_innermost) is not int or max_innermost == 0:
        raise ScheduleError("n must be from 1 to 64, and max_innermost_factor positive, or -1 for no limit")
    extent = model.extent(loop)
    is_static = isinstance(extent, int) and extent > 0
    if decision is not None:
        if (
            not isinstance(decision, list | tuple)
            or len(decision) != n
            or any(type(f) is not int for f in decision)
        ):
            raise ScheduleError(f"the decision must be a list of {n} integers")
        fits = math.prod(decision) == extent if is_static else decision[0] == REST
        if not fits or min(decision[not is_static :], default=1) < 1:
            wanted = f"multiply to {extent}" if is_static else f"be {REST} and then positive"
            raise ScheduleError(
                f"the decision {list(decision)} doesn't fit {loop.name}: its factors must {wanted}"
            )
        return list(decision)
    limit = max_innermost if max_innermost > 0 else 2**62
    if not isinstance(extent, int) or not is_static:
        sizes = [2**k for k in range(7) if 2**k <= limit]
        return [REST, *(random.choice(sizes[:3]) for _ in range(n - 2)), random.choice(sizes)][:n]
    innermost = random.choice([d for d in _divisors(extent) if d <= limit]) if n > 1 else extent
    factors = [1] * (n - 1)
    for prime in prime_factors(extent // innermost):
        factors[random.randrange(n - 1)] *= prime
    return [*factors, innermost]


def prime_factors(number: int) -> list[int]:
    found, candidate = [], 2
    while candidate * candidate <= number:
        if number % candidate:
            candidate += 1
        else:
            found.append(candidate)
            number //= candidate
    return found + [number] * (number > 1)


def _divisors(number: int) -> list[int]:
    found = {1}
    for prime in prime_factors(number):
        found |= {divisor * prime for divisor in found}
    return sorted(found)


def categorical(candidates: Sequence[int], probs: Sequence[float], decision: Any, random: Random) -> int:
    """The position of the chosen candidate."""
    lists = isinstance(candidates, list | tuple) and isinstance(probs, list | tuple)
    if (
        not lists
        or not candidates
        or len(probs) != len(candidates)
        or any(type(c) is not int for c in candidates)
    ):
        raise ScheduleError("give a list of integer candidates, and a probability for each")
    if not all(isinstance(p, int | float) and 0 <= p < math.inf for p in probs) or not any(probs):
        raise ScheduleError("the probabilities can't be negative, or all 0")
    if decision is None:
        return random.choices(range(len(candidates)), probs)[0]
    if type(decision) is not int or not 0 <= decision < len(candidates):
        raise ScheduleError(f"the decision must be a position from 0 to {len(candidates) - 1}")
    return decision


def compute_location(model: Model, block: str, decision: Any, random: Random) -> tuple[int, Loop | None]:
    """A legal decision: a position among the first consumer's loops, AT_ROOT or INLINED."""
    consumers = model.consumers(block)
    loops = model.all_loops(consumers[0]) if consumers else []

    def is_legal(choice: int) -> bool:
        try:
            if choice != AT_ROOT:
                settle(
                    compute_inline(model, block)
                    if choice == INLINED
                    else compute_at(model, block, loops[choice], False)
                )
        except ScheduleError:
            return False
        return True

    choices = list(range(INLINED, len(loops)))
    if decision is None:
        random.shuffle(choices)
        decision = next(filter(is_legal, choices))
    elif type(decision) is not int or decision not in choices or not is_legal(decision):
        legal = [choice for choice in choices if is_legal(choice)]
        raise ScheduleError(
            f'block "{block}" can\'t be computed at location {decision}, only at one of {legal}'
        )
    return decision, loops[decision] if decision >= 0 else None
