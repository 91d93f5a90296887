"""Builds LLVM IR in which every value, an address too, is a 64-bit word."""

import functools
from collections.abc import Mapping
from typing import Any, TypeAlias

from llvmlite import ir

from tilewright import symbolic as sym
from tilewright.symbolic import Atom, Dim

WORD, INT, VOID = ir.IntType(64), ir.IntType(32), ir.VoidType()
_BYTE = ir.IntType(8)
Word: TypeAlias = Any  # An llvmlite value, or an int.


class Emitter:
    """Writes one function. C passes an address just as it passes a word, on both architectures."""

    def __init__(self, module: Any, name: str, result: Any, *parameters: Any):
        self.module = module
        self.function = ir.Function(module, ir.FunctionType(result, parameters), name)
        self.builder = ir.IRBuilder(self.function.append_basic_block())
        self.arguments = self.function.args

    def word(self, value: Word) -> Any:
        return WORD(value) if isinstance(value, int) else value

    def offset(self, base: Word, words: int) -> Word:
        return self.builder.add(base, WORD(8 * words))

    def pointer(self, base: Word, position: int = 0) -> Any:
        return self.builder.inttoptr(self.offset(base, position), WORD.as_pointer())

    def load(self, base: Word, position: int = 0) -> Word:
        return self.builder.load(self.pointer(base, position))

    def store(self, value: Word, base: Word, position: int = 0) -> None:
        self.builder.store(self.word(value), self.pointer(base, position))

    def words(self, count: int) -> Word:
        """Zeros on the stack."""
        with self.builder.goto_block(self.function.entry_basic_block):
            self.builder.position_at_start(self.function.entry_basic_block)
            address = self.builder.ptrtoint(self.builder.alloca(WORD, max(count, 1)), WORD)
        self.call("memset", WORD, address, INT(0), 8 * count)
        return address

    def compare(self, left: Word, relation: str, right: Word, signed: bool = True) -> Any:
        compare = self.builder.icmp_signed if signed else self.builder.icmp_unsigned
        return compare(relation, self.word(left), self.word(right))

    def select(self, condition: Any, then: Word, otherwise: Word) -> Word:
        return self.builder.select(condition, self.word(then), self.word(otherwise))

    def call(self, name: str, result: Any, *arguments: Word, fixed: int | None = None) -> Word:
        """With `fixed`, the function takes any arguments after that many."""
        values = list(map(self.word, arguments))
        if name not in self.module.globals:
            types = [value.type for value in values[:fixed]]
            ir.Function(self.module, ir.FunctionType(result, types, var_arg=fixed is not None), name)
        return self.builder.call(self.module.globals[name], values)

    def address(self, name: str) -> Word:
        """Of data that another file defines."""
        variable = self.module.globals.get(name) or ir.GlobalVariable(self.module, WORD, name)
        return self.builder.ptrtoint(variable, WORD)

    def text(self, text: str) -> Word:
        data = bytearray(text.encode() + b"\0")
        kind = ir.ArrayType(_BYTE, len(data))
        variable = ir.GlobalVariable(self.module, kind, self.module.get_unique_name("text"))
        variable.initializer, variable.global_constant, variable.linkage = kind(data), True, "private"
        return self.builder.ptrtoint(variable, WORD)


class Sizes:
    """Evaluates dimensions, in code that runs from top to bottom. `overflowed` says if any so far has."""

    def __init__(self, emitter: Emitter, symbols: Mapping[str, Word]):
        self._emit, self._symbols = emitter, symbols
        self._known: dict[Atom, Word] = {}
        self.overflowed = ir.IntType(1)(0)

    def __call__(self, size: Dim) -> Word:
        terms = [
            functools.reduce(self.multiply, map(self._atom, monomial), self._number(coefficient))
            for monomial, coefficient in sym.terms(size)
        ]
        return functools.reduce(self._add, terms) if terms else WORD(0)

    def multiply(self, a: Word, b: Word) -> Word:
        return self._checked(self._emit.builder.smul_with_overflow(a, b))

    def _add(self, a: Word, b: Word) -> Word:
        return self._checked(self._emit.builder.sadd_with_overflow(a, b))

    def _number(self, value: int) -> Word:
        if -(2**63) <= value < 2**63:
            return WORD(value)
        self.overflowed = ir.IntType(1)(1)
        return WORD(0)

    def _checked(self, pair: Any) -> Word:
        builder = self._emit.builder
        self.overflowed = builder.or_(self.overflowed, builder.extract_value(pair, 1))
        return builder.extract_value(pair, 0)

    def _atom(self, atom: Atom) -> Word:
        if atom not in self._known:
            self._known[atom] = self._symbols[atom.name] if atom.is_leaf else self._operator(atom)
        return self._known[atom]

    def _operator(self, atom: Atom) -> Word:
        emit, builder, operands = self._emit, self._emit.builder, list(map(self, atom.args))
        if atom.kind in ("min", "max"):
            relation = "<" if atom.kind == "min" else ">"
            return functools.reduce(lambda a, b: emit.select(emit.compare(a, relation, b), a, b), operands)
        a, b = operands
        # A divisor of 0 counts as 1. So does any after an overflow, when the division itself could trap.
        b = emit.select(builder.or_(emit.compare(b, "==", 0), self.overflowed), 1, b)
        rest = builder.srem(a, b)
        rounded_up = builder.and_(emit.compare(rest, "!=", 0), emit.compare(builder.xor(rest, b), "<", 0))
        if atom.kind == "%":
            return builder.add(rest, emit.select(rounded_up, b, 0))
        return builder.sub(builder.sdiv(a, b), builder.zext(rounded_up, WORD))
