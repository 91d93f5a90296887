"""Writes one graph function as native code, op by op. A method is named after the op that it writes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from mlir import ir
from mlir.dialects import arith, llvm, scf

from tilewright import symbolic as sym
from tilewright.dialects import pointers
from tilewright.dialects.attributes import DIMS
from tilewright.dialects.diagnostics import errors_at
from tilewright.dialects.functions import callee_name
from tilewright.dialects.graph import checks, structure
from tilewright.dialects.graph.variants import condition_of
from tilewright.dialects.indices import index_constant
from tilewright.dialects.types import scalar_type, type_of
from tilewright.dialects.value_types import value_type
from tilewright.dialects.walk import constant, create, defining_op, producer
from tilewright.errors import Error
from tilewright.limits import MAX_BYTES
from tilewright.passes.lowering.aliases import unpacked
from tilewright.passes.lowering.host.frame import Frame, Predicate, escaped, word
from tilewright.passes.lowering.host.values import Held, Values, child, object_sizes, retain
from tilewright.passes.lowering.host.writes import emit_write
from tilewright.passes.lowering.write_in_place import is_input
from tilewright.runtime import abi
from tilewright.runtime.call import BAD_INDEX
from tilewright.value_types import DataType, is_unnamed, sizes_of

# On a launch that is to be timed: the numbers for a call of MARK before it and another after it. MARK also
# gets the entry that follows the last one in the table of constants.
TRACED, MARK = "tw.traced", "tw_mark"


@dataclass
class Shared:
    """What all of a module's functions add to or look up."""

    data_types: dict[str, DataType]
    # The position of each constant and each call of an external function, in the table of constants.
    table: dict[ir.Operation, int]
    # How many of each kernel's buffers are results.
    result_counts: dict[str, int]
    # The kernels that check indices themselves.
    fallible_kernels: set[str]
    failures: list[tuple[str, str]] = field(default_factory=list)


def native_name(function: str) -> str:
    """Out of the way of libc's names, and in letters that any linker takes."""
    return "tw_function_" + "".join(c if c.isascii() and c.isalnum() else f"_{ord(c):x}_" for c in function)


def _address_of(function: str) -> ir.Value:
    return create(
        "llvm.mlir.addressof", pointers.pointer(), global_name=ir.FlatSymbolRefAttr.get(native_name(function))
    )


def call_through(code: ir.Value, result: ir.Type, *arguments: ir.Value) -> ir.Operation:
    sizes = {
        "operandSegmentSizes": ir.DenseI32ArrayAttr.get([1 + len(arguments), 0]),
        "op_bundle_sizes": ir.DenseI32ArrayAttr.get([]),
    }
    return defining_op(create("llvm.call", result, [code, *arguments], **sizes))


