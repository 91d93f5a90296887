"""Schedules: how the loops of a kernel run, apart from what they compute."""

from tilewright.schedule.instruction import BlockRV, ExprRV, Instruction, InstructionKind, LoopRV
from tilewright.schedule.intrinsics import TensorIntrin
from tilewright.schedule.schedule import Schedule
from tilewright.schedule.trace import Trace

__all__ = [
    "BlockRV",
    "ExprRV",
    "Instruction",
    "InstructionKind",
    "LoopRV",
    "Schedule",
    "TensorIntrin",
    "Trace",
]
