"""Loads the runtime's own native code, which stays until the process ends."""

import zlib
from collections.abc import Mapping, Sequence

from tilewright.runtime.linking.loader import load_objects

_prebuilt: dict[str, bytes] = {}


def source_key(source: str) -> str:
    return f"{len(source)}-{zlib.crc32(source.encode()):08x}"


def offer(objects: Mapping[str, bytes]) -> None:
    """Object files for this machine, by the key of their source. Those of another release's go unused."""
    _prebuilt.update(objects)


def load_resident(source: str, exports: Sequence[str]) -> dict[str, int]:
    """Return the addresses of some of the functions in LLVM IR."""
    if (code := _prebuilt.get(source_key(source))) is None:
        from tilewright.runtime.jit import compile_resident

        return compile_resident(source, exports)
    pages, addresses = load_objects([code], {})
    pages.keep_for_ever()
    return {name: addresses[name] for name in exports}