class FunctionWriter:
    """`placed` gives the memory of the allocations that don't come from the heap."""

    def __init__(
        self, frame: Frame, shared: Shared, steps: Sequence[ir.Operation], placed: dict[ir.Value, ir.Value]
    ):
        self._frame, self._shared, self._placed = frame, shared, placed
        self.values = Values(frame)
        self._last_use = {
            value: op for op in steps if not structure.is_tuple(op) for value in unpacked(list(op.operands))
        }

    def write(self, op: ir.Operation) -> None:
        with op.location, errors_at(op.location):
            if not structure.is_tuple(op):
                method: Callable[[ir.Operation], None] | None = getattr(
                    self, "_" + op.name.removeprefix("graph."), None
                )
                if method is None:
                    raise Error(f"{op.name} can't be compiled in a graph function")
                method(op)
                self._drop_dead(op)

    def drop_if_unused(self, value: ir.Value) -> None:
        if value not in self._last_use:
            self.values.drop(value)

    def _drop_dead(self, op: ir.Operation) -> None:
        for value in unpacked(list(op.operands)):
            if self._last_use[value] == op:
                self.values.drop(value)
        for result in op.results:
            self.drop_if_unused(result)

    def _table_entry(self, position: int) -> ir.Value:
        table = self._frame.read_state(abi.CONSTANTS, pointers.pointer())
        return pointers.load(pointers.pointer(), table, position)

    def _readable(self, value: ir.Value) -> ir.Value:
        """Where the host can read a tensor."""
        return self.values.address(value)

    # Tensors

    def _constant(self, op: ir.Operation) -> None:
        self.values.held[op.result] = Held(self._table_entry(self._shared.table[op]))

    _weight = _constant

    def _alloc(self, op: ir.Operation) -> None:
        if op.result in self._placed:
            self.values.held[op.result] = Held(self._placed[op.result])
        else:
            self.values.allocate(op.result, type_of(op.result))

    def _reshape(self, op: ir.Operation) -> None:
        self.values.share(op.result, op.operands[0], is_exact=False)

    def _write(self, op: ir.Operation) -> None:
        emit_write(self._frame, op, *map(self.values.address, list(op.operands)[:2]))
        self.values.share(op.result, op.operands[0], is_exact=False)

    def _launch(self, op: ir.Operation) -> None:
        buffers, name = self._elements(op), callee_name(op)
        if is_input(buffers[-1]):
            self._frame.leave_if_failed()  # What follows a failure must not reach the caller's memory.
        if has_work(op, self._shared.result_counts[name]):
            sizes = [self._frame.size(size) for size in DIMS.decode(op.attributes["sizes"])]
            arguments = [*map(self.values.address, buffers), *sizes, self._frame.state]
            with self._frame.only_if(condition_of(op)):
                self._mark(op)
                pointers.call_external(name, None, *arguments)
                self._mark(op)

    def _mark(self, op: ir.Operation) -> None:
        if TRACED in op.attributes:
            numbers = map(self._frame.size, DIMS.decode(op.attributes[TRACED]))
            pointers.call_external(MARK, None, self._table_entry(len(self._shared.table)), *numbers)

    def _launch_extern(self, op: ir.Operation) -> None:
        buffers = self._elements(op)
        sizes = [self._frame.size(size) for buffer in buffers for size in type_of(buffer).shape]
        fields = [*map(self.values.address, buffers), *sizes]
        self._frame.leave_if_failed()
        # Not on the stack, where it would stay through a tail call.
        record = self.values.new([], room=word(8 * len(fields)))
        for position, value in enumerate(fields, abi.CHILDREN):
            pointers.store(value, record, position)
        data, dimensions = (
            pointers.offset(pointers.word(), record, abi.CHILDREN + k) for k in (0, len(buffers))
        )
        self._mark(op)
        status = arith.extsi(
            pointers.word(),
            call_through(
                self._table_entry(self._shared.table[op]),
                scalar_type("int32"),
                *self._extern_arguments(data, dimensions),
            ).result,
        )
        self._mark(op)
        pointers.call_external(abi.RELEASE, None, record)
        text = f'the external function "{escaped(op.attributes["name"].value)}" failed with status {{0}}'
        self._frame.fail_if(arith.cmpi(Predicate.ne, status, word(0)), text, status)

    def _extern_arguments(self, data: ir.Value, dimensions: ir.Value) -> list[ir.Value]:
        return [data, dimensions]

    def _elements(self, op: ir.Operation) -> list[ir.Value]:
        packed = producer(op.operands[0])
        if packed is None or not structure.is_tuple(packed):
            raise Error(f"the buffers of {op.name} must be a tuple that is built in its function")
        return list(packed.operands)

    # Sizes and checks

    def _shape(self, op: ir.Operation) -> None:
        for size in sizes_of(value_type(op.result)):
            self._frame.exact_size(size)
            if not sym.prove_nonnegative(size):
                self._fail_unless(0, "<=", size)

    def _match_shape(self, op: ir.Operation) -> None:
        found = [self._frame.size(size) for size in sizes_of(value_type(op.operands[0]))]
        self._frame.arrive("the value", value_type(op.result), found)
        self.values.share(op.result, op.operands[0], is_exact=True)

    def _tensor_to_shape(self, op: ir.Operation) -> None:
        self._frame.leave_if_failed()
        kind, address = value_type(op.result), self._readable(op.operands[0])
        found = [pointers.load(pointers.word(), address, k) for k in range(len(sizes_of(kind)))]
        self._frame.arrive("the shape", kind, found)

    def _require(self, op: ir.Operation) -> None:
        requirement = checks.requirement_of(op)
        self._fail_unless(requirement.left, requirement.relation, requirement.right)

    def _fail_unless(self, left: sym.Dim, relation: str, right: sym.Dim) -> None:
        sides = [self._frame.exact_size(left), self._frame.exact_size(right)]
        broken = arith.cmpi(Predicate.ne if relation == "==" else Predicate.sgt, *sides)
        self._frame.fail_if(broken, _unmet(left, relation, right), *sides)

    def _check_indices(self, op: ir.Operation) -> None:
        self._frame.leave_if_failed()  # Or what a failed kernel left would be blamed as a bad index.
        indices, extents = type_of(op.operands[0]), checks.extents_of(op)
        address, count = self.values.address(op.operands[0]), self._frame.index(indices.size)
        for column, extent in enumerate(extents):
            high, low = self._frame.size(extent), self._frame.size(-extent)
            loop = scf.ForOp(index_constant(column), count, index_constant(len(extents)))
            with ir.InsertionPoint(loop.body):
                index = pointers.load(
                    scalar_type(indices.dtype),
                    address,
                    arith.index_cast(pointers.word(), loop.induction_variable),
                )
                if indices.dtype != "int64":
                    index = arith.extsi(pointers.word(), index)
                outside = arith.ori(
                    arith.cmpi(Predicate.slt, index, low), arith.cmpi(Predicate.sge, index, high)
                )
                with ir.InsertionPoint(scf.IfOp(outside).then_block):
                    self._frame.failure(BAD_INDEX, index, high)
                    scf.yield_([])
                scf.yield_([])
        self._frame.leave_if_failed()

    # Tuples, data and closures

    def _get(self, op: ir.Operation) -> None:
        whole, index = op.operands[0], op.attributes["index"].value
        if whole in self.values.held:
            self.values.adopt(op.result, retain(child(self.values.held[whole].owner, index)))
        else:
            self.values.share(op.result, defining_op(whole).operands[index], is_exact=True)

    def _tag(self, op: ir.Operation, value: ir.Value) -> int:
        return list(self._shared.data_types[str(value_type(value))].constructors).index(
            op.attributes["constructor"].value
        )

    def _construct(self, op: ir.Operation) -> None:
        made = self.values.new(self._field_objects(op.operands[0]), word(self._tag(op, op.result)))
        self.values.adopt(op.result, made)

    def _field_objects(self, whole: ir.Value) -> list[ir.Value]:
        if whole in self.values.held:
            return [retain(child(self.values.held[whole].owner, k)) for k in range(whole.type.num_types)]
        return [self.values.as_object(each) for each in defining_op(whole).operands]

    def _has_tag(self, op: ir.Operation) -> ir.Value:
        tag = pointers.load(pointers.word(), self.values.held[op.operands[0]].owner, abi.TAG)
        return arith.cmpi(Predicate.eq, tag, word(self._tag(op, op.operands[0])))

    def _is(self, op: ir.Operation) -> None:
        self.values.allocate(op.result, type_of(op.result))
        llvm.store(arith.extui(scalar_type("int8"), self._has_tag(op)), self.values.address(op.result))

    def _fields(self, op: ir.Operation) -> None:
        name = escaped(op.attributes["constructor"].value)
        self._frame.fail_if(
            arith.xori(self._has_tag(op), constant(scalar_type("bool"), 1)), f"the value is not a {name}"
        )
        # A tuple is an object with children, and so is this.
        self.receive(
            f"the fields of {op.attributes['constructor'].value}",
            op.result,
            retain(self.values.held[op.operands[0]].owner),
        )

    def _closure(self, op: ir.Operation) -> None:
        self.values.adopt(
            op.result, self.values.new([self.values.as_object(op.operands[0])], _address_of(callee_name(op)))
        )

    # Calls

    def receive(self, what: str, value: ir.Value, target: ir.Value) -> None:
        self._frame.arrive(what, value_type(value), object_sizes(target, value_type(value)))
        self.values.adopt(value, target)

    def _call(self, op: ir.Operation) -> None:
        code, arguments = self._prepare_call(op)
        depth = self._frame.read_state(abi.DEPTH)
        self._check_depth(depth)
        pointers.store(arith.addi(depth, word(1)), self._frame.state, abi.DEPTH)
        result = call_through(code, pointers.pointer(), self._frame.state, arguments).result
        pointers.store(depth, self._frame.state, abi.DEPTH)
        self._frame.leave_if_failed()
        self.receive("the result of the call", op.result, result)

    _branch = _invoke = _call

    def write_tail_call(self, op: ir.Operation) -> None:
        """Its result is returned unchecked. Whoever takes it in the end checks it."""
        with op.location, errors_at(op.location):
            code, arguments = self._prepare_call(op)
            call = call_through(code, pointers.pointer(), self._frame.state, arguments)
            call.attributes["TailCallKind"] = ir.Attribute.parse("#llvm.tailcallkind<musttail>")
            create("llvm.return", None, [call.result])

    def _prepare_call(self, op: ir.Operation) -> tuple[ir.Value, ir.Value]:
        """What is dead is released before the call, so that a loop holds only its state."""
        # After a kernel has failed its results mean nothing, and must not steer a loop.
        self._frame.leave_if_failed()
        if op.name == "graph.invoke":
            closure = self.values.as_object(op.operands[0])
            code = pointers.load(pointers.pointer(), closure, abi.TAG)
            arguments = self.values.new(
                [closure, retain(child(closure, 0)), *self._field_objects(op.operands[1])]
            )
        else:
            code, arguments = self._callee(op), self.values.as_object(list(op.operands)[-1])
        self._drop_dead(op)
        return code, arguments

    def _callee(self, op: ir.Operation) -> ir.Value:
        if op.name == "graph.call":
            return _address_of(callee_name(op))
        holds = self._holds(op.operands[0])
        sides = [_address_of(op.attributes[key].value) for key in ("then", "otherwise")]
        return create("llvm.select", pointers.pointer(), [holds, *sides])

    def _holds(self, flag: ir.Value) -> ir.Value:
        byte = llvm.load(scalar_type("int8"), self._readable(flag))
        return arith.cmpi(Predicate.ne, byte, constant(byte.type, 0))

    def _check_depth(self, depth: ir.Value) -> None:
        here = create("llvm.ptrtoint", pointers.word(), [create("llvm.intr.stacksave", pointers.pointer())])
        is_first = arith.cmpi(Predicate.eq, depth, word(0))
        start = arith.select(is_first, here, self._frame.read_state(abi.STACK_START))
        pointers.store(start, self._frame.state, abi.STACK_START)
        too_deep = arith.cmpi(Predicate.sge, depth, word(abi.MAX_DEPTH))
        too_large = arith.cmpi(Predicate.sgt, arith.subi(start, here), word(abi.MAX_STACK_BYTES))
        limits = f"{abi.MAX_DEPTH:,} calls or {abi.MAX_STACK_BYTES >> 20} MiB of stack"
        text = f"calls are nested {{0}} deep, and the limit is {limits}; only a tail call takes no stack"
        self._frame.fail_if(arith.ori(too_deep, too_large), text, depth)


def _unmet(left: sym.Dim, relation: str, right: sym.Dim) -> str:
    if (relation, right) == ("<=", MAX_BYTES):
        return "a tensor would take {0} bytes, and be larger than the limit of 2**48"
    if not any(map(is_unnamed, (left, right))):
        return f"needs {left} {relation} {right}, but those are {{0}} and {{1}}"
    if (left, relation) == (0, "<="):
        return "a size or a position that was worked out at run time is negative: {1}"
    return f"needs a size of {{0}} to be {'equal to' if relation == '==' else 'at most'} {{1}}"


def has_work(launch: ir.Operation, result_count: int) -> bool:
    buffers = value_type(launch.operands[0]).fields  # type: ignore[union-attr]
    return any(0 not in sizes_of(each) for each in buffers[len(buffers) - result_count :])
