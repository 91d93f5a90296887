"""The gradients that users have registered."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from mlir import ir

from tilewright.dialects.functions import callee_name
from tilewright.dialects.module import Module

# From the op, its module and the gradient of its result, it builds a gradient or None for each argument.
Build: TypeAlias = Callable[[ir.Operation, Module, ir.Value], Sequence[ir.Value | None]]


@dataclass(frozen=True, eq=False)
class CustomRule:
    """`subject` is an op's name in the IR, "extern " and a name, or a loop function's `fingerprint`."""

    subject: str
    build: Build


class CustomRules(list[CustomRule]):
    def add(self, rule: CustomRule) -> None:
        self.append(rule)

    def remove(self, rule: CustomRule) -> None:
        self[:] = [other for other in self if other is not rule]


CUSTOM_RULES = CustomRules()


def fingerprint(kernel: ir.Operation) -> str:
    """Its text without its name, which changes as it is added to a module."""
    return re.sub(r'^[^@]*@("[^"]*"|[^(]*)', "", str(kernel.get_asm(use_local_scope=True)))


def find_rule(op: ir.Operation, defined: Mapping[str, ir.Operation]) -> CustomRule | None:
    """The newest for this op."""
    if not CUSTOM_RULES:
        return None
    subject = op.name
    if op.name == "graph.call_extern":
        subject = f"extern {op.attributes['name'].value}"
    elif op.name == "graph.call_dps":
        subject = fingerprint(defined[callee_name(op)])
    return next((rule for rule in reversed(CUSTOM_RULES) if rule.subject == subject), None)
