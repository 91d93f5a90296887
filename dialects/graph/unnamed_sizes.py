"""Puts the compiler's own names for sizes, such as "_s0", in words that an error's reader knows."""

import re
from collections.abc import Mapping

from mlir import ir

from tilewright.dialects.diagnostics import describe
from tilewright.dialects.walk import nested

# What is in quotes is a name from the model.
_UNNAMED_SIZE = re.compile(r'"[^"]*"|\b(_(?:s\d+)?)\b')


def explained(reason: str, module: ir.Operation, spellings: Mapping[str, str]) -> str:
    """A size that has no spelling becomes "?", and the reason then ends with where it comes from."""
    symbols = [symbol for symbol in _UNNAMED_SIZE.findall(reason) if symbol and symbol not in spellings]
    reason = _UNNAMED_SIZE.sub(lambda found: spellings.get(found[1], "?") if found[1] else found[0], reason)
    if not symbols:
        return reason
    origins = " or ".join(dict.fromkeys(filter(None, (_origin(symbol, module) for symbol in symbols))))
    return f"{reason}; ? is a size that {f'{origins} decides' if origins else 'is only known'} at run time"


def _origin(symbol: str, module: ir.Operation) -> str | None:
    """The node or the line that first has this size."""
    for op in nested(module):
        if any(re.search(rf"\b{symbol}\b", str(result.type)) for result in op.results):
            if any(re.search(rf"\b{symbol}\b", str(operand.type)) for operand in op.operands):
                return None  # It came as an argument.
            return f'node "{op.location.name_str}"' if op.location.is_a_name() else describe(op.location)
    return None
