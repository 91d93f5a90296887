"""How to run a kernel on a GPU: the compiler writes this beside the device code.

Every entry of a kernel takes the same parameters:

    void entry(void *input..., void *output..., void *scratch, int64_t size..., int64_t *state)

The sizes are the values of `symbols`. `state` is device memory, in which an entry that fails sets the
FAILURE word and the details as `runtime/abi.py` has them. The launches run in order, on one stream.
"""

import json
from dataclasses import dataclass
from typing import Self

from tilewright.symbolic import Dim, Shape, parse_dim

# The attribute of a lowered module that holds its plan, as JSON.
PLAN = "tw.launch_plan"


@dataclass(frozen=True)
class Launch:
    """The grid and the block have three extents each. An empty grid is not launched.

    All shared memory is dynamic.
    """

    entry: str
    grid: Shape
    block: tuple[int, ...]
    shared_bytes: int


@dataclass(frozen=True)
class LaunchPlan:
    """Scratch memory is the kernel's own from its first launch to its last."""

    symbols: tuple[str, ...]
    scratch_bytes: Dim
    launches: tuple[Launch, ...]

    def to_json(self) -> str:
        launches = [[x.entry, list(map(str, x.grid)), x.block, x.shared_bytes] for x in self.launches]
        return json.dumps([self.symbols, str(self.scratch_bytes), launches])

    @classmethod
    def from_json(cls, text: str) -> Self:
        symbols, scratch, rows = json.loads(text)
        launches = [
            Launch(entry, tuple(map(parse_dim, grid)), tuple(block), shared)
            for entry, grid, block, shared in rows
        ]
        return cls(tuple(symbols), parse_dim(scratch), tuple(launches))
