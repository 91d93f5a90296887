"""A node, as its converter sees it."""

import ast
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from tilewright.dialects.graph.declare import expect
from tilewright.errors import Error
from tilewright.frontends.mxnet.symbol import SymbolNode
from tilewright.frontends.values import Value
from tilewright.limits import MAX_BYTES
from tilewright.tensor_type import check_dtype

# Called with the node and then its inputs. Gives the outputs, or the first few.
Converter: TypeAlias = Callable[..., Value | Sequence[Value]]
# Attributes that concern training, or MXNet's choice of a kernel.
_HINT = re.compile(r"__\w+__|\w*(lr|wd)_mult|cudnn_\w+|workspace|ctx(_group)?|num_args|\w*mirror\w*|name")
_REQUIRED: Any = object()
_WORDS = {"true": True, "false": False}


def parsed(text: str) -> Any:
    """MXNet writes every attribute as text: mostly Python's, and from Python 2 with an L after a long."""
    try:
        return ast.literal_eval(re.sub(r"(?<=\d)L\b", "", text.strip()))
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return float(text) if text in ("inf", "-inf", "nan") else _WORDS.get(text, text)


def plain_attributes(node: SymbolNode) -> Mapping[str, Any]:
    return {name: parsed(text) for name, text in node.attributes.items() if not _HINT.fullmatch(name)}


def _is_integer(value: Any) -> bool:
    return isinstance(value, int) and abs(value) <= MAX_BYTES


class Node:
    """A file leaves out the defaults, so converters give them. An attribute that none reads is refused."""

    def __init__(self, node: SymbolNode):
        self.op, self._attributes = node.op, plain_attributes(node)
        self.unread = set(self._attributes)

    def ignore(self, *names: str) -> None:
        """Accept attributes that can't change the result."""
        self.unread -= set(names)

    def has(self, name: str) -> bool:
        self.unread.discard(name)
        return self._attributes.get(name) not in (None, (), [])

    def is_none(self, name: str) -> bool:
        """Whether it is given as None, which for some ops is not the default."""
        return self._attributes.get(name, ()) is None

    def _value(self, name: str, default: Any, kind: str, is_valid: Callable[[Any], bool]) -> Any:
        if not self.has(name):
            expect(default is not _REQUIRED, f'{self.op} needs the attribute "{name}"')
            return default
        if not is_valid(value := self._attributes[name]):
            raise Error(f"{name} must be {kind}, not {value!r}")
        return value

    def flag(self, name: str, default: bool = False) -> bool:
        return bool(self._value(name, default, "True or False", lambda value: value in (0, 1)))

    def integer(self, name: str, default: int = _REQUIRED) -> int:
        return int(self._value(name, default, "an integer of up to 48 bits", _is_integer))

    def real(self, name: str, default: float = _REQUIRED) -> float:
        return float(self._value(name, default, "a number", lambda value: isinstance(value, int | float)))

    def bounds(self, name: str, default: Sequence[int] = _REQUIRED) -> list[int | None]:
        """A tuple of integers and None, or one integer."""

        def listed(value: Any) -> list[Any]:
            return list(value) if isinstance(value, list | tuple) else [value]

        def is_valid(value: Any) -> bool:
            return all(each is None or _is_integer(each) for each in listed(value))

        return listed(self._value(name, default, "a tuple of integers", is_valid))

    def integers(self, name: str, default: Sequence[int] = _REQUIRED) -> list[int]:
        expect(None not in (entries := self.bounds(name, default)), f"{name} can't have None in it")
        return [each for each in entries if each is not None]

    def choice(self, name: str, *options: str) -> str:
        """The first option is the default."""
        return str(self._value(name, options[0], " or ".join(options), lambda value: value in options))

    def dtype(self, default: str = _REQUIRED) -> str:
        return check_dtype(self._value("dtype", default, "a name", lambda value: isinstance(value, str)))
