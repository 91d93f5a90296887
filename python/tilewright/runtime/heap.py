"""Loads the allocator of objects, which is written in heap.ll."""

import ctypes
import functools
import string
from collections.abc import Callable
from importlib import resources

import numpy as np

from tilewright.runtime import abi
from tilewright.runtime.resident import load_resident

_KEPT_BYTES = 16 << 20


def source() -> str:
    template = resources.files("tilewright.runtime").joinpath("heap.ll").read_text("utf-8")
    words = {"failure": abi.FAILURE, "objects": abi.OBJECTS, "out_of_memory": abi.OUT_OF_MEMORY}
    return string.Template(template).substitute(words, foreign=abi.FOREIGN)


@functools.cache
def addresses() -> dict[str, int]:
    # glibc then keeps twice as much, rather than have each call fault in the pages that the last one freed.
    np.empty(_KEPT_BYTES, np.uint8)
    return load_resident(source(), [abi.NEW, abi.RELEASE, abi.FREE_ALL])


def free_all(state: object) -> None:
    _function(abi.FREE_ALL)(state)


def release(address: int) -> None:
    _function(abi.RELEASE)(address)


@functools.cache
def _function(name: str) -> Callable[[object], None]:
    return ctypes.CFUNCTYPE(None, ctypes.c_void_p)(addresses()[name])
