"""The verifier of the ops in `structure.py`. It checks all but sizes, which are checked at run time."""

from collections.abc import Callable, Sequence
from functools import cached_property

from mlir import ir

from tilewright.dialects.attributes import DIMS, INT
from tilewright.dialects.diagnostics import errors_at
from tilewright.dialects.functions import defined_functions, function_name, is_graph_function
from tilewright.dialects.graph import in_place, structure
from tilewright.dialects.graph.declare import expect
from tilewright.dialects.loop.analysis import kernel_symbols
from tilewright.dialects.loop.ops import has_blocks, is_lowered
from tilewright.dialects.value_types import (
    data_types,
    read_data_type,
    returned_types,
    signature_of,
    value_type,
)
from tilewright.dialects.walk import body, nested, operations, terminator
from tilewright.errors import Error
from tilewright.tensor_type import TensorType
from tilewright.value_types import DataType, FunctionType, ShapeType, TupleType, ValueType, may_be

CONDITION = TensorType((), "bool")


def expect_type(what: str, found: ValueType, wanted: ValueType) -> None:
    expect(may_be(found, wanted), f"{what} must be {wanted}, not {found}")


def expect_arguments(callee: str, found: Sequence[ValueType], wanted: Sequence[ValueType]) -> None:
    expect(len(found) == len(wanted), f"{callee} takes {len(wanted)} arguments, not {len(found)}")
    for number, (given, param) in enumerate(zip(found, wanted, strict=True)):
        expect_type(f"argument {number} of {callee}", given, param)


def _fields(value: ir.Value) -> tuple[ValueType, ...]:
    found = value_type(value)
    if not isinstance(found, TupleType):
        raise Error(f"expected a tuple of values, not {found}")
    return found.fields


def _expect_tensors(what: str, values: Sequence[ValueType]) -> None:
    for each in values:
        expect(isinstance(each, TensorType), f"{what} only takes and gives tensors, not {each}")


def _region(op: ir.Operation, number: int) -> FunctionType:
    block = body(op, number)
    end = terminator(block)
    expect(
        end.name == "vector.yield" and len(end.operands) == 1,
        f"each region of {op.name} must yield one value",
    )
    return FunctionType(tuple(map(value_type, block.arguments)), value_type(end.operands[0]))


