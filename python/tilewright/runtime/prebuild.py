"""Compiles the runtime's own code ahead of time, so that it can be used where there is no LLVM."""

import functools

from tilewright.runtime import heap, thread_pool
from tilewright.runtime.object_code import compile_object
from tilewright.runtime.processor import Processor
from tilewright.runtime.resident import source_key
from tilewright.targets import parse_target

_OLDEST_CPUS = {"x86_64": "cpu:x86-64", "aarch64": "cpu:cortex-a53"}


def for_any_cpu(source: str, architecture: str) -> bytes:
    return compile_object(source, parse_target(_OLDEST_CPUS[architecture]), 1)[0]


@functools.cache
def prebuilt_runtime(target: Processor) -> dict[str, bytes]:
    """The thread pool and the heap, by the keys of their sources. Only Linux can load them so."""
    sources = [thread_pool.source(target.triple), heap.source()] if target.is_linux else []
    return {source_key(source): for_any_cpu(source, target.architecture) for source in sources}
