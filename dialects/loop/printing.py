"""Prints the body of a block as Python-like statements."""

from collections.abc import Iterable, Sequence

from mlir import ir
from mlir.dialects import arith

from tilewright import symbolic as sym
from tilewright.dialects.indices import IndexReader
from tilewright.dialects.loop.analysis import tensor_name
from tilewright.dialects.loop.ops import block_name, is_explicit, reduction_extents
from tilewright.dialects.types import type_of
from tilewright.dialects.walk import body, nested, operations, producer, terminator, users
from tilewright.symbolic import Dim

_ATOM, _CONDITIONAL = 9, 0
# Each operator's spelling, and how tightly it binds.
_INFIX = {
    **dict.fromkeys(["mulf", "muli"], ("*", 7)),
    **dict.fromkeys(["addf", "addi"], ("+", 6)),
    **dict.fromkeys(["subf", "subi"], ("-", 6)),
    "divf": ("/", 7),
    "andi": ("&", 5),
    "xori": ("^", 4),
    "ori": ("|", 3),
}
_RELATIONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_CALLS = {
    "maximumf": "max",
    "minimumf": "min",
    "maxsi": "max",
    "minsi": "min",
    "maxui": "max",
    "minui": "min",
}
_CASTS = ("ext", "trunc", "sitofp", "uitofp", "fptosi", "fptoui")
# A longer expression gets a name of its own.
_MAX_TEXT = 160


def indented(lines: Iterable[str], depth: int = 1) -> list[str]:
    return ["    " * depth + line for line in lines]


def format_init(block: ir.Operation, indices: Sequence[Dim]) -> str:
    place = _element(block_name(block), indices[: type_of(block.result).rank])
    return f"{place} = {_number(block.attributes['init'])}"


def format_statements(block: ir.Operation, indices: Sequence[Dim]) -> list[str]:
    """`indices` are the values of the block's axes."""
    printer = _Printer(block_name(block))
    for argument, index in zip(body(block).arguments, indices, strict=False):
        printer.bind_index(argument, index)
    if is_explicit(block):
        return printer.statements(body(block)) or ["pass"]
    place = _element(block_name(block), indices[: type_of(block.result).rank])
    if reduction_extents(block):
        printer.texts[list(body(block).arguments)[-1]] = place, _ATOM
    lines, value = printer.statements(body(block)), printer.text(terminator(body(block)).operands[0])
    adds = value.startswith(f"{place} + ") and value.count(place) == 1
    return [*lines, f"{place} += {value.removeprefix(f'{place} + ')}" if adds else f"{place} = {value}"]


def _element(tensor: str, indices: Iterable[object]) -> str:
    return f"{tensor}[{', '.join(map(str, indices)) or '()'}]"


def _number(attribute: ir.Attribute) -> str:
    value = attribute.value
    return str(float(f"{value:.7g}")) if isinstance(value, float) else str(value)


