"""Loads the allocator of objects, which is written in heap.ll."""

import ctypes
import functools
import string
from collections.abc import Callable
from importlib import resources

from tilewright.runtime import abi
from tilewright.runtime.resident import load_resident

_FREE_ALL = "tw_free_all"


@functools.cache
def addresses() -> dict[str, int]:
    template = resources.files("tilewright.runtime").joinpath("heap.ll").read_text("utf-8")
    words = {"failure": abi.FAILURE, "objects": abi.OBJECTS, "out_of_memory": abi.OUT_OF_MEMORY}
    return load_resident(string.Template(template).substitute(words), [abi.NEW, abi.RELEASE, _FREE_ALL])


def free_all(state: object) -> None:
    _function(_FREE_ALL)(state)


def release(address: int) -> None:
    _function(abi.RELEASE)(address)


@functools.cache
def _function(name: str) -> Callable[[object], None]:
    return ctypes.CFUNCTYPE(None, ctypes.c_void_p)(addresses()[name])
