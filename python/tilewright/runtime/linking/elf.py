"""The records of 64-bit little-endian ELF, and a reader for the object files that LLVM writes."""

import struct
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

HEADER = struct.Struct("<16sHHIQQQIHHHHHH")
SEGMENT = struct.Struct("<IIQQQQQQ")
SECTION = struct.Struct("<IIQQQQIIQQ")
SYMBOL = struct.Struct("<IBBHQQ")
RELOCATION = struct.Struct("<QIIq")

# The kinds of section, and their flags.
PROGBITS, SYMTAB, STRTAB, RELA, HASH, DYNAMIC, NOBITS, DYNSYM = 1, 2, 3, 4, 5, 6, 8, 11
WRITE, ALLOCATE, EXECUTE = 1, 2, 4
# The bindings of a symbol, and the type of one that names code.
LOCAL, GLOBAL, WEAK = 0, 1, 2
FUNCTION = 2


@dataclass(eq=False)
class Piece:
    """Bytes that stay together. `address` is set once they have a place."""

    data: bytearray
    flags: int
    alignment: int
    relocations: list["Relocation"] = field(default_factory=list)
    address: int = 0


class Symbol(NamedTuple):
    """With no `piece`, another file defines it."""

    name: str
    binding: int
    piece: Piece | None = None
    offset: int = 0
    size: int = 0

    @property
    def address(self) -> int:
        assert self.piece is not None
        return self.piece.address + self.offset


class Relocation(NamedTuple):
    offset: int
    kind: int
    symbol: Symbol
    addend: int


class _Section(NamedTuple):
    name: int
    kind: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int
    alignment: int
    entry_size: int


def place(pieces: Iterable[Piece], address: int) -> int:
    """Give them addresses in a row from this one on, and return where they end."""
    for piece in pieces:
        piece.address = address + -address % piece.alignment
        address = piece.address + len(piece.data)
    return address


def read_object(code: bytes) -> tuple[list[Piece], list[Symbol]]:
    """What is needed at run time, and the symbols that it defines for other files."""
    *_, start, _, _, _, _, _, count, names_index = HEADER.unpack_from(code)
    sections = [_Section(*SECTION.unpack_from(code, start + k * SECTION.size)) for k in range(count)]

    def contents(section: _Section) -> bytes:
        return (
            bytes(section.size)
            if section.kind == NOBITS
            else code[section.offset : section.offset + section.size]
        )

    def text(table: int, offset: int) -> str:
        first = sections[table].offset + offset
        return code[first : code.index(0, first)].decode()

    # Nothing unwinds through compiled code.
    pieces = {
        k: Piece(bytearray(contents(section)), section.flags & (WRITE | EXECUTE), max(section.alignment, 1))
        for k, section in enumerate(sections)
        if section.flags & ALLOCATE and text(names_index, section.name) != ".eh_frame"
    }
    symbols = [
        Symbol(text(table.link, name), info >> 4, pieces.get(home), offset, size)
        for table in sections
        if table.kind == SYMTAB
        for name, info, _, home, offset, size in SYMBOL.iter_unpack(contents(table))
    ]
    for table in sections:
        if table.kind == RELA and table.info in pieces:
            pieces[table.info].relocations += [
                Relocation(offset, kind, symbols[number], addend)
                for offset, kind, number, addend in RELOCATION.iter_unpack(contents(table))
            ]
    return list(pieces.values()), [each for each in symbols if each.binding != LOCAL and each.piece]
