"""A model's device code."""

from dataclasses import dataclass
from typing import Any, Self

from tilewright.launch_plan import Launch, LaunchPlan
from tilewright.runtime.memory import words_at
from tilewright.symbolic import Shape, parse_dim


@dataclass(frozen=True)
class DeviceKernel:
    """`text` is PTX, or LLVM IR for the emulator. The bytes of its buffers are in the plan's symbols."""

    symbol: str
    name: str
    text: str
    plan: LaunchPlan
    input_bytes: Shape
    output_bytes: Shape

    @property
    def buffer_count(self) -> int:
        return len(self.input_bytes) + len(self.output_bytes)

    def parameters_at(self, places: int) -> list[int]:
        """Read what a launcher passes to `cuLaunchKernel`."""
        count = self.buffer_count + len(self.plan.symbols) + 2
        return [words_at(place)[0] for place in words_at(places)[:count]]


@dataclass(frozen=True)
class DeviceCode:
    """With `can_fail`, a kernel checks indices. `is_replayable` says that the sizes decide every launch."""

    chip: str
    is_emulated: bool
    kernels: tuple[DeviceKernel, ...]
    can_fail: bool
    is_replayable: bool

    @property
    def launches(self) -> list[tuple[DeviceKernel, Launch]]:
        """As the launchers number them."""
        return [(kernel, launch) for kernel in self.kernels for launch in kernel.plan.launches]

    def to_json(self) -> dict[str, Any]:
        kernels = [
            [k.symbol, k.name, k.text, k.plan.to_json(), *(list(map(str, each)) for each in sizes)]
            for k in self.kernels
            for sizes in [(k.input_bytes, k.output_bytes)]
        ]
        return vars(self) | {"kernels": kernels}

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        kernels = tuple(
            DeviceKernel(symbol, name, text, LaunchPlan.from_json(plan), _sizes(inputs), _sizes(outputs))
            for symbol, name, text, plan, inputs, outputs in fields["kernels"]
        )
        return cls(
            fields["chip"], fields["is_emulated"], kernels, fields["can_fail"], fields["is_replayable"]
        )


def _sizes(texts: list[str]) -> Shape:
    return tuple(map(parse_dim, texts))
