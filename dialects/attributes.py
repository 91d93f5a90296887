"""The kinds of attribute that ops carry, between Python values and MLIR.

An op's definition names a kind by annotating a keyword parameter with one of the aliases below.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, TypeAlias

from mlir import ir

from tilewright.errors import Error
from tilewright.symbolic import Dim, Shape, parse_dim


@dataclass(frozen=True)
class AttributeKind:
    description: str
    irdl_base: str
    encode: Callable[[Any], ir.Attribute]
    _decode: Callable[[Any], Any]

    def decode(self, attribute: ir.Attribute) -> Any:
        try:
            return self._decode(attribute)
        except (ValueError, TypeError):
            raise Error(f"expected {self.description}, not {attribute}") from None


def integer_attribute(value: int) -> ir.Attribute:
    return ir.IntegerAttr.get(ir.IntegerType.get_signless(64), value)


def _encode_dim(size: Dim) -> ir.Attribute:
    return integer_attribute(size) if isinstance(size, int) else ir.StringAttr.get(str(size))


def _decode_dim(attribute: ir.Attribute) -> Dim:
    return parse_dim(attribute.value) if isinstance(attribute, ir.StringAttr) else _decode_int(attribute)


def _decode_int(attribute: ir.Attribute) -> int:
    integer = ir.IntegerAttr(attribute)
    if integer.type != ir.IntegerType.get_signless(64):
        raise ValueError
    return int(integer.value)


def _array(description: str, item: AttributeKind) -> AttributeKind:
    return AttributeKind(
        description,
        "#builtin.array",
        lambda values: ir.ArrayAttr.get([item.encode(value) for value in values]),
        lambda attribute: tuple(item._decode(element) for element in ir.ArrayAttr(attribute)),
    )


INT = AttributeKind("an integer", "#builtin.integer", integer_attribute, _decode_int)
FLOAT = AttributeKind(
    "a float",
    "#builtin.float",
    lambda value: ir.FloatAttr.get(ir.F64Type.get(), value),
    lambda attribute: ir.FloatAttr(attribute).value,
)
STRING = AttributeKind("a string", "#builtin.string", ir.StringAttr.get, lambda a: ir.StringAttr(a).value)
DIM = AttributeKind(
    "a dimension as a string", "#builtin.string", lambda size: ir.StringAttr.get(str(size)), _decode_dim
)
STRINGS = _array("a list of strings", STRING)
INTS = _array("a list of integers", INT)
DIMS = _array("a list of dimensions", AttributeKind("a dimension", "", _encode_dim, _decode_dim))
ARRAY = AttributeKind("a list", "#builtin.array", lambda a: a, lambda a: a)
SYMBOL = AttributeKind(
    "a function's name",
    "#builtin.symbol_ref",
    ir.FlatSymbolRefAttr.get,
    lambda a: ir.FlatSymbolRefAttr(a).value,
)
ELEMENTS = AttributeKind("dense elements", "#builtin.dense_int_or_fp_elements", lambda a: a, lambda a: a)

Int: TypeAlias = Annotated[int, INT]
Float: TypeAlias = Annotated[float, FLOAT]
String: TypeAlias = Annotated[str, STRING]
Size: TypeAlias = Annotated[Dim, DIM]
Ints: TypeAlias = Annotated[tuple[int, ...], INTS]
Sizes: TypeAlias = Annotated[Shape, DIMS]
