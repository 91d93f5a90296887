"""A launch in the IR, and what the GPU passes ask about the loops in one.

A launch is an `scf.execute_region` with the shape of its block of threads. Until `map-threads`, what it holds
means what it would on a CPU: a bound loop is a loop whose iterations happen to be independent.
"""

import functools
import math
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager

from mlir import ir
from mlir.dialects import arith, scf

from tilewright import symbolic as sym
from tilewright.dialects.attributes import INTS, STRING
from tilewright.dialects.indices import IndexReader, index_constant
from tilewright.dialects.loop.ops import KIND, SCOPE, THREAD, annotation, loop_thread
from tilewright.dialects.module import Module, lowered_kernels
from tilewright.dialects.walk import ancestors, body, nested, operations, producer, users
from tilewright.errors import Error
from tilewright.passes.kernel.blocks import ended
from tilewright.passes.kernel.buffers import element_bytes
from tilewright.targets import Target
from tilewright.targets.gpu import Gpu

THREAD_AXES = ("threadIdx.x", "threadIdx.y", "threadIdx.z")
GRID_AXES = ("blockIdx.x", "blockIdx.y", "blockIdx.z")

BLOCK_SHAPE = "loop.block_shape"
# On an op that every thread of a block must run, whichever loops it has a part in.
UNIFORM = "loop.uniform"
# On a buffer whose barriers `pipeline-copies` has placed, and on the stores that fill it.
PIPELINED = "loop.pipelined"

ACCESSES = ("memref.load", "memref.store", "vector.load", "vector.store")
_PURE = ("arith.", "affine.", "math.", "loop.symbol", "memref.reinterpret_cast", "memref.cast", "memref.view")


def gpu_of(target: Target) -> Gpu:
    if target.gpu is None:
        raise Error(f'this pass needs a GPU target, such as --target=cuda:sm_80, not "{target.name}"')
    return target.gpu


def launches_in(root: ir.Operation) -> list[ir.Operation]:
    return [op for op in nested(root, "scf.execute_region") if BLOCK_SHAPE in op.attributes]


def all_launches(module: Module) -> list[ir.Operation]:
    return [launch for kernel in lowered_kernels(module) for launch in launches_in(kernel)]


def block_shape(launch: ir.Operation) -> dict[str, int]:
    return dict(zip(THREAD_AXES, INTS.decode(launch.attributes[BLOCK_SHAPE]), strict=True))


def bound_loops(root: ir.Operation, axes: Collection[str]) -> list[ir.Operation]:
    return [loop for loop in nested(root, "scf.for") if loop_thread(loop) in axes]


def bound_around(op: ir.Operation, axes: Collection[str]) -> dict[str, ir.Operation]:
    """The loops around an op that are bound to these axes, innermost first."""
    return {loop_thread(loop): loop for loop in ancestors(op) if loop_thread(loop) in axes}


def most_trips(loop: ir.Operation, reader: IndexReader) -> float:
    return max(sym.interval(reader.trip_count(loop))[1], 1)


def grid_extent(loop: ir.Operation, reader: IndexReader) -> sym.Dim:
    """The most iterations, in symbols alone."""
    return in_symbols(reader.trip_count(loop))


def in_symbols(size: sym.Dim) -> sym.Dim:
    bound = sym.upper_bound(size, [leaf for leaf in sym.leaves(size) if leaf.kind != "symbol"])
    if bound is None:
        raise Error(f"can't bound the size {size} before the launch")
    return sym.maximum(bound, 0)


def is_pure(op: ir.Operation, impure: Collection[ir.Value]) -> bool:
    """Whether any thread can run it at any time: it has no effect, and nothing that it uses was loaded."""
    is_harmless = op.name.startswith((*_PURE, "memref.alloc"))
    return is_harmless and not any(operand in impure for operand in op.operands)


def statements(block: ir.Block) -> list[ir.Operation]:
    """The ops that are not pure, less the terminator."""
    found, impure = [], set[ir.Value]()
    for op in operations(block)[:-1]:
        if not is_pure(op, impure):
            found.append(op)
            impure.update(op.results)
    return found


def accesses(buffer: ir.Value) -> list[ir.Operation]:
    """Its loads and stores. The offset is the last operand of each."""
    return [op for op in users(buffer) if op.name in ACCESSES]


def buffer_of(access: ir.Operation) -> ir.Value:
    return access.operands[len(access.operands) - 2]


def offset_of(access: ir.Operation) -> ir.Value:
    return access.operands[len(access.operands) - 1]


def redirect(access: ir.Operation, buffer: ir.Value, offset: ir.Value) -> None:
    count = len(access.operands)
    access.operands[count - 2], access.operands[count - 1] = buffer, offset


def scope_of(allocation: ir.Operation) -> str:
    scope = annotation(allocation, SCOPE)
    return scope.value.partition(".")[0] if isinstance(scope, ir.StringAttr) else ""


def static_bytes(buffer: ir.Value) -> float:
    kind = buffer.type
    return kind.shape[0] * element_bytes(kind.element_type) if kind.has_static_shape else math.inf


def constant_fill(statement: ir.Operation) -> ir.Operation | None:
    """The store, if all that the statement does is to store one constant."""
    effects = [op for op in nested(statement) if not op.name.startswith((*_PURE, "scf."))]
    if [op.name for op in effects] != ["memref.store"]:
        return None
    value = producer(effects[0].operands[0])
    return effects[0] if value is not None and value.name == "arith.constant" else None


@contextmanager
def new_loop(extent: ir.Value | int, thread: str = "", kind: str = "") -> Iterator[ir.Value]:
    """What is emitted inside is the body of a loop. It gives the counter."""
    stop = index_constant(extent) if isinstance(extent, int) else extent
    loop = scf.ForOp(index_constant(0), stop, index_constant(1))
    for key, value in (f"user.{THREAD}", thread), (KIND, kind):
        if value:
            loop.attributes[key] = STRING.encode(value)
    with ended(loop.body):
        yield loop.induction_variable


def new_guard(conditions: Sequence[ir.Value]) -> ir.InsertionPoint:
    """The place for what runs only if all of them hold."""
    test = functools.reduce(arith.andi, conditions) if conditions else arith.constant(_bit(), 1)
    return ended(scf.IfOp(test).then_block)


def new_region(key: str, value: ir.Attribute) -> ir.InsertionPoint:
    region = ir.Operation.create("scf.execute_region", attributes={key: value}, regions=1)
    ir.Block.create_at_start(region.regions[0])
    return ended(body(region))


def uniform() -> ir.InsertionPoint:
    return new_region(UNIFORM, ir.UnitAttr.get())


def at_most(index: ir.Value, limit: ir.Value) -> ir.Value:
    return arith.cmpi(arith.CmpIPredicate.sge, limit, index)


def _bit() -> ir.Type:
    return ir.IntegerType.get_signless(1)


def lengthen(loop: ir.Operation, extent: ir.Value) -> None:
    """Give a loop more iterations, which do nothing."""
    *steps, end = operations(body(loop))
    with ir.InsertionPoint(end):
        following = arith.addi(body(loop).arguments[0], index_constant(1))
        inside = new_guard([at_most(following, loop.operands[1])]).ref_operation
    for op in steps:
        op.move_before(inside)
    loop.operands[1] = extent
