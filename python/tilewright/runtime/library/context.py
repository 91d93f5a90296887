"""A library's context, and the functions that create it, read its error and destroy it."""

from collections.abc import Sequence
from typing import Any

from tilewright.runtime.library.emitter import INT, VOID, WORD, Emitter
from tilewright.runtime.library.features import lacking_mask
from tilewright.runtime.linking.output import WEIGHTS

# The words of a context. LACKING has a bit for each CPU feature that the code needs and can't have.
IN_USE, THREADS, LACKING, ARENA, ARENA_BYTES, MESSAGE = range(6)
MESSAGE_BYTES = 2048


def emit_create(
    module: Any, name: str, threads: int | None, features: Sequence[str], weight_bytes: int
) -> None:
    emit = Emitter(module, name, WORD, INT)
    builder = emit.builder
    context = emit.call("calloc", WORD, 1, 8 * MESSAGE + MESSAGE_BYTES)
    with builder.if_then(emit.compare(context, "!=", 0)):
        emit.call("tw_watch_forks", VOID)
        emit.call("tw_prefer_huge_pages", VOID, emit.address(WEIGHTS), weight_bytes)
        asked, default = builder.sext(emit.arguments[0], WORD), threads or emit.call("tw_cpu_count", WORD)
        emit.store(emit.select(emit.compare(asked, "==", 0), default, asked), context, THREADS)
        if features:
            emit.store(lacking_mask(emit, features), context, LACKING)
    builder.ret(context)


def emit_error(module: Any, name: str) -> None:
    emit = Emitter(module, name, WORD, WORD)
    (context,) = emit.arguments
    absent = emit.text("the context is NULL")
    emit.builder.ret(emit.select(emit.compare(context, "==", 0), absent, emit.offset(context, MESSAGE)))


def emit_destroy(module: Any, name: str) -> None:
    emit = Emitter(module, name, VOID, WORD)
    (context,) = emit.arguments
    with emit.builder.if_then(emit.compare(context, "!=", 0)):
        emit.call("free", VOID, emit.load(context, ARENA))
        emit.call("free", VOID, context)
    emit.builder.ret_void()
