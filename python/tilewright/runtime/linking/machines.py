"""What linking does differently on x86-64 and on arm64. Relocations have their numbers from the two ABIs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum, auto

from tilewright.errors import Error


class Use(Enum):
    """What a relocation wants the address of."""

    SYMBOL = auto()
    CODE = auto()  # For a call, which can go by way of a stub.
    SLOT = auto()  # The word of the global offset table that holds the symbol's address.


# From a 32-bit word, the address that it is to refer to and its own address, to the new word.
Patch = Callable[[int, int, int], int]


@dataclass(frozen=True)
class Machine:
    """`stub` jumps to the address in a slot. Each of its fixes is an offset, a relocation and an addend."""

    number: int
    page_bytes: int
    patches: Mapping[int, tuple[Use, Patch]]
    stub: bytes
    stub_fixes: tuple[tuple[int, int, int], ...]
    # The relocations that the loader carries out: a symbol's address, and an address in this library.
    absolute: int
    relative: int


def _signed(value: int, bits: int) -> int:
    if not -(1 << bits - 1) <= value < 1 << bits - 1:
        raise Error("the model has too much code to link: its parts are out of reach of each other")
    return value & (1 << bits) - 1


def _distance(_word: int, target: int, place: int) -> int:
    return _signed(target - place, 32)


def _branch(word: int, target: int, place: int) -> int:
    return word | _signed(target - place >> 2, 26)


def _page(word: int, target: int, place: int) -> int:
    pages = _signed((target >> 12) - (place >> 12), 21)
    return word | (pages & 3) << 29 | pages >> 2 << 5


def _within_page(scale: int) -> Patch:
    return lambda word, target, _: word | (target & 0xFFF) // scale << 10


MACHINES = {
    "x86_64": Machine(
        number=62,
        page_bytes=1 << 12,
        patches={
            2: (Use.SYMBOL, _distance),  # PC32
            4: (Use.CODE, _distance),  # PLT32
            9: (Use.SLOT, _distance),  # GOTPCREL
            41: (Use.SLOT, _distance),  # GOTPCRELX
            42: (Use.SLOT, _distance),  # REX_GOTPCRELX
        },
        stub=bytes.fromhex("ff25 00000000"),  # jmp [rip + slot]
        stub_fixes=((2, 9, -4),),
        absolute=1,
        relative=8,
    ),
    "aarch64": Machine(
        number=183,
        page_bytes=1 << 16,  # The largest that Linux uses.
        patches={
            261: (Use.SYMBOL, _distance),  # PREL32
            275: (Use.SYMBOL, _page),  # ADR_PREL_PG_HI21
            277: (Use.SYMBOL, _within_page(1)),  # ADD_ABS_LO12_NC
            278: (Use.SYMBOL, _within_page(1)),  # LDST8_ABS_LO12_NC, and then those of 16 to 128 bits
            284: (Use.SYMBOL, _within_page(2)),
            285: (Use.SYMBOL, _within_page(4)),
            286: (Use.SYMBOL, _within_page(8)),
            299: (Use.SYMBOL, _within_page(16)),
            282: (Use.CODE, _branch),  # JUMP26
            283: (Use.CODE, _branch),  # CALL26
            311: (Use.SLOT, _page),  # ADR_GOT_PAGE
            312: (Use.SLOT, _within_page(8)),  # LD64_GOT_LO12_NC
        },
        stub=bytes.fromhex("10000090 100240f9 00021fd6"),  # adrp x16, slot; ldr x16, [x16, slot]; br x16
        stub_fixes=((0, 311, 0), (4, 312, 0)),
        absolute=257,
        relative=1027,
    ),
}
