"""Weights: large constants, which live beside the IR and are named in it by a digest."""

import hashlib
import re
from collections.abc import Mapping
from typing import Any, TypeAlias
from weakref import WeakValueDictionary

import numpy as np

from tilewright.errors import Error

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]

# Lets text that names a weight be parsed again while a module that holds it is alive.
_alive: WeakValueDictionary[str, Array] = WeakValueDictionary()

_SECTION_START = "{-#\n  external_resources: {\n    tilewright: {\n"
_SECTION_END = "\n    }\n  }\n#-}\n"
_SECTION = re.compile(r"^\{-#\s*external_resources:\s*\{\s*tilewright:\s*\{([^{}]*)\}\s*\}\s*#-\}", re.M)
_ENTRY = re.compile(r'(\w+):\s*"([^"]*)"')


def as_bytes(array: Array) -> Array:
    """A flat view. A weight's type is in the IR, so only its bytes are kept."""
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


def register(data: Array) -> tuple[str, Array]:
    """Name bytes by their content. The array returned is the one to keep, and is shared if it was known."""
    key = "w" + hashlib.sha256(data.data).hexdigest()[:24]
    data.flags.writeable = False
    return key, _alive.setdefault(key, data)


def find_alive(key: str) -> Array | None:
    return _alive.get(key)


def format_section(weights: Mapping[str, Array]) -> str:
    """The weights as a resource section of MLIR's text format, which upstream tools pass over."""
    entries = ",\n".join(f'      {key}: "{data.data.hex()}"' for key, data in weights.items())
    return _SECTION_START + entries + _SECTION_END


def split_section(text: str) -> tuple[str, dict[str, Array]]:
    """The text without its weights section, and the weights in that."""
    section = _SECTION.search(text)
    if section is None:
        return text, {}
    weights = {}
    for key, digits in _ENTRY.findall(section[1]):
        try:
            digest, weights[key] = register(np.frombuffer(bytes.fromhex(digits), np.uint8))
        except ValueError:
            digest = ""
        if digest != key:
            raise Error(f"the data of weight {key} is damaged: it does not match its digest")
    return text[: section.start()] + text[section.end() :], weights
