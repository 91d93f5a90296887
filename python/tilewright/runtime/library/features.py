"""A library's own `processor.these_features`. Every arm64 CPU has all that compiled code uses."""

from collections.abc import Sequence

from tilewright.runtime.library.emitter import VOID, WORD, Emitter, Word
from tilewright.runtime.processor import (
    BASIC,
    CPUID,
    EAX,
    ECX,
    EXTENDED,
    HAS_XCR0,
    STRUCTURED,
    X86_FEATURES,
    XCR0,
)


def _machine_code(signature: str, code: bytes) -> str:
    """llvmlite can only assemble for the machine that it runs on."""
    spelled = "".join(f"\\{byte:02X}" for byte in code)
    return f'define {signature} naked prologue [{len(code)} x i8] c"{spelled}" {{ unreachable }}\n'


X86_SOURCE = _machine_code("void @tw_cpuid(i64 %leaf, i64 %words)", CPUID) + _machine_code(
    "i64 @tw_xcr0()", XCR0
)


def lacking_mask(emit: Emitter, features: Sequence[str]) -> Word:
    """A word whose bit k is set if this CPU lacks `features[k]`."""
    builder, registers = emit.builder, {}
    for leaf in 0, BASIC, STRUCTURED, EXTENDED:
        registers[leaf] = emit.words(4)
    emit.call("tw_cpuid", VOID, 0, registers[0])
    emit.call("tw_cpuid", VOID, BASIC, registers[BASIC])
    emit.call("tw_cpuid", VOID, EXTENDED, registers[EXTENDED])
    with builder.if_then(emit.compare(emit.load(registers[0], EAX), ">=", STRUCTURED)):
        emit.call("tw_cpuid", VOID, STRUCTURED, registers[STRUCTURED])

    def has(word: Word, bits: int) -> Word:
        return emit.compare(builder.and_(word, WORD(bits)), "==", bits)

    saved = emit.words(1)
    with builder.if_then(has(emit.load(registers[BASIC], ECX), HAS_XCR0)):
        emit.store(emit.call("tw_xcr0", WORD), saved)
    mask = WORD(0)
    for k, name in enumerate(features):
        leaf, register, bit, state = X86_FEATURES[name]
        usable = builder.and_(has(emit.load(registers[leaf], register), bit), has(emit.load(saved), state))
        mask = builder.or_(mask, emit.select(usable, 0, 1 << k))
    return mask
