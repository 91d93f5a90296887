"""How a library's `run` ends: with a status, and after a failure with a message."""

import string
from collections.abc import Sequence
from typing import Any, NamedTuple

from tilewright.printable import printable
from tilewright.runtime import abi
from tilewright.runtime.call import BAD_INDEX, KERNEL_INDEX, NO_MEMORY
from tilewright.runtime.library import context
from tilewright.runtime.library.emitter import INT, Emitter, Word
from tilewright.runtime.library.interface import Status


class Text(NamedTuple):
    """A part of a message that is only known as it runs: the address of a C string."""

    address: Word


# A str stands for itself, and a word is printed as a number.
Part = str | Text | Word


class Exits:
    """Every failure branches to `block`, where the word at `status` says which it was."""

    def __init__(self, emit: Emitter, own_context: Word):
        self._emit, self._message = emit, emit.offset(own_context, context.MESSAGE)
        self.status, self.block = emit.words(1), emit.function.append_basic_block()
        emit.store(0, self._message)

    def refuse_if(self, condition: Any, *parts: Part) -> None:
        self.fail_if(condition, Status.BAD_ARGUMENT, *parts)

    def fail_if(self, condition: Any, status: Status, *parts: Part) -> None:
        emit = self._emit
        layout = "".join(map(_layout, parts))
        values = [
            part.address if isinstance(part, Text) else part for part in parts if not isinstance(part, str)
        ]
        with emit.builder.if_then(condition, likely=False):
            emit.call(
                "snprintf", INT, self._message, context.MESSAGE_BYTES, emit.text(layout), *values, fixed=3
            )
            emit.store(status.value, self.status)
            emit.builder.branch(self.block)

    def report_failures(self, state: Word, failures: Sequence[tuple[str, str]]) -> None:
        """Those that the model's code has left in its state."""
        emit = self._emit
        code, *details = (emit.load(state, k) for k in (abi.FAILURE, abi.FIRST_DETAIL, abi.SECOND_DETAIL))
        self.fail_if(emit.compare(code, "==", abi.OUT_OF_MEMORY), Status.OUT_OF_MEMORY, NO_MEMORY)
        for number, (place, text) in [
            (abi.OUT_OF_RANGE_IN_KERNEL, ("", KERNEL_INDEX)),
            *enumerate(failures, 1),
        ]:
            parts: list[Part] = [f"{place}: " if place else ""]
            spelled = "index {0} is out of range for an axis of size {1}" if text == BAD_INDEX else text
            for literal, field, _, _ in string.Formatter().parse(spelled):
                parts += [literal] if field is None else [literal, details[int(field)]]
            self.fail_if(emit.compare(code, "==", number), Status.RUN_FAILED, *parts)


def _layout(part: Part) -> str:
    if isinstance(part, str):
        return printable(part).replace("%", "%%")
    return "%s" if isinstance(part, Text) else "%lld"
