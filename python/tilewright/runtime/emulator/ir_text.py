"""Reads the few parts of printed LLVM IR that instrumenting needs."""

import re

from tilewright.errors import Error
from tilewright.targets.tiles import power_of_two

_BITS = {"half": 16, "bfloat": 16, "float": 32, "double": 64, "ptr": 64}
TYPE = r"(?:\{[^}]*\}|<[^>]*>|\[.*\]|\w+)"
NAME = r'(?:[-\w.$]+|"[^"]*")'


def unsupported(what: str) -> Error:
    return Error(f"the emulator can't run {what.strip()}")


def split_commas(text: str) -> list[str]:
    """Split at the commas outside all brackets."""
    parts, depth, start = [], 0, 0
    for found in re.finditer(r"[,(\[{<>}\])]", text):
        if found[0] != ",":
            depth += 1 if found[0] in "([{<" else -1
        elif depth == 0:
            parts.append(text[start : found.start()].strip())
            start = found.end()
    return [*parts, text[start:].strip()] if text.strip() else []


def leading_type(text: str) -> str:
    found = re.match(TYPE, text)
    if found is None:
        raise unsupported(text)
    return found[0]


def bytes_of(type_: str) -> int:
    """How many bytes a load or store of this type touches."""
    if array := re.fullmatch(r"\[(\d+) x (.*)\]", type_):
        return int(array[1]) * room_for(array[2])
    count, element = vector_parts(type_)
    if element not in _BITS and not re.fullmatch(r"i\d+", element):
        raise unsupported(f"memory of type {type_}")
    return -(-count * (_BITS.get(element) or int(element[1:])) // 8)


def room_for(type_: str) -> int:
    """With the padding that an array's element has."""
    size = bytes_of(type_)
    return size if type_.startswith("[") else power_of_two(size)


def vector_parts(type_: str) -> tuple[int, str]:
    vector = re.fullmatch(r"<(\d+) x (\w+)>", type_)
    return (int(vector[1]), vector[2]) if vector else (1, type_)
