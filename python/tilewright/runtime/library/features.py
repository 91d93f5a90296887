"""Code that asks an x86-64 CPU for its features. Every arm64 CPU has all that compiled code uses."""

from collections.abc import Sequence

from tilewright.errors import Error
from tilewright.runtime.library.emitter import VOID, WORD, Emitter, Word

_EAX, _EBX, _ECX, _EDX = range(4)
_BASIC, _STRUCTURED, _EXTENDED = 1, 7, 0x8000_0001
# By CPUID's leaf and register, the bit of each feature under LLVM's name for it.
_BITS = {
    (_BASIC, _EDX): {"cx8": 8, "cmov": 15, "mmx": 23, "fxsr": 24, "sse": 25, "sse2": 26},
    (_BASIC, _ECX): {"sse3": 0, "ssse3": 9, "fma": 12, "cx16": 13, "sse4.1": 19, "sse4.2": 20}
    | {"movbe": 22, "popcnt": 23, "avx": 28, "f16c": 29},
    (_STRUCTURED, _EBX): {"bmi": 3, "avx2": 5, "bmi2": 8, "avx512f": 16, "avx512dq": 17, "avx512cd": 28}
    | {"avx512bw": 30, "avx512vl": 31},
    (_EXTENDED, _ECX): {"sahf": 0, "lzcnt": 5},
    (_EXTENDED, _EDX): {"64bit": 29},
}
_OS_SAVES_REGISTERS = 27
# The registers that the operating system must save for each family, as bits of XCR0.
_SAVED = {"avx512": 0xE6, "avx": 0x06}


def _machine_code(signature: str, *instructions: str) -> str:
    """llvmlite can only assemble for the machine that it runs on, so these are bytes."""
    code = bytes.fromhex("".join(instructions))
    spelled = "".join(f"\\{byte:02X}" for byte in code)
    return f'define {signature} naked prologue [{len(code)} x i8] c"{spelled}" {{ unreachable }}\n'


X86_SOURCE = _machine_code(
    "void @tw_cpuid(i64 %leaf, i64 %four_words)",
    "53 89f8 31c9 0fa2",  # push rbx; mov eax, edi; xor ecx, ecx; cpuid
    "488906 48895e08 48894e10 48895618",  # mov [rsi], rax; and rbx, rcx and rdx after it
    "5b c3",  # pop rbx; ret
) + _machine_code("i64 @tw_xcr0()", "31c9 0f01d0 c3")  # xor ecx, ecx; xgetbv; ret


def lacking_mask(emit: Emitter, features: Sequence[str]) -> Word:
    """A word whose bit k is set if this CPU lacks `features[k]`."""
    builder, registers = emit.builder, {}
    for leaf in 0, _BASIC, _STRUCTURED, _EXTENDED:
        registers[leaf] = emit.words(4)
    emit.call("tw_cpuid", VOID, 0, registers[0])
    emit.call("tw_cpuid", VOID, _BASIC, registers[_BASIC])
    emit.call("tw_cpuid", VOID, _EXTENDED, registers[_EXTENDED])
    with builder.if_then(emit.compare(emit.load(registers[0], _EAX), ">=", _STRUCTURED)):
        emit.call("tw_cpuid", VOID, _STRUCTURED, registers[_STRUCTURED])

    def has(word: Word, bits: int) -> Word:
        return emit.compare(builder.and_(word, WORD(bits)), "==", bits)

    saved = emit.words(1)
    with builder.if_then(has(emit.load(registers[_BASIC], _ECX), 1 << _OS_SAVES_REGISTERS)):
        emit.store(emit.call("tw_xcr0", WORD), saved)
    places = {name: (*place, bit) for place, bits in _BITS.items() for name, bit in bits.items()}
    mask = WORD(0)
    for k, name in enumerate(features):
        if name not in places:
            raise Error(f'a shared library can\'t test for the CPU feature "{name}"; save a .tw file')
        leaf, register, bit = places[name]
        state = next((bits for family, bits in _SAVED.items() if name.startswith(family)), 0)
        usable = builder.and_(
            has(emit.load(registers[leaf], register), 1 << bit), has(emit.load(saved), state)
        )
        mask = builder.or_(mask, emit.select(usable, 0, 1 << k))
    return mask
