"""Resolves the references among object files."""

from collections.abc import Sequence

from tilewright.errors import Error
from tilewright.runtime.linking import elf
from tilewright.runtime.linking.elf import Piece, Relocation, Symbol
from tilewright.runtime.linking.machines import Machine, Use


class Linker:
    """After it is made, each relocation is either a pointer that the loader fills in, or refers to a piece.

    `defined` are symbols beside those of the objects. The rest come from the system's libraries.
    """

    def __init__(self, objects: Sequence[bytes], machine: Machine, defined: Sequence[Symbol] = ()):
        self.machine = machine
        self.pieces: list[Piece] = []
        self.symbols = {symbol.name: symbol for symbol in defined}
        self.imports: dict[str, Symbol] = {}
        self._slots: dict[Symbol, Symbol] = {}
        self._stubs: dict[Symbol, Symbol] = {}
        for code in objects:
            pieces, symbols = elf.read_object(code)
            self.pieces += pieces
            self.symbols |= {symbol.name: symbol for symbol in symbols}
        for piece in list(self.pieces):
            piece.relocations = list(map(self._resolve, piece.relocations))

    def pointers(self) -> list[tuple[Piece, Relocation]]:
        return [
            (piece, relocation)
            for piece in self.pieces
            for relocation in piece.relocations
            if relocation.kind == self.machine.absolute
        ]

    def patch(self) -> None:
        """Every piece has its address by now."""
        for piece in self.pieces:
            for offset, kind, symbol, addend in piece.relocations:
                if kind != self.machine.absolute:
                    _, patch = self.machine.patches[kind]
                    word = int.from_bytes(piece.data[offset : offset + 4], "little")
                    word = patch(word, symbol.address + addend, piece.address + offset)
                    piece.data[offset : offset + 4] = word.to_bytes(4, "little")

    def _resolve(self, relocation: Relocation) -> Relocation:
        symbol = relocation.symbol
        if symbol.piece is None:
            symbol = self.symbols.get(symbol.name) or self.imports.setdefault(symbol.name, symbol)
        if relocation.kind == self.machine.absolute:
            return relocation._replace(symbol=symbol)
        use, _ = self.machine.patches.get(relocation.kind, (None, None))
        if use is Use.SLOT:
            symbol = self._slot(symbol)
        elif use is Use.CODE and symbol.piece is None:
            symbol = self._stub(symbol)
        if use is None or symbol.piece is None:
            raise Error(
                f'the linker can\'t make a reference of kind {relocation.kind} to "{symbol.name}", '
                "which is a bug in it"
            )
        return relocation._replace(symbol=symbol)

    def _slot(self, symbol: Symbol) -> Symbol:
        if symbol not in self._slots:
            pointer = Relocation(0, self.machine.absolute, symbol, 0)
            self._slots[symbol] = self._add(Piece(bytearray(8), elf.WRITE, 8, [pointer]))
        return self._slots[symbol]

    def _stub(self, symbol: Symbol) -> Symbol:
        if symbol not in self._stubs:
            slot = self._slot(symbol)
            fixes = [
                Relocation(offset, kind, slot, addend) for offset, kind, addend in self.machine.stub_fixes
            ]
            self._stubs[symbol] = self._add(Piece(bytearray(self.machine.stub), elf.EXECUTE, 16, fixes))
        return self._stubs[symbol]

    def _add(self, piece: Piece) -> Symbol:
        self.pieces.append(piece)
        return Symbol("", elf.LOCAL, piece)
