"""Starts a loop's copies into shared memory some iterations before they are needed.

    for k: copy(k); use(k)   ->   copy(0); copy(1)
                                  for k: wait for copy(k); barrier; copy(k + 2); use(k)

Each buffer has a slot for each stage. The one barrier also shows that the slot of `use(k - 1)` is free.
"""

import math

from mlir import ir
from mlir.dialects import arith, gpu, memref

from tilewright.dialects.attributes import INT
from tilewright.dialects.indices import index_constant
from tilewright.dialects.loop.ops import STAGES, annotation, loop_thread
from tilewright.dialects.module import Module
from tilewright.dialects.walk import ancestors, body, clone, create, defining_op, nested, operations
from tilewright.errors import ScheduleError
from tilewright.passes.gpu.launches import (
    PIPELINED,
    all_launches,
    at_most,
    buffer_of,
    new_guard,
    new_loop,
    offset_of,
    redirect,
    scope_of,
    statements,
    static_bytes,
    uniform,
)
from tilewright.passes.kernel.buffers import flat_type
from tilewright.passes.registry import register
from tilewright.targets.gpu import VECTOR_BYTES

_MAX_STAGES = 8


@register("pipeline-copies")
def pipeline_copies(module: Module) -> None:
    """Overlap copies to shared memory with arithmetic, in loops annotated with pipeline_stages."""
    for launch in all_launches(module):
        for loop in reversed(nested(launch, "scf.for")):
            if (stages := annotation(loop, STAGES)) is None:
                continue
            if not isinstance(stages, ir.IntegerAttr) or not 1 <= stages.value <= _MAX_STAGES:
                raise ScheduleError(f"{STAGES} must be a whole number from 1 to {_MAX_STAGES}")
            if stages.value > 1 and not loop_thread(loop) and (copies := _copies(loop, launch)):
                with loop.location:
                    _Pipeline(loop, copies, INT.decode(stages)).write()


def _copies(loop: ir.Operation, launch: ir.Operation) -> list[ir.Operation]:
    """The statements that alone fill a shared buffer of the loop's, from memory outside the launch."""
    steps = statements(body(loop))
    written = {step: {buffer_of(op) for op in nested(step, "memref.store")} for step in steps}
    found = []
    for step in steps:
        if step.name != "scf.for" or len(written[step]) != 1:
            continue
        (buffer,) = written[step]
        is_own = defining_op(buffer).parent == loop and scope_of(defining_op(buffer)) == "shared"
        sources = [defining_op(buffer_of(op)) for op in nested(step, "memref.load")]
        is_alone = sum(buffer in buffers for buffers in written.values()) == 1
        if is_own and is_alone and static_bytes(buffer) < math.inf:
            found += [step] if all(launch not in ancestors(source) for source in sources) else []
    return found


class _Pipeline:
    def __init__(self, loop: ir.Operation, copies: list[ir.Operation], stages: int):
        self._loop, self._copies, self._stages = loop, copies, stages
        others = set(statements(body(loop))).difference(copies)
        self._steps = [
            op
            for op in operations(body(loop))[:-1]
            if op not in others and not op.name.startswith("memref.alloc")
        ]

    def write(self) -> None:
        loop, ahead = self._loop, self._stages - 1
        counter, start = body(loop).arguments[0], operations(body(loop))[0]
        with ir.InsertionPoint(start):
            self._steps.insert(0, defining_op(stages := index_constant(self._stages)))
            self._steps.insert(1, defining_op(slot := arith.remui(counter, stages)))
        for copy in self._copies:
            self._give_slots(nested(copy, "memref.store"), slot)
        with ir.InsertionPoint(loop):
            if any(outer.name == "scf.for" and not loop_thread(outer) for outer in ancestors(loop)):
                with uniform():
                    gpu.barrier()
            with new_loop(ahead, kind="unroll") as early:
                self._start_copies(early)
        with ir.InsertionPoint.at_block_begin(body(loop)):
            with uniform():
                pending = ir.IntegerAttr.get(ir.IntegerType.get_signless(32), ahead - 1)
                create("nvvm.cp.async.wait.group", None, n=pending)
                gpu.barrier()
            self._start_copies(arith.addi(counter, index_constant(ahead)))
        for copy in self._copies:
            copy.erase()

    def _give_slots(self, stores: list[ir.Operation], slot: ir.Value) -> None:
        old = buffer_of(stores[0])
        size = -(-old.type.shape[0] // VECTOR_BYTES) * VECTOR_BYTES
        with ir.InsertionPoint(self._loop):
            new = memref.alloc(flat_type(old.type.element_type, size * self._stages), [], [])
        for key, value in (*defining_op(old).attributes.items(), (PIPELINED, ir.UnitAttr.get())):
            defining_op(new).attributes[key] = value
        for access in nested(self._loop, "memref.load", "memref.store"):
            if buffer_of(access) == old:
                with ir.InsertionPoint(access):
                    redirect(
                        access, new, arith.addi(arith.muli(slot, index_constant(size)), offset_of(access))
                    )
        for store in stores:
            store.attributes[PIPELINED] = ir.UnitAttr.get()
        defining_op(old).erase()

    def _start_copies(self, iteration: ir.Value) -> None:
        """A group is committed even if it is empty, so that the wait can count groups."""
        mapping = {body(self._loop).arguments[0]: iteration}
        with new_guard([at_most(arith.addi(iteration, index_constant(1)), self._loop.operands[1])]):
            for op in self._steps:
                clone(op, mapping)
        with uniform():
            create("nvvm.cp.async.commit.group", None)
