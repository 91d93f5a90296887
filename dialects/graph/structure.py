"""The graph ops that hold a program together: tuples, shapes, calls, control flow, data types and memory.

An op that takes any number of values takes them as one tuple, since an IRDL variadic has a single type.

A symbol gets its size where a value arrives with it as a plain dimension: as an argument, as the result of
a call, a branch, a loop or `fields`, or through `match_shape`. The value's other dimensions are checked.
"""

from collections.abc import Sequence
from typing import Any

from mlir import ir

from tilewright import symbolic as sym
from tilewright.dialects.attributes import ARRAY, DIMS, INT, STRING, STRINGS, SYMBOL
from tilewright.dialects.declare import OpSignature
from tilewright.dialects.value_types import to_mlir, value_type
from tilewright.dialects.walk import ancestors, body, create, producer, terminator
from tilewright.errors import Error
from tilewright.value_types import ShapeType, TupleType, ValueType

# IRDL can't declare an op that packs values of different types. This one takes any.
TUPLE = "builtin.unrealized_conversion_cast"
_FRESH_SIZES = "graph.fresh_sizes"

SIGNATURES = (
    OpSignature("get", values=("tuple",), attributes={"index": INT}),
    OpSignature("shape"),
    OpSignature("match_shape", values=("value",)),
    OpSignature("tensor_to_shape", ("sizes",)),
    # A region of pure ops. Only what it yields can be used after it.
    OpSignature("dataflow", regions=("body",)),
    # These three become the next four in `lambda-lift`. A lambda's first argument is itself.
    OpSignature("if", ("condition",), regions=("then", "otherwise")),
    OpSignature("while", values=("state",), regions=("condition", "body")),
    OpSignature("lambda", regions=("body",)),
    OpSignature("branch", ("condition",), ("arguments",), attributes={"then": SYMBOL, "otherwise": SYMBOL}),
    OpSignature("call", values=("arguments",), attributes={"callee": SYMBOL}),
    # The callee takes the closure, the tuple of captures, and then the arguments.
    OpSignature("closure", values=("captures",), attributes={"callee": SYMBOL}),
    OpSignature("invoke", values=("closure", "arguments")),
    OpSignature(
        "type", attributes={"name": STRING, "constructors": STRINGS, "fields": ARRAY}, has_result=False
    ),
    OpSignature("construct", values=("fields",), attributes={"constructor": STRING}),
    OpSignature("is", values=("value",), attributes={"constructor": STRING}),
    OpSignature("fields", values=("value",), attributes={"constructor": STRING}),
    # Of a loop function, and of a registered one. The caller provides the memory of the results.
    OpSignature("call_dps", values=("arguments",), attributes={"callee": SYMBOL}),
    OpSignature("call_extern", values=("arguments",), attributes={"name": STRING}),
    # See `in_place.py`.
    OpSignature("write", ("buffer", "values"), ("starts",)),
    # What `explicit-memory` makes of the calls. The buffers are the inputs and then the results.
    OpSignature("alloc"),
    OpSignature(
        "launch", values=("buffers",), attributes={"callee": SYMBOL, "sizes": DIMS}, has_result=False
    ),
    OpSignature(
        "launch_extern", values=("buffers",), attributes={"name": STRING, "inputs": INT}, has_result=False
    ),
)
NAMES = tuple(f"graph.{signature.name}" for signature in SIGNATURES)
CALLS = ("graph.call", "graph.invoke", "graph.branch")
# The sizes of these ops' results arrive at run time.
ARRIVALS = (*CALLS, "graph.if", "graph.while", "graph.fields", "graph.match_shape", "graph.tensor_to_shape")
# These have no effect, check nothing and bind no symbol.
PURE = (TUPLE, "graph.get", "graph.shape", "graph.lambda", "graph.closure", "graph.construct", "graph.is")
IMPURE = "impure"
# What the limit on nesting calls the ops with regions.
NESTED = "branches, loops and closures"


def build(kind: str, result: ValueType | None, /, *operands: ir.Value, **attributes: Any) -> Any:
    """An op of this file, from Python values of its attributes."""
    signature = SIGNATURES[NAMES.index(f"graph.{kind}")]
    encoded = {key: signature.attributes[key].encode(value) for key, value in attributes.items()}
    results = [] if result is None else [to_mlir(result)]
    op = ir.Operation.create(
        f"graph.{kind}", results, list(operands), encoded, regions=len(signature.regions)
    )
    return op.operation if result is None else op.result


def make_tuple(values: Sequence[ir.Value]) -> ir.Value:
    return create(TUPLE, ir.TupleType.get_tuple([value.type for value in values]), values)


def is_tuple(op: ir.Operation | None) -> bool:
    return (
        op is not None
        and op.name == TUPLE
        and len(op.results) == 1
        and isinstance(op.result.type, ir.TupleType)
    )


def get(value: ir.Value, index: int) -> ir.Value:
    whole = value_type(value)
    if not isinstance(whole, TupleType) or not -len(whole.fields) <= index < len(whole.fields):
        raise Error(f"a {whole} has no element {index}")
    if (op := producer(value)) is not None and is_tuple(op):
        return op.operands[index]
    return build("get", whole.fields[index], value, index=index % len(whole.fields))


def elements(value: ir.Value) -> list[ir.Value]:
    return [get(value, index) for index in range(value.type.num_types)]


def match_shape(value: ir.Value, wanted: ValueType) -> ir.Value:
    return value if value.type == to_mlir(wanted) else build("match_shape", wanted, value)


def add_region_block(op: ir.Operation, region: int, arguments: Sequence[ValueType] = ()) -> ir.Block:
    return ir.Block.create_at_start(op.regions[region], [to_mlir(each) for each in arguments])


def end_region(value: ir.Value) -> None:
    # An IRDL op can't be a terminator. This one takes any parent and any type.
    create("vector.yield", None, [value])


def yielded(op: ir.Operation, region: int = 0) -> ir.Value:
    return terminator(body(op, region)).operands[0]


def enclosing_module(op: ir.Operation) -> ir.Operation:
    return [op, *ancestors(op)][-1]


def fresh_symbol() -> sym.Expr:
    """A size that nothing in the module at the insertion point has named. The module keeps the count."""
    attributes = enclosing_module(ir.InsertionPoint.current.block.owner.operation).attributes
    count = INT.decode(attributes[_FRESH_SIZES]) if _FRESH_SIZES in attributes else 0
    attributes[_FRESH_SIZES] = INT.encode(count + 1)
    return sym.symbol(f"_s{count}")


def read_size(count: ir.Value) -> sym.Expr:
    """An int64 scalar as a symbolic size."""
    build("tensor_to_shape", ShapeType((size := fresh_symbol(),)), count)
    return size


def call_extern(name: str, values: Sequence[ir.Value], result: ValueType, pure: bool = True) -> ir.Value:
    """`result` is a tensor type or a tuple of them."""
    call = build("call_extern", result, make_tuple(values), name=name)
    if not pure:
        call.owner.attributes[IMPURE] = ir.UnitAttr.get()
    return call


def referenced_functions(op: ir.Operation) -> list[str]:
    return [value.value for _, value in op.attributes.items() if isinstance(value, ir.FlatSymbolRefAttr)]
