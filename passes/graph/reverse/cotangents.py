"""The types of gradients, their zeros and their sums.

The gradient of a value of a data type is of another data type. That has the same constructors, which hold the
gradients of the fields that are ever active, and one more for zero.
"""

import functools
from collections.abc import Sequence

from mlir import ir

from tilewright.dialects.functions import begin_function, end_function, fresh_name
from tilewright.dialects.graph import control, structure
from tilewright.dialects.graph.adjoints import Term, zeros
from tilewright.dialects.graph.arrivals import with_fresh_sizes
from tilewright.dialects.module import Module, functions
from tilewright.dialects.value_types import data_types, define_data_type, value_type
from tilewright.dialects.walk import body, nested
from tilewright.passes.graph.reverse import sums
from tilewright.passes.graph.reverse.activity import Activity
from tilewright.passes.graph.reverse.leaves import leaf_types, leaves
from tilewright.tensor_type import TensorType
from tilewright.value_types import DataType, TupleType, ValueType

# No constructor of the user's has such a name.
_ZERO = "0"


class Cotangents:
    def __init__(self, module: Module, activity: Activity):
        self._module, self._written = module, data_types(module.mlir.operation)
        self._names = set(self._written)
        self._of_data: dict[str, DataType] = {}
        self._adders: dict[str, str] = {}
        self._fields: dict[tuple[str, str], set[int]] = {}
        for op in filter(activity.is_active, nested(module.mlir.operation, "graph.construct")):
            key = str(value_type(op.result)), op.attributes["constructor"].value
            self._fields.setdefault(key, set()).update(activity.positions(leaves(op.operands[0])))

    def new_data_type(self, stem: str) -> DataType:
        """Fill its constructors, and then `define` it."""
        self._names.add(name := fresh_name(stem, self._names))
        return DataType(name)

    def define(self, data: DataType) -> None:
        with ir.InsertionPoint.at_block_begin(self._module.mlir.body):
            define_data_type(data)

    def active_fields(self, data: ValueType, constructor: str) -> list[int]:
        """Positions among the leaves of the fields."""
        return sorted(self._fields.get((str(data), constructor), ()))

    def type_of(self, leaf: ValueType) -> ValueType:
        if not isinstance(leaf, DataType):
            return leaf
        if leaf.name not in self._of_data:
            self._of_data[leaf.name] = own = self.new_data_type(f"{leaf.name}.gradient")
            constructors = self._written[leaf.name].constructors
            own.constructors[fresh_name(_ZERO, constructors)] = ()
            for name, fields in constructors.items():
                if active := self.active_fields(leaf, name):
                    parts = leaf_types(TupleType(fields))
                    own.constructors[name] = tuple(self.type_of(parts[k]) for k in active)
            self.define(own)
        return self._of_data[leaf.name]

    def _zero_name(self, leaf: ValueType) -> str:
        self.type_of(leaf)
        return next(iter(self._of_data[str(leaf)].constructors))

    def total(self, terms: Sequence[ir.Value], leaf: ValueType) -> ir.Value:
        """Of no terms, it is zero."""
        if isinstance(leaf, TensorType):
            return (sums.total(list(map(Term, terms)), leaf) if terms else zeros(leaf)).value
        if not terms:
            return control.construct(self.type_of(leaf), self._zero_name(leaf))
        return functools.reduce(functools.partial(self._add, self.type_of(leaf)), terms)

    def _add(self, kind: ValueType, a: ir.Value, b: ir.Value) -> ir.Value:
        if isinstance(kind, TensorType):
            return (Term(a) + Term(b)).value
        if str(kind) not in self._adders:
            self._define_adder(next(data for data in self._of_data.values() if data == kind))
        return structure.build("call", kind, structure.make_tuple([a, b]), callee=self._adders[str(kind)])

    def _define_adder(self, data: DataType) -> None:
        self._adders[data.name] = name = fresh_name(f"{data.name}.add", functions(self._module))
        with ir.InsertionPoint(self._module.mlir.body):
            function = begin_function(name, [data, data], private=True)
        (a, b), (zero, *others) = body(function).arguments, data.constructors

        def field_by_field(constructor: str) -> ir.Value:
            kinds = list(map(with_fresh_sizes, data.constructors[constructor]))
            sides = [control.fields_of(each, constructor, kinds) for each in (a, b)]
            return control.construct(data, constructor, *map(self._add, kinds, *sides))

        def by_constructor(names: Sequence[str]) -> ir.Value:
            if not names:
                return b
            this, rest = (
                functools.partial(field_by_field, names[0]),
                functools.partial(by_constructor, names[1:]),
            )
            return control.branch(control.is_made_by(a, names[0]), data, this, rest)

        with ir.InsertionPoint(body(function)):
            result = control.branch(
                control.is_made_by(b, zero), data, lambda: a, lambda: by_constructor(others)
            )
        end_function(function, [result])