class StructureVerifier:
    """Call it with each op. A method is named after the op that it checks."""

    def __init__(self, module: ir.Operation):
        self._module = module

    def __call__(self, op: ir.Operation) -> None:
        check: Callable[[ir.Operation], None] = getattr(self, "_" + op.name.removeprefix("graph."))
        check(op)

    @cached_property
    def _functions(self) -> dict[str, ir.Operation]:
        return defined_functions(self._module)

    @cached_property
    def _data_types(self) -> dict[str, DataType]:
        return data_types(self._module)

    def expect_defined(self, value: ValueType) -> None:
        if isinstance(value, DataType):
            expect(value.name in self._data_types, f"no graph.type in the module defines {value}")
        elif isinstance(value, TupleType | FunctionType):
            for part in value.fields if isinstance(value, TupleType) else (*value.params, value.result):
                self.expect_defined(part)

    def _callee(self, op: ir.Operation, key: str = "callee", kernel: bool = False) -> ir.Operation:
        name = op.attributes[key].value if isinstance(op.attributes[key], ir.FlatSymbolRefAttr) else "?"
        function = self._functions.get(name)
        if function is None:
            raise Error(f"there is no function @{name}")
        fits = has_blocks(function) or is_lowered(function) if kernel else is_graph_function(function)
        expect(fits, f"{op.name} needs a {'loop' if kernel else 'graph'} function, and @{name} is not one")
        return function

    def _apply(self, op: ir.Operation, name: str, signature: FunctionType) -> None:
        expect_arguments(name, _fields(list(op.operands)[-1]), signature.params)
        expect_type(f"the result of {name}", value_type(op.result), signature.result)

    def _get(self, op: ir.Operation) -> None:
        fields, index = _fields(op.operands[0]), INT.decode(op.attributes["index"])
        expect(0 <= index < len(fields), f"a tuple of {len(fields)} has no element {index}")
        expect(value_type(op.result) == fields[index], f"element {index} is a {fields[index]}")

    def _shape(self, op: ir.Operation) -> None:
        expect(isinstance(value_type(op.result), ShapeType), "graph.shape gives a !graph.shape")

    def _match_shape(self, op: ir.Operation) -> None:
        found, wanted = value_type(op.operands[0]), value_type(op.result)
        expect(may_be(found, wanted), f"a {found} can never match {wanted}")

    def _tensor_to_shape(self, op: ir.Operation) -> None:
        sizes, result = value_type(op.operands[0]), value_type(op.result)
        count = sizes.size if isinstance(sizes, TensorType) and sizes.dtype == "int64" else None
        fits = isinstance(result, ShapeType) and count == len(result.shape)
        expect(fits, f"{sizes} is not one int64 for each size of {result}")

    def _dataflow(self, op: ir.Operation) -> None:
        region = _region(op, 0)
        expect(region == FunctionType((), value_type(op.result)), "graph.dataflow gives just what it yields")
        for inner in operations(body(op)):
            with errors_at(inner.location):
                expect(
                    inner.name not in ("graph.if", "graph.while", "graph.branch", "graph.dataflow"),
                    f"{inner.name} can't stand in a dataflow block, which has no control flow",
                )
                if (effect := self._effect(inner)) is not None:
                    raise Error(f'a dataflow block must be pure, but this may call the impure "{effect}"')

    def _effect(self, first: ir.Operation) -> str | None:
        """Which closure is invoked is not known, so it may be any."""
        pending, seen = [] if first.name in structure.PURE else [first], set()
        while pending:
            for op in nested(pending.pop()):
                if structure.IMPURE in op.attributes:
                    return str(op.attributes["name"].value)
                reached = [self._functions.get(name) for name in structure.referenced_functions(op)]
                if op.name == "graph.invoke":
                    reached += nested(self._module, "graph.lambda", "graph.closure")
                pending += [each for each in reached if each is not None and each not in seen]
                seen.update(reached)
        return None

    def _if(self, op: ir.Operation) -> None:
        expect_type("a condition", value_type(op.operands[0]), CONDITION)
        for number in 0, 1:
            expect_type("each branch", _region(op, number), FunctionType((), value_type(op.result)))

    def _while(self, op: ir.Operation) -> None:
        condition, step = _region(op, 0), _region(op, 1)
        expect(len(step.params) == 1 and condition.params == step.params, "both regions must take the state")
        expect_type("a condition", condition.result, CONDITION)
        for each in value_type(op.operands[0]), step.result, value_type(op.result):
            expect_type("the state of the loop", each, step.params[0])

    def _lambda(self, op: ir.Operation) -> None:
        result, region = value_type(op.result), _region(op, 0)
        expect(region.params[:1] == (result,), "a lambda's first argument must be itself")
        expect_type("a lambda", result, FunctionType(region.params[1:], region.result))

    def _branch(self, op: ir.Operation) -> None:
        expect_type("a condition", value_type(op.operands[0]), CONDITION)
        for key in "then", "otherwise":
            callee = self._callee(op, key)
            self._apply(op, f"@{function_name(callee)}", signature_of(callee))

    def _call(self, op: ir.Operation) -> None:
        callee = self._callee(op)
        self._apply(op, f"@{function_name(callee)}", signature_of(callee))

    def _closure(self, op: ir.Operation) -> None:
        signature, result = signature_of(self._callee(op)), value_type(op.result)
        expect_arguments("the closure's code", [result, value_type(op.operands[0])], signature.params[:2])
        expect_type("the closure", result, FunctionType(signature.params[2:], signature.result))

    def _invoke(self, op: ir.Operation) -> None:
        signature = value_type(op.operands[0])
        if not isinstance(signature, FunctionType):
            raise Error(f"a {signature} can't be called")
        self._apply(op, "the function", signature)

    def _type(self, op: ir.Operation) -> None:
        data = read_data_type(op)
        same = [
            each for each in nested(self._module, "graph.type") if each.attributes["name"].value == data.name
        ]
        expect(len(same) == 1, f"{data} is defined twice")
        self.expect_defined(TupleType(tuple(map(TupleType, data.constructors.values()))))

    def _constructor(self, op: ir.Operation, value: ir.Value) -> tuple[ValueType, ...]:
        data, name = value_type(value), op.attributes["constructor"].value
        if not isinstance(data, DataType):
            raise Error(f"{data} is not a data type")
        self.expect_defined(data)
        constructors = self._data_types[data.name].constructors
        expect(name in constructors, f"{data} has no constructor {name}, only {', '.join(constructors)}")
        return constructors[name]

    def _construct(self, op: ir.Operation) -> None:
        expect_arguments(
            op.attributes["constructor"].value, _fields(op.operands[0]), self._constructor(op, op.result)
        )

    def _is(self, op: ir.Operation) -> None:
        self._constructor(op, op.operands[0])
        expect_type("the result of graph.is", value_type(op.result), CONDITION)

    def _fields(self, op: ir.Operation) -> None:
        expect_type("the fields", value_type(op.result), TupleType(self._constructor(op, op.operands[0])))

    def _call_dps(self, op: ir.Operation) -> None:
        callee = self._callee(op, kernel=True)
        self._apply(op, f"@{function_name(callee)}", signature_of(callee))

    def _call_extern(self, op: ir.Operation) -> None:
        result = value_type(op.result)
        results = result.fields if isinstance(result, TupleType) else (result,)
        _expect_tensors("an external function", [*_fields(op.operands[0]), *results])

    def _write(self, op: ir.Operation) -> None:
        in_place.verify_write(op)

    def _alloc(self, op: ir.Operation) -> None:
        _expect_tensors(op.name, [value_type(op.result)])

    def _launch(self, op: ir.Operation) -> None:
        callee = self._callee(op, kernel=True)
        expect_arguments(
            "the kernel", _fields(op.operands[0]), [*signature_of(callee).params, *returned_types(callee)]
        )
        count = len(kernel_symbols(callee))
        expect(len(DIMS.decode(op.attributes["sizes"])) == count, f"the kernel takes {count} sizes")

    def _launch_extern(self, op: ir.Operation) -> None:
        _expect_tensors("an external function", buffers := _fields(op.operands[0]))
        expect(
            0 <= INT.decode(op.attributes["inputs"]) <= len(buffers), "there are fewer buffers than inputs"
        )
