"""Refuses text that MLIR's parser or its Python bindings would not survive."""

import math
import re

from tilewright.dialects.diagnostics import LocatedError

_TOKEN = re.compile(
    r"""//.*
    | (?P<string> "(?:[^"\\\n]++|\\.)*+" )
    | (?P<section> \{-\# )
    | (?P<string_element> \bdense<\s*\[[^>"]*+" )
    | <(?P<shape> (?:\d{1,19}x)++ )""",
    re.VERBOSE,
)
_ESCAPE = re.compile(rb"\\(?:([0-9a-fA-F]{2})|.)")


def screen(text: str, name: str) -> None:
    """`text` has had its weights section, if that was whole, taken out."""
    for token in _TOKEN.finditer(text):
        if problem := _problem(token):
            line = text.count("\n", 0, token.start()) + 1
            raise LocatedError(f"{name}:{line}", problem, line)


def _problem(token: re.Match[str]) -> str:
    if token["section"]:
        return "this resource section is cut off or damaged, or holds more than Tilewright's weights"
    if token["string_element"]:
        return "the elements of a constant can't be strings"
    if token["shape"] and math.prod(int(size) or 1 for size in token["shape"][:-1].split("x")) >= 2**63:
        return f"the shape {token['shape'][:-1]} has too many elements to count"
    if token["string"] and not _is_utf8(token["string"]):
        return f"the string {token['string']} is not UTF-8"
    return ""


def _is_utf8(literal: str) -> bool:
    """An escape in MLIR stands for any byte."""
    try:
        spelled = literal.encode(errors="replace")
        _ESCAPE.sub(lambda escape: bytes([int(escape[1] or b"0", 16)]), spelled).decode()
    except UnicodeDecodeError:
        return False
    return True
