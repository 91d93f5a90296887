"""Writes tensors defined in Python as the blocks of a loop function."""

from collections.abc import Iterator, Mapping, Sequence

from mlir import ir
from mlir.dialects import scf

from tilewright import symbolic as sym
from tilewright.dialects.functions import fresh_name
from tilewright.dialects.loop import scalar
from tilewright.dialects.loop.arithmetic import emit_operation, fastmath
from tilewright.dialects.loop.emit_scalar import ScalarEmitter, Symbols, operands_of
from tilewright.dialects.loop.explicit import Explicit, For, Let, Statement, Store, When
from tilewright.dialects.loop.ops import begin_block, begin_explicit_block, end_block
from tilewright.dialects.loop.scalar import Scalar
from tilewright.dialects.loop.tensors import Computed, Reduction, Tensor, compute, reduction_axis
from tilewright.dialects.types import scalar_type
from tilewright.dialects.walk import body, create, number_attribute
from tilewright.errors import Error
from tilewright.tensor_type import FLOATS


def emit_blocks(
    function: ir.Operation, inputs: Sequence[Tensor], outputs: Sequence[Tensor]
) -> list[ir.Value]:
    """Append the blocks that the outputs need, and return the outputs' values."""
    entry = body(function)
    values = dict(zip(inputs, entry.arguments, strict=True))
    names: set[str] = set()
    results: list[Tensor] = []
    for output in outputs:
        # Each result is written to its own buffer, so each needs its own block.
        own = isinstance(output, Computed | Explicit) and output not in results
        results.append(output if own else compute(output.shape, lambda *i, t=output: t[i], "copy"))
    for tensor in _in_dependency_order(results, values):
        names.add(name := fresh_name(tensor.name, names))
        with ir.InsertionPoint(entry):
            values[tensor] = emit_block(function, tensor, name, values)
    return [values[result] for result in results]


def emit_block(
    function: ir.Operation, tensor: Computed | Explicit, name: str, sources: Mapping[Tensor, ir.Value]
) -> ir.Value:
    """One block, at the insertion point."""
    emitter = ScalarEmitter(sources, Symbols(function))
    if isinstance(tensor, Explicit):
        return _emit_explicit(emitter, tensor, name).result
    value, axes, names = tensor.value, tensor.axes, tensor.axis_names
    if isinstance(value, Scalar):
        op = begin_block(name, tensor.type, names)
    else:
        along = [reduction_axis(axis) for axis in value.axes]
        names = _distinct([*names, *(axis.name for axis in along)]) if len(names) == tensor.rank else ()
        init = number_attribute(scalar_type(tensor.dtype), value.init.args[0])
        op, axes = (
            begin_block(name, tensor.type, names, tuple(a.args[0] for a in along), init),
            axes + value.axes,
        )
    emitter.axes.update(zip(axes, body(op).arguments, strict=False))
    with ir.InsertionPoint(body(op)):
        end_block(emitter(value) if isinstance(value, Scalar) else _accumulate(emitter, value, body(op)))
    return op.result


def _distinct(names: Sequence[str]) -> tuple[str, ...]:
    result: list[str] = []
    for name in names:
        result.append(fresh_name(name, result))
    return tuple(result)


def _accumulate(emitter: ScalarEmitter, reduction: Reduction, block: ir.Block) -> ir.Value:
    source, dtype, running = reduction.source, reduction.source.dtype, list(block.arguments)[-1]
    if not isinstance(reduction.combine, str):
        term = create("loop.term", running.type, [emitter(source)])
        return _combine_alone(reduction, running, term)
    if dtype in FLOATS and (reduction.combine, source.op) == ("add", "mul"):
        # Only sums of products may use FMA. Elsewhere a value must round alike each time it is computed.
        contract = fastmath("contract")
        term = emit_operation("mul", dtype, [emitter(factor) for factor in source.args], fastmath=contract)
        return emit_operation("add", dtype, [running, term], fastmath=contract)
    operation = "or" if (dtype, reduction.combine) == ("bool", "add") else reduction.combine
    return emit_operation(operation, dtype, [running, emitter(source)])


