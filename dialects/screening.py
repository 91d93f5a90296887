"""Refuses text that MLIR's parser or its Python bindings would not survive."""

import math
import re
from dataclasses import dataclass

from tilewright.dialects.diagnostics import LocatedError
from tilewright.errors import Error
from tilewright.limits import MAX_BRACKETS, MAX_NODES, check_nesting, check_nodes

_TOKEN = re.compile(
    rf"""//.*
    | (?P<string> "(?:[^"\\\n]++|\\.)*+" )
    | (?P<section> \{{-\# )
    | (?P<string_element> \bdense<\s*\[[^>"]*+" )
    | (?P<operators> (?:[-+*][\w%\s()]*+){{{MAX_BRACKETS}}} )
    | -> | [<>]=
    | (?P<opening> [(\[{{] | <(?P<shape> (?:\d{{1,19}}x)++ )? )
    | (?P<closing> [)\]}}>] )
    | (?P<alias> [!\#][\w$.-]++ ) (?P<defined> \s*=\s* )?
    | (?P<line_end> \n )""",
    re.VERBOSE,
)
_ESCAPE = re.compile(rb"\\(?:([0-9a-fA-F]{2})|.)")


def screen(text: str, name: str) -> None:
    """`text` has had its weights section, if that was whole, taken out."""
    nesting, nodes = _Nesting(), 0
    for token in _TOKEN.finditer(text):
        try:
            _expect_readable(token)
            nesting.follow(token)
            if token[0].startswith('"graph.'):
                check_nodes(nodes := nodes + 1)
        except Error as error:
            line = text.count("\n", 0, token.start()) + 1
            raise LocatedError(f"{name}:{line}", str(error), line) from None


def _expect_readable(token: re.Match[str]) -> None:
    if token["section"]:
        raise Error("this resource section is cut off or damaged, or holds more than Tilewright's weights")
    if token["string_element"]:
        raise Error("the elements of a constant can't be strings")
    if token["operators"]:
        check_nesting(MAX_BRACKETS + 1, "the operators of this expression", MAX_BRACKETS)
    if token["shape"] and math.prod(int(size) or 1 for size in token["shape"][:-1].split("x")) >= 2**63:
        raise Error(f"the shape {token['shape'][:-1]} has too many elements to count")
    if token["string"] and not _is_utf8(token["string"]):
        raise Error(f"the string {token['string']} is not UTF-8")


@dataclass
class _Alias:
    """What it stands for: how deep that nests, and how many uses of other aliases it takes."""

    depth: int = 0
    uses: int = 1


class _Nesting:
    """Follows the brackets, with each alias written out."""

    def __init__(self) -> None:
        self._depth, self._aliases = 0, dict[str, _Alias]()
        self._defining: _Alias | None = None

    def follow(self, token: re.Match[str]) -> None:
        if token["opening"]:
            self._depth += 1
            self._reach(self._depth, 0)
        elif token["closing"]:
            self._depth -= 1
        elif token["line_end"] and not self._depth:
            self._defining = None
        elif token["defined"] and not self._depth:
            self._defining = self._aliases[token["alias"]] = _Alias()
        elif (alias := self._aliases.get(token["alias"])) is not None:
            self._reach(self._depth + alias.depth, alias.uses)

    def _reach(self, depth: int, uses: int) -> None:
        check_nesting(depth, "brackets", MAX_BRACKETS)
        if (alias := self._defining) is not None:
            alias.depth, alias.uses = max(alias.depth, depth), alias.uses + uses
            if alias.uses > MAX_NODES:
                raise Error(f"written out, this alias has more parts than the limit of {MAX_NODES:,}")


def _is_utf8(literal: str) -> bool:
    """An escape in MLIR stands for any byte."""
    try:
        spelled = literal.encode(errors="replace")
        _ESCAPE.sub(lambda escape: bytes([int(escape[1] or b"0", 16)]), spelled).decode()
    except UnicodeDecodeError:
        return False
    return True
