"""The records of a tuning database, their keys and their form in JSON."""

import dataclasses
import hashlib
import json
import math
import re
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, runtime_checkable

from tilewright.errors import Error
from tilewright.printable import counted
from tilewright.targets import Target
from tilewright.targets.target import architecture

_AXIS_NAMES = re.compile(r'axes = \["[^\]]*\],? ?')
_VALUE_NAMES = re.compile(r' \{tw\.name = "(?:[^"\\]|\\.)*"\}')
_STRING = re.compile(r'"(?:[^"\\]|\\.)*"')


@dataclass(frozen=True)
class Key:
    """What a record is good for. `kernel` is a digest of the kernel's structure."""

    kernel: str
    target: str
    threads: int


@dataclass(frozen=True)
class Record:
    """One schedule, measured at each of some sizes. `trace` is in JSON form, or None for the default rules.

    `speeds` are the default's time over this one's, with the two taking turns. A failure has an `error`
    instead. A `verdict` confirms a winner, or with the default's trace withdraws those before it.
    """

    key: Key
    trace: Any
    sizes: Sequence[Mapping[str, int]]
    seconds: Sequence[float] = ()
    speeds: Sequence[float] = ()
    error: str | None = None
    verdict: bool = False
    time: float = field(default_factory=time.time)


@runtime_checkable
class RecordStore(Protocol):
    """What `tune` and `compile` need of a database."""

    def add(self, record: Record, kernel: str) -> None:
        """`kernel` is the text that the key was made from."""

    def records(self, key: Key) -> list[Record]:
        """Oldest first."""


def ruling(records: Sequence[Record]) -> Record | None:
    """What compiling follows, among one key's records: a winner, or else the default if it was measured.

    After a merge there may be winners that never met. Of those at the newest sample sizes, the fastest holds.
    """
    winners: dict[str, Record] = {}
    for record in (record for record in records if record.verdict):
        if record.trace is None:
            winners.clear()
        else:
            winners[json.dumps(record.trace)] = newest = record
    if winners:
        rivals = [record for record in winners.values() if record.sizes == newest.sizes]
        return max(reversed(rivals), key=lambda record: mean_speed(record.speeds))
    return next((record for record in reversed(records) if record.trace is None), None)


def mean_speed(speeds: Sequence[float]) -> float:
    """Over the sample sizes, and 0 for a failure."""
    return math.exp(sum(map(math.log, speeds)) / len(speeds)) if speeds else 0.0


def make_key(kernel: str, symbols: Iterable[str], target: Target, threads: int) -> Key:
    text, _ = anonymous(kernel, symbols)
    return Key(
        hashlib.sha256(text.encode()).hexdigest()[:32], target_key(target), key_threads(target, threads)
    )


def anonymous(kernel: str, symbols: Iterable[str]) -> tuple[str, list[str]]:
    """A kernel's text without the names of its axes, arguments and symbols, and the symbols in its order.

    The names of its blocks stay, since traces go by them.
    """
    text, numbers = _VALUE_NAMES.sub("", _AXIS_NAMES.sub("", kernel)), dict[str, int]()
    if names := "|".join(map(re.escape, symbols)):
        symbol = re.compile(rf"(?<![\w.])({names})(?![\w.])")
        text = _STRING.sub(
            lambda found: symbol.sub(lambda name: f"${numbers.setdefault(name[0], len(numbers))}", found[0]),
            text,
        )
    return text, list(numbers)


def target_key(target: Target) -> str:
    """The same for "cpu" and for that CPU by name. GPUs of one chip differ in their multiprocessors."""
    if (gpu := target.gpu) is not None:
        return f"{'cuda-emulated' if target.is_emulated else 'cuda'}/{gpu.chip}/{gpu.multiprocessors}"
    return f"{architecture(target.triple)}/{target.cpu}/{8 * target.vector_bytes}"


def key_threads(target: Target, threads: int) -> int:
    """The host's threads make no difference to a GPU's kernels."""
    return threads if target.gpu is None else 1


def describe_machine(target: Target, threads: int) -> str:
    return target_key(target) + f" and {counted(threads, 'thread')}" * (target.gpu is None)


def to_json(record: Record) -> dict[str, Any]:
    fields = {each.name: getattr(record, each.name) for each in dataclasses.fields(record)}
    return dataclasses.asdict(fields.pop("key")) | fields | {"sizes": list(map(dict, record.sizes))}


def from_json(entry: Any) -> Record:
    match entry:
        case {
            "kernel": str(kernel),
            "target": str(target),
            "threads": int(threads),
            "trace": None | list() as trace,
            "sizes": [*sizes],
            "seconds": [*seconds],
            "speeds": [*speeds],
            "error": None | str() as error,
            "verdict": bool(verdict),
            "time": int() | float() as when,
        } if (
            0 < threads < 2**31
            and all(isinstance(s, dict) and all(type(n) is int for n in s.values()) for s in sizes)
            and all(isinstance(x, int | float) and 0 < x < 1e30 for x in (*seconds, *speeds, when))
            and len(seconds) == len(speeds) == (len(sizes) if error is None else 0)
            and (error is None or not verdict)
            and sizes
        ):
            key = Key(kernel, target, threads)
            return Record(key, trace, tuple(sizes), tuple(seconds), tuple(speeds), error, verdict, when)
    raise Error("this is not a tuning record")