def _combine_alone(reduction: Reduction, *operands: ir.Value) -> ir.Value:
    """With an emitter that knows no tensor and no axis, since a reducer may use neither."""
    assert callable(reduction.combine)
    dtype, emitter = reduction.source.dtype, ScalarEmitter({}, {})
    names = [Scalar("bound", ("a reducer's argument is used outside it",), dtype) for _ in operands]
    for name, operand in zip(names, operands, strict=True):
        emitter.bind(name, operand)
    result = scalar.as_scalar(reduction.combine(*names), dtype)
    if result.dtype != dtype:
        raise Error(f"a reducer of {dtype} must give {dtype}, not {result.dtype}")
    try:
        return emitter(result)
    except KeyError:
        raise Error("a reducer can only use its two arguments and numbers") from None


def _emit_explicit(emitter: ScalarEmitter, tensor: Explicit, name: str) -> ir.Operation:
    """The loops that enclose everything, and have sizes as extents, are the block's axes."""
    statements, axes = tensor.statements, list[For]()
    while len(statements) == 1 and isinstance(loop := statements[0], For):
        if any(leaf.kind != "symbol" for leaf in sym.leaves(loop.extent)):
            break
        axes.append(loop)
        statements = loop.body
    extents = tuple(sym.maximum(loop.extent, 0) for loop in axes)
    op = begin_explicit_block(name, tensor.type, _distinct([loop.name for loop in axes]), extents)
    emitter.axes.update(zip((loop.counter for loop in axes), body(op).arguments, strict=True))
    with ir.InsertionPoint(body(op)):
        _emit_statements(emitter, statements)
        end_block()
    return op


def _emit_statements(emitter: ScalarEmitter, statements: Sequence[Statement]) -> None:
    for statement in statements:
        if isinstance(statement, Let):
            emitter.bind(statement.name, emitter(statement.value))
        elif isinstance(statement, Store):
            create("loop.write", None, [emitter(statement.value), *map(emitter.index, statement.indices)])
        else:
            if isinstance(statement, For):
                block = scf.ForOp(*map(emitter.index, (0, statement.extent, 1))).body
            else:
                block = scf.IfOp(emitter(statement.condition)).then_block
            with ir.InsertionPoint(block), emitter.scope():
                if isinstance(statement, For):
                    emitter.axes[statement.counter] = block.arguments[0]
                _emit_statements(emitter, statement.body)
                scf.yield_([])


def _in_dependency_order(
    results: Sequence[Tensor], inputs: Mapping[Tensor, ir.Value]
) -> list[Computed | Explicit]:
    order: dict[Computed | Explicit, None] = {}
    stack = [(tensor, False) for tensor in reversed(results)]
    while stack:
        tensor, ready = stack.pop()
        if tensor in inputs or tensor in order:
            continue
        if not isinstance(tensor, Computed | Explicit):
            raise Error(f"{tensor.name} is read, but is not among the function's inputs")
        if ready:
            order[tensor] = None
        else:
            stack += [(tensor, True), *((source, False) for source in reversed(_sources(tensor)))]
    return list(order)


def _sources(tensor: Computed | Explicit) -> list[Tensor]:
    if isinstance(tensor, Explicit):
        pending = list(_expressions(tensor.statements))[::-1]
    else:
        pending = [tensor.value.source if isinstance(tensor.value, Reduction) else tensor.value]
    seen, found = set[Scalar](), list[Tensor]()
    while pending:
        if (node := pending.pop()) not in seen:
            seen.add(node)
            found += node.args[:1] if node.op == "load" else []
            pending += reversed(operands_of(node))
    return found


def _expressions(statements: Sequence[Statement]) -> Iterator[Scalar]:
    for statement in statements:
        if isinstance(statement, Let | Store):
            yield statement.value
        if isinstance(statement, Store):
            yield from map(scalar.index, statement.indices)
        if isinstance(statement, For | When):
            yield scalar.index(statement.extent) if isinstance(statement, For) else statement.condition
            yield from _expressions(statement.body)
