"""Lays out linked code as an ELF shared library, in which every address equals its offset in the file.

There are four segments: the loader's tables with the constants, the code, the writable data, and the weights.
The weights are last, so that however large they are, all code stays within reach of its data.
"""

import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import BinaryIO

from tilewright.errors import Error
from tilewright.runtime import abi
from tilewright.runtime.container import padded
from tilewright.runtime.files import write_in_huge_pages
from tilewright.runtime.linking import elf
from tilewright.runtime.linking.elf import Piece, Symbol
from tilewright.runtime.linking.linker import Linker
from tilewright.runtime.linking.machines import MACHINES
from tilewright.runtime.memory import Array

WEIGHTS = "tw_weights"
_LIBRARIES = ("libc.so.6", "libm.so.6", "libpthread.so.0")

_IDENTITY, _SHARED_OBJECT = b"\x7fELF\x02\x01\x01", 3
_LOAD, _DYNAMIC_SEGMENT, _STACK = 1, 2, 0x6474E551
_PERMISSIONS = {0: 4, elf.EXECUTE: 5, elf.WRITE: 6}
_SEGMENT_COUNT = 6
_NEEDED, _HASH, _STRTAB, _SYMTAB, _RELA, _RELASZ, _RELAENT, _STRSZ, _SYMENT = 1, 4, 5, 6, 7, 8, 9, 10, 11
_FLAGS = 0x6FFFFFFB
# The pool's threads outlive a dlclose, so their code must too.
_NEVER_UNLOAD = 8
_DYNAMIC_ENTRY = struct.Struct("<QQ")


@dataclass
class _Section:
    name: str
    kind: int
    flags: int
    pieces: list[Piece]
    link: str = ""
    entry_size: int = 0
    start: int = 0
    end: int = 0


def weight_offsets(weights: Sequence[Array]) -> list[int]:
    """Where each is, counted from the symbol WEIGHTS, and last where they end."""
    offsets = [0]
    for weight in weights:
        offsets.append(_round_up(offsets[-1] + len(weight), abi.ALIGNMENT))
    return offsets


def write_library(
    file: BinaryIO,
    architecture: str,
    objects: Sequence[bytes],
    exports: Sequence[str],
    weights: Sequence[Array],
) -> None:
    # It stands for the start of the weights, which are written straight from their arrays.
    anchor = Piece(bytearray(), 0, abi.ALIGNMENT)
    linker = Linker(objects, MACHINES[architecture], [Symbol(WEIGHTS, elf.GLOBAL, anchor)])
    for name, symbol in linker.imports.items():
        # So LLVM names the routines that it expects of a compiler's own library.
        if name.startswith("__") and symbol.binding != elf.WEAK:
            raise Error(f'its code calls "{name}", which libc and libm lack; save it as a .tw file')
    symbols = [*linker.imports.values(), *(linker.symbols[name] for name in exports)]
    strings, names = _string_table([*_LIBRARIES, *(symbol.name for symbol in symbols)])
    sections = _sections(linker, symbols, strings, anchor)
    _place(sections, linker.machine.page_bytes)
    last = sections[".weights"]
    last.end += max(weight_offsets(weights)[-1], abi.ALIGNMENT)
    linker.patch()
    _fill_tables(sections, linker, symbols, names)
    trailer, table_offset = _section_table(sections, last.end)
    front = bytearray(last.start)
    headers = _headers(sections, linker, table_offset)
    front[: len(headers)] = headers
    for piece in (piece for section in sections.values() for piece in section.pieces):
        front[piece.address : piece.address + len(piece.data)] = piece.data
    filler = bytes(last.end - last.start - weight_offsets(weights)[-1])
    write_in_huge_pages(file, [front, *padded(weights), filler, trailer])


def _sections(linker: Linker, symbols: list[Symbol], strings: bytes, anchor: Piece) -> dict[str, _Section]:
    def table(name: str, kind: int, count: int, entry_size: int, link: str, flags: int = 0) -> _Section:
        return _Section(name, kind, flags, [Piece(bytearray(count * entry_size), flags, 8)], link, entry_size)

    def gathered(name: str, flags: int) -> _Section:
        return _Section(name, elf.PROGBITS, flags, [each for each in linker.pieces if each.flags == flags])

    sections = [
        table(".hash", elf.HASH, len(symbols) + 4, 4, ".dynsym"),
        table(".dynsym", elf.DYNSYM, len(symbols) + 1, elf.SYMBOL.size, ".dynstr"),
        _Section(".dynstr", elf.STRTAB, 0, [Piece(bytearray(strings), 0, 1)]),
        table(".rela.dyn", elf.RELA, len(linker.pointers()), elf.RELOCATION.size, ".dynsym"),
        gathered(".rodata", 0),
        gathered(".text", elf.EXECUTE),
        table(".dynamic", elf.DYNAMIC, len(_LIBRARIES) + 10, _DYNAMIC_ENTRY.size, ".dynstr", elf.WRITE),
        gathered(".data", elf.WRITE),
        _Section(".weights", elf.PROGBITS, 0, [anchor]),
    ]
    return {section.name: section for section in sections}


