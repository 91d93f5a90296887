"""`Builder`: emits expressions into the functions of a module."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count
from typing import Any

from mlir import ir

from tilewright import symbolic as sym
from tilewright.dialects import value_types
from tilewright.dialects.context import mlir_context
from tilewright.dialects.diagnostics import LocatedError, errors_at
from tilewright.dialects.functions import begin_function, end_function, set_names
from tilewright.dialects.graph import structure
from tilewright.dialects.graph.arrivals import result_of_call, with_open_sizes_named
from tilewright.dialects.graph.scopes import bound_by, used_symbols
from tilewright.dialects.graph.unnamed_sizes import explained
from tilewright.dialects.graph.verify_structure import expect_arguments, expect_type
from tilewright.dialects.module import Module, functions, verify
from tilewright.dialects.value_types import value_type
from tilewright.dialects.walk import body, defining_op, operations
from tilewright.errors import Error
from tilewright.graph.expr import Expr, Var, as_dims, as_expr, user_line
from tilewright.graph.types import Sizes, checked_types, sizes_from
from tilewright.limits import check_nesting
from tilewright.tensor_type import TensorType
from tilewright.value_types import (
    DataType,
    FunctionType,
    ShapeType,
    TupleType,
    ValueType,
    given_symbols,
    sizes_of,
    spelled_sizes,
)


@dataclass
class _Scope:
    place: ir.InsertionPoint
    values: ChainMap[Expr, ir.Value]
    symbols: set[str]
    # A function's results, or a dataflow block's outputs.
    outputs: list[Var] = field(default_factory=list)
    kind: str = "region"
    depth: int = 0


class GlobalFunction:
    """A function of the module. Calling it gives an expression."""

    def __init__(self, name: str, params: tuple[ValueType, ...], result: ValueType | None):
        self.name, self.params, self.result = name, params, result

    def __call__(self, *arguments: Any) -> Expr:
        return Expr("call", (), lambda bb: bb._call(self, arguments), {"callee": self.name})


class Builder:
    """Builds a module of graph functions. Types are inferred, and errors raised, as values are emitted.

    bb = graph.Builder()
    x = graph.Var("x", graph.Tensor(("n", 4), "float32"))
    with bb.function("main", [x]):
        bb.emit_func_output(graph.exp(x) + 1)
    module = bb.get()
    """

    def __init__(self) -> None:
        self._module = Module()
        self._scopes: list[_Scope] = []
        self._data_types: dict[str, DataType] = {}
        self._functions: dict[str, GlobalFunction] = {}
        self._kernels: dict[str, str] = {}
        self._numbers = count()
        self._spellings: dict[str, str] = {}

    def get(self) -> Module:
        """The module so far, verified. The builder can go on."""
        if self._scopes:
            raise Error("get the module after the `with bb.function(...)` block, not inside it")
        module = self._module.copy()
        with mlir_context():
            verify(module)
        return module

    def declare(self, name: str, params: Sequence[ValueType], result: ValueType) -> GlobalFunction:
        """Announce a function, so that it can be called before `function` defines it."""
        if not isinstance(name, str) or not name or name in self._functions or name in self._kernels.values():
            raise Error(f"a function needs a name of its own, not {name!r}")
        self._functions[name] = GlobalFunction(name, checked_types(params), *checked_types([result]))
        return self._functions[name]

    @contextmanager
    def function(
        self, name: str, params: Sequence[Var], result: ValueType | None = None
    ) -> Iterator[GlobalFunction]:
        """Define a function, which ends with `emit_func_output`. To call itself it needs a `result` type."""
        if not isinstance(params, Sequence) or not all(isinstance(param, Var) for param in params):
            raise Error("a function's parameters are a list of graph.Var")
        with mlir_context(), ir.Location.file(*user_line(), 0), ir.InsertionPoint(self._module.mlir.body):
            if name in functions(self._module):
                raise Error(f'there is already a function "{name}"')
            for param in params:
                param.type = with_open_sizes_named(self._define_types(param.type))
                self._spellings.update(spelled_sizes(param.name, param.type))
            types = tuple(param.type for param in params)
            is_new = name not in self._functions
            declared = self.declare(name, types, result or TupleType(())) if is_new else self._functions[name]
            expect_arguments(name, types, declared.params)
            if is_new or (result is not None and declared.params == types):
                declared.result = result
            op = begin_function(name, types, private=False)
            scope = _Scope(ir.InsertionPoint(body(op)), ChainMap(), set(), kind="function")
        outer, self._scopes = self._scopes, [scope]
        try:
            with mlir_context(), self._errors_at(op.location):
                self._arrive(params, list(body(op).arguments))
            yield declared
            with mlir_context(), op.location, self._errors_at(op.location):
                self._end_function(op, declared, params, scope)
        except BaseException:
            op.erase()
            del self._functions[name]
            raise
        finally:
            self._scopes = outer

    def _end_function(
        self, op: ir.Operation, declared: GlobalFunction, params: Sequence[Var], scope: _Scope
    ) -> None:
        if scope.kind != "ended":
            raise Error(f'function "{declared.name}" must end with emit_func_output')
        result = value_types.as_one(tuple(output.type for output in scope.outputs))
        if declared.result is not None:
            expect_type(f"the result of {declared.name}", result, declared.result)
        declared.params, declared.result = tuple(param.type for param in params), result
        end_function(op, [scope.values[output] for output in scope.outputs])
        set_names(op, [param.name for param in params], [])

    def emit_func_output(self, output: Any) -> None:
        """End the function. A Python tuple or list is a tuple."""
        scope = self._scope
        if scope.kind != "function":
            raise Error("emit_func_output must come once, directly in `with bb.function(...)`")
        several = isinstance(output, tuple | list) and len(output) > 1
        scope.outputs, scope.kind = [self.emit(each) for each in (output if several else [output])], "ended"

    @contextmanager
    def dataflow(self) -> Iterator[None]:
        """A block of pure ops. Only the values of `emit_output` can be used after it."""
        with self._emitting(Expr("dataflow", (), lambda _: None)):
            op = defining_op(structure.build("dataflow", TupleType(())))
            block = structure.add_region_block(op, 0)
        outer = self._scope
        place, values = ir.InsertionPoint(block), outer.values.new_child()
        self._scopes.append(scope := _Scope(place, values, outer.symbols, kind="dataflow", depth=outer.depth))
        try:
            yield
        finally:
            self._scopes.pop()
            with mlir_context(), op.location:
                with scope.place:
                    structure.end_region(
                        results := structure.make_tuple([scope.values[var] for var in scope.outputs])
                    )
                op.result.set_type(results.type)
                with outer.place:
                    outer.values.update(zip(scope.outputs, structure.elements(op.result), strict=True))

    def emit(self, expr: Any, name: str | None = None) -> Var:
        """Emit an expression, with all that it needs, and return its value."""
        with mlir_context():
            expr = as_expr(expr)
            value = self._value(expr)
            return expr if isinstance(expr, Var) and name is None else self._var(value, name)

    def emit_output(self, expr: Any, name: str | None = None) -> Var:
        """`emit`, for a value that is used after its dataflow block."""
        if self._scope.kind != "dataflow":
            raise Error("emit_output belongs in `with bb.dataflow()`; elsewhere use emit")
        with mlir_context():
            self._scope.outputs.append(var := self._var(self._value(as_expr(expr)), name))
        return var

    def match_shape(self, expr: Any, shape: Sizes, name: str | None = None) -> Var:
        """Give a tensor or a shape these sizes. A new symbol is bound; the rest are checked at run time."""

        def emit(_: Builder, value: ir.Value) -> ir.Value:
            found, sizes = value_type(value), sizes_from(shape)
            if not isinstance(found, TensorType | ShapeType):
                raise Error(f"match_shape takes a tensor or a shape, not a {found}")
            wanted = TensorType(sizes, found.dtype) if isinstance(found, TensorType) else ShapeType(sizes)
            differences = [a - b for a, b in zip(found.shape, sizes, strict=False)]
            if len(sizes) != len(found.shape) or any(isinstance(each, int) and each for each in differences):
                raise Error(f"a {found} can never match {sym.format_shape(sizes)}")
            return structure.match_shape(value, with_open_sizes_named(wanted))

        return self.emit(Expr("match_shape", [as_expr(expr)], emit), name)

    def normalize(self, expr: Any) -> Expr:
        """Emit what is nested in an expression, and return it in A-normal form: its operands are `Var`s."""
        top = as_expr(expr)
        return top if isinstance(top, Var) else top.with_args(*map(self.emit, top.args))

    def can_prove_shape_equal(self, a: Any, b: Any) -> bool:
        """For shapes, or values that have them. False means that they may differ, not that they do."""
        with mlir_context():
            first, second = (
                self.emit(each).shape if isinstance(each, Expr) else as_dims(each) for each in (a, b)
            )
        return first == second

    # What expressions are built on

    @property
    def _scope(self) -> _Scope:
        if not self._scopes or self._scopes[-1].kind == "ended":
            raise Error("values are emitted inside `with bb.function(...)`, before emit_func_output")
        return self._scopes[-1]

    @contextmanager
    def _emitting(self, expr: Expr) -> Iterator[None]:
        with mlir_context(), (location := expr._location()), self._errors_at(location), self._scope.place:
            yield

    @contextmanager
    def _errors_at(self, location: ir.Location) -> Iterator[None]:
        try:
            with errors_at(location):
                yield
        except LocatedError as error:
            if (
                reason := explained(error.reason, self._module.mlir.operation, self._spellings)
            ) == error.reason:
                raise
            raise LocatedError(error.place, reason, error.line) from None

    def _var(self, value: ir.Value, name: str | None = None) -> Var:
        var = Var(name or f"v{next(self._numbers)}", value_type(value))
        self._scope.values[var] = value
        return var

    def _value(self, root: Expr) -> ir.Value:
        """Operands first, and with no recursion, since a chain of expressions can be very long."""
        values, pending = self._scope.values, [root]
        while pending:
            expr = pending[-1]
            missing = [arg for arg in expr.args if arg not in values and not isinstance(arg, Var)]
            if expr not in values and missing:
                pending += reversed(missing)
            elif pending.pop() not in values:
                with self._emitting(expr if not isinstance(expr, Var) else Expr("var", (), expr._emit)):
                    operands = [values[arg] if arg in values else arg._emit(self) for arg in expr.args]
                    values[expr] = self._checked(partial(expr._emit, self, *operands))
        return values[root]

    def _checked(self, emit: Callable[[], ir.Value]) -> ir.Value:
        """Emit aside, follow the symbols that the new ops bind and use, and keep them only if all is well."""
        scope, aside = self._scope, defining_op(structure.build("dataflow", TupleType(())))
        block = structure.add_region_block(aside, 0)
        trial = replace(
            scope, place=ir.InsertionPoint(block), values=scope.values.new_child(), symbols=set(scope.symbols)
        )
        self._scopes.append(trial)
        try:
            with trial.place:
                value = emit()
            for op in (made := operations(block)):
                trial.symbols |= bound_by(op)
                self._expect_bound(used_symbols(op))
            for op in made:
                op.move_before(aside)
            scope.values.update(trial.values.maps[0])
            scope.symbols |= trial.symbols
            return value
        finally:
            self._scopes.pop()
            aside.erase()

    def _expect_bound(self, names: set[str]) -> None:
        for name in sorted(names - self._scope.symbols):
            raise Error(
                f"the size {name} is not known here: make it a plain dimension, or bind it with match_shape"
            )

    def _arrive(self, variables: Sequence[Var], values: Sequence[ir.Value]) -> None:
        self._scope.values.update(zip(variables, values, strict=True))
        self._scope.symbols |= given_symbols(var.type for var in variables)
        self._expect_bound(sym.symbol_names(*(size for var in variables for size in sizes_of(var.type))))

    def _region(
        self,
        op: ir.Operation,
        number: int,
        params: Sequence[ValueType],
        fill: Any,
        wanted: ValueType | None = None,
    ) -> ValueType:
        """Fill a region with an expression, or with what a function of its arguments returns."""
        block, outer = structure.add_region_block(op, number, params), self._scope
        check_nesting(depth := outer.depth + 1, structure.NESTED)
        place = ir.InsertionPoint(block)
        self._scopes.append(_Scope(place, outer.values.new_child(), set(outer.symbols), depth=depth))
        try:
            variables = [Var(f"v{next(self._numbers)}", each) for each in params]
            self._arrive(variables, list(block.arguments))
            result = fill(*variables) if callable(fill) and not isinstance(fill, Expr) else fill
            value = self._value(as_expr(result, wanted))
            with self._scope.place:
                structure.end_region(value)
            return value_type(value)
        finally:
            self._scopes.pop()

    def _arguments(self, callee: str, arguments: Sequence[Any], params: Sequence[ValueType]) -> ir.Value:
        hints = [*params, *[None] * len(arguments)]
        values = [self._value(as_expr(each, hint)) for each, hint in zip(arguments, hints, strict=False)]
        expect_arguments(callee, list(map(value_type, values)), params)
        return structure.make_tuple(values)

    def _call(self, function: GlobalFunction, arguments: Sequence[Any]) -> ir.Value:
        if self._functions.get(function.name) is not function:
            raise Error(f'"{function.name}" is not a function of this builder')
        if function.result is None:
            raise Error(f'"{function.name}" calls itself, so bb.function needs its `result` type')
        packed = self._arguments(function.name, arguments, function.params)
        signature = FunctionType(function.params, self._define_types(function.result))
        return structure.build("call", _result_type(signature, packed), packed, callee=function.name)

    def _invoke(self, function: ir.Value, arguments: Sequence[Any]) -> ir.Value:
        signature = value_type(function)
        if not isinstance(signature, FunctionType):
            raise Error(f"a {signature} can't be called")
        packed = self._arguments("the function", arguments, signature.params)
        return structure.build("invoke", _result_type(signature, packed), function, packed)

    def _define_types(self, value: ValueType) -> ValueType:
        """Add the data types that a type mentions to the module."""
        parts: Sequence[ValueType] = ()
        if isinstance(value, DataType):
            known = self._data_types.setdefault(value.name, value)
            if value.constructors and known.constructors != value.constructors:
                raise Error(f"there are two different data types named {value}")
            if value.name not in value_types.data_types(self._module.mlir.operation):
                with ir.InsertionPoint.at_block_begin(self._module.mlir.body):
                    value_types.define_data_type(value)
                parts = [part for fields in value.constructors.values() for part in fields]
        elif isinstance(value, TupleType | FunctionType):
            parts = value.fields if isinstance(value, TupleType) else (*value.params, value.result)
        for part in parts:
            self._define_types(part)
        return value


def _result_type(signature: FunctionType, packed: ir.Value) -> ValueType:
    return result_of_call(signature, list(map(value_type, structure.elements(packed))))


@contextmanager
def emitting_at(
    op: ir.Operation, module: Module, place: ir.InsertionPoint | None = None
) -> Iterator[tuple[Builder, list[Var]]]:
    """A builder that emits just before an op of an existing module, or at `place`, and that op's operands.

    `builder._value(expr)` gives an MLIR value to replace the op with.
    """
    builder = Builder()
    builder._module, builder._data_types = module, value_types.data_types(module.mlir.operation)
    builder._scopes.append(_Scope(place or ir.InsertionPoint(op), ChainMap(), used_symbols(op)))
    try:
        yield builder, [builder._var(operand) for operand in op.operands]
    finally:
        builder._scopes.clear()