class _Printer:
    def __init__(self, name: str):
        self._name, self._reader, self._count = name, IndexReader(), 0
        self.texts: dict[ir.Value, tuple[str, int]] = {}

    def bind_index(self, value: ir.Value, index: Dim) -> None:
        self._reader.bind(value, index)
        self.texts[value] = _index_text(index)

    def text(self, value: ir.Value, binding: int = _CONDITIONAL) -> str:
        """In brackets, if it binds less tightly than that."""
        text, own = self.texts[value] if value in self.texts else self._expression(producer(value))
        return text if own >= binding else f"({text})"

    def statements(self, block: ir.Block) -> list[str]:
        lines: list[str] = []
        for op in operations(block)[:-1]:
            if len(op.results) == 1:
                self._define(op, lines)
            elif op.name == "loop.write":
                value, *indices = map(self.text, op.operands)
                lines.append(f"{_element(self._name, indices)} = {value}")
            elif op.name == "scf.for":
                counter = self._fresh("n")
                self.bind_index(body(op).arguments[0], sym.symbol(counter))
                bounds = ", ".join(map(self.text, list(op.operands)[:2])).removeprefix("0, ")
                lines += [
                    f"for {counter} in range({bounds}):",
                    *indented(self.statements(body(op)) or ["pass"]),
                ]
            elif op.name == "scf.if":
                lines += [
                    f"if {self.text(op.operands[0])}:",
                    *indented(self.statements(body(op)) or ["pass"]),
                ]
                if len(op.regions[1].blocks):
                    lines += ["else:", *indented(self.statements(body(op, 1)) or ["pass"])]
            for position, result in enumerate(op.results if len(op.results) > 1 else ()):
                self.texts[result] = f"{op.name}[{position}]", _ATOM
        return lines

    def _fresh(self, stem: str) -> str:
        self._count += 1
        return f"{stem}{self._count}"

    def _define(self, op: ir.Operation, lines: list[str]) -> None:
        text, binding = self._expression(op)
        # A read of the block's own result has to show where it happens.
        is_shared = (
            len(users(op.result)) > 1 and binding < _ATOM and not isinstance(op.result.type, ir.IndexType)
        )
        if (
            is_shared
            or (len(text) > _MAX_TEXT and users(op.result)[:1] != [terminator(op.block)])
            or any(each.name == "loop.read" for each in nested(op))
        ):
            lines.append(f"{(name := self._fresh('t'))} = {text}")
            text, binding = name, _ATOM
        self.texts[op.result] = text, binding

    def _expression(self, op: ir.Operation) -> tuple[str, int]:
        name, operands = op.name.partition(".")[2], list(op.operands)
        if isinstance(op.result.type, ir.IndexType):
            index = sym.recombine(self._reader(op.result))
            if all(leaf.kind != "unknown" for leaf in sym.leaves(index)):
                return _index_text(index)
        if name == "constant":
            return _number(op.attributes["value"]), _ATOM
        if name in ("index_cast", "term"):
            return self.texts.get(operands[0]) or self._expression(producer(operands[0]))
        if name in ("load", "read"):
            tensor = tensor_name(operands.pop(0)) if name == "load" else self._name
            return _element(tensor, map(self.text, operands)), _ATOM
        if name in _INFIX:
            sign, binding = _INFIX[name]
            return f"{self.text(operands[0], binding)} {sign} {self.text(operands[1], binding + 1)}", binding
        if name in ("cmpi", "cmpf"):
            kinds = arith.CmpIPredicate if name == "cmpi" else arith.CmpFPredicate
            predicate = kinds(op.attributes["predicate"].value).name.lower()
            if predicate == "sge" and (test := self._index_test(*operands)):
                return test, 2
            return f" {_RELATIONS.get(predicate[-2:], predicate)} ".join(
                self.text(each, 3) for each in operands
            ), 2
        if name in ("select", "if"):
            then, otherwise = (
                [self.text(each, 1) for each in operands[1:]]
                if name == "select"
                else [self._side(op, k) for k in (0, 1)]
            )
            return f"{then} if {self.text(operands[0], 1)} else {otherwise}", _CONDITIONAL
        if name == "negf":
            return f"-{self.text(operands[0], 8)}", 8
        function = str(op.result.type) if name.startswith(_CASTS) else _CALLS.get(name, name)
        return f"{function}({', '.join(map(self.text, operands))})", _ATOM

    def _index_test(self, a: ir.Value, b: ir.Value) -> str | None:
        """`a >= b` as it was most likely written: `i < 4`, not `-i + 3 >= 0`."""
        if not isinstance(a.type, ir.IndexType):
            return None
        margin = self._reader(a) - self._reader(b)
        if any(leaf.kind == "unknown" for leaf in sym.leaves(margin)):
            return None
        falling = sum(
            -c * sym.product(atom.expr for atom in monomial)
            for monomial, c in sym.terms(margin)
            if monomial and c < 0
        )
        if falling != 0:
            return f"{falling} < {margin + falling + 1}"
        constant = sum(c for monomial, c in sym.terms(margin) if not monomial)
        return f"{margin - constant} >= {-constant}"

    def _side(self, branch: ir.Operation, region: int) -> str:
        block = body(branch, region)
        if any(op.name == "loop.out_of_range" for op in operations(block)):
            return "out_of_range()"
        for op in operations(block)[:-1]:
            for result in op.results:
                text, binding = self._expression(op) if len(op.results) == 1 else (op.name, _ATOM)
                self.texts[result] = (text, binding) if len(text) <= 4 * _MAX_TEXT else ("...", _ATOM)
        return self.text(terminator(block).operands[0], 1)


def _index_text(index: Dim) -> tuple[str, int]:
    atom = sym.sole_atom(index)
    is_atom = isinstance(index, int) or (atom is not None and atom.kind not in ("//", "%"))
    return str(index), _ATOM if is_atom else 6