def _place(sections: dict[str, _Section], page_bytes: int) -> None:
    address, flags = elf.HEADER.size + _SEGMENT_COUNT * elf.SEGMENT.size, 0
    for section in sections.values():
        section.start = address = _round_up(address, 8 if section.flags == flags else page_bytes)
        address = elf.place(section.pieces, address)
        section.end, flags = address, section.flags


def _fill_tables(
    sections: dict[str, _Section], linker: Linker, symbols: list[Symbol], names: list[int]
) -> None:
    def fill(name: str, records: list[bytes]) -> None:
        sections[name].pieces[0].data[:] = b"".join(records)

    # One bucket, whose chain runs from the last symbol down to the first.
    words = [1, len(symbols) + 1, len(symbols), 0, *range(len(symbols))]
    fill(".hash", [word.to_bytes(4, "little") for word in words])
    code, records = _number(sections, ".text"), [bytes(elf.SYMBOL.size)]
    for symbol, name in zip(symbols, names[len(_LIBRARIES) :], strict=True):
        place = (code, symbol.address, symbol.size) if symbol.piece else (0, 0, 0)
        records.append(elf.SYMBOL.pack(name, symbol.binding << 4 | elf.FUNCTION, 0, *place))
    fill(".dynsym", records)
    records = []
    for piece, (offset, kind, symbol, addend) in linker.pointers():
        own = (linker.machine.relative, 0, symbol.address + addend) if symbol.piece else None
        records.append(
            elf.RELOCATION.pack(piece.address + offset, *(own or (kind, 1 + symbols.index(symbol), addend)))
        )
    fill(".rela.dyn", records)
    strings, relocations = sections[".dynstr"], sections[".rela.dyn"]
    entries = [
        *((_NEEDED, name) for name in names[: len(_LIBRARIES)]),
        (_HASH, sections[".hash"].start),
        (_STRTAB, strings.start),
        (_STRSZ, strings.end - strings.start),
        (_SYMTAB, sections[".dynsym"].start),
        (_SYMENT, elf.SYMBOL.size),
        (_RELA, relocations.start),
        (_RELASZ, relocations.end - relocations.start),
        (_RELAENT, elf.RELOCATION.size),
        (_FLAGS, _NEVER_UNLOAD),
        (0, 0),
    ]
    fill(".dynamic", [_DYNAMIC_ENTRY.pack(*entry) for entry in entries])


def _headers(sections: dict[str, _Section], linker: Linker, section_table: int) -> bytes:
    def segment(kind: int, flags: int, start: int, end: int, alignment: int) -> bytes:
        size = end - start
        return elf.SEGMENT.pack(kind, _PERMISSIONS[flags], start, start, start, size, size, alignment)

    code, dynamic, weights = sections[".text"], sections[".dynamic"], sections[".weights"]
    page = linker.machine.page_bytes
    identity = (_IDENTITY, _SHARED_OBJECT, linker.machine.number, 1, 0, elf.HEADER.size, section_table, 0)
    sizes = (elf.HEADER.size, elf.SEGMENT.size, _SEGMENT_COUNT, elf.SECTION.size, len(sections) + 2)
    return (
        elf.HEADER.pack(*identity, *sizes, len(sections) + 1)
        + segment(_LOAD, 0, 0, sections[".rodata"].end, page)
        + segment(_LOAD, elf.EXECUTE, code.start, code.end, page)
        + segment(_LOAD, elf.WRITE, dynamic.start, sections[".data"].end, page)
        + segment(_LOAD, 0, weights.start, weights.end, page)
        + segment(_DYNAMIC_SEGMENT, elf.WRITE, dynamic.start, dynamic.end, 8)
        + segment(_STACK, elf.WRITE, 0, 0, 16)  # Without it the stack would be made executable.
    )


def _section_table(sections: dict[str, _Section], start: int) -> tuple[bytes, int]:
    """The end of the file, which only linkers and other tools read, and where in the file its table is."""
    strings, (*names, own_name) = _string_table([*sections, ".shstrtab"])
    strings += bytes(-len(strings) % 8)
    records = [bytes(elf.SECTION.size)]
    for name, each in zip(names, sections.values(), strict=True):
        place = (each.start, each.start, each.end - each.start)
        links = (_number(sections, each.link) if each.link else 0, each.kind == elf.DYNSYM)
        records.append(
            elf.SECTION.pack(name, each.kind, each.flags | elf.ALLOCATE, *place, *links, 8, each.entry_size)
        )
    records.append(elf.SECTION.pack(own_name, elf.STRTAB, 0, 0, start, len(strings), 0, 0, 1, 0))
    return strings + b"".join(records), start + len(strings)


def _number(sections: dict[str, _Section], name: str) -> int:
    return 1 + list(sections).index(name)


def _string_table(texts: Sequence[str]) -> tuple[bytes, list[int]]:
    table, offsets = b"\0", []
    for text in texts:
        offsets.append(len(table))
        table += text.encode() + b"\0"
    return table, offsets


def _round_up(size: int, multiple: int) -> int:
    return size + -size % multiple
