"""Finding and reading the two files of a checkpoint: PREFIX-symbol.json and PREFIX-0000.params."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from tilewright.dialects.diagnostics import LocatedError
from tilewright.dialects.graph.declare import expect
from tilewright.dialects.weights import Array
from tilewright.errors import Error
from tilewright.frontends.model_files import read_file, source_name
from tilewright.frontends.mxnet.params import MAGIC, read_params
from tilewright.frontends.mxnet.symbol import Symbol, read_symbol

File: TypeAlias = str | os.PathLike[str] | bytes
_SYMBOL_START = re.compile(rb'(\xef\xbb\xbf)?\s*\{\s*"(nodes|arg_nodes|heads|attrs)"')
_SYMBOL_ENDING, _PARAMS_ENDING = "-symbol.json", r"(-\d+)?\.params"


@dataclass(frozen=True)
class Checkpoint:
    symbol: Symbol
    weights: Mapping[str, Array]
    name: str


def is_checkpoint(head: bytes) -> bool:
    """Whether a file that starts so is either half of one."""
    return head.startswith(MAGIC) or _SYMBOL_START.match(head) is not None


def load(symbol: File, params: File | Mapping[str, Any] | None) -> Checkpoint:
    """Given the path of one file alone, this looks for the other beside it."""
    data, path = _contents(symbol, "symbol")
    if data.startswith(MAGIC) and path is not None and params is None:
        beside = path.with_name(re.sub(f"{_PARAMS_ENDING}$", "", path.name) + _SYMBOL_ENDING)
        params, (data, path) = path, _contents(beside, "symbol")
    with _errors_in(path):
        graph = read_symbol(data)
        params = _params_beside(path) if params is None else params
    if isinstance(params, Mapping):
        arrays = {
            str(key): np.array(x.asnumpy() if hasattr(x, "asnumpy") else x) for key, x in params.items()
        }
    else:
        data, place = _contents(params, "params")
        with _errors_in(place):
            arrays = read_params(data)
    weights = {re.sub("^(arg|aux):", "", key): array for key, array in arrays.items()}
    return Checkpoint(graph, weights, source_name(path))


def _params_beside(path: Path | None) -> Path | dict[str, Array]:
    if path is None or not path.is_file():
        return {}
    ending = re.compile(re.escape(path.name.removesuffix(_SYMBOL_ENDING)) + _PARAMS_ENDING)
    found = sorted(each for each in path.parent.iterdir() if ending.fullmatch(each.name))
    names = ", ".join(each.name for each in found)
    expect(len(found) < 2, f"there are weights of several epochs, so give the path of one: {names}")
    return found[0] if found else {}


def _contents(file: File, role: str) -> tuple[bytes, Path | None]:
    if isinstance(file, bytes | bytearray | memoryview):
        return bytes(file), None
    if isinstance(file, str) and re.match(r'\ufeff?\s*\{\s*"', file):
        return file.encode(errors="surrogatepass"), None
    expect(isinstance(file, str | os.PathLike), f"{role} must be a path or bytes, not {type(file).__name__}")
    path = Path(os.fsdecode(file))
    return read_file(path, role), path


@contextmanager
def _errors_in(path: Path | None) -> Iterator[None]:
    try:
        yield
    except Error as error:
        raise LocatedError(source_name(path), str(error)) from None
