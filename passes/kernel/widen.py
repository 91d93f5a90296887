"""Copies the body of a scalar loop as code for several consecutive iterations at once."""

from collections.abc import Callable, Collection
from typing import TypeAlias

from mlir import ir
from mlir.dialects import arith, memref, scf, vector

from tilewright import symbolic as sym
from tilewright.dialects.indices import IndexReader, index_constant
from tilewright.dialects.loop.ops import parallel_ancestors
from tilewright.dialects.walk import body, clone, constant, create, operations, producer
from tilewright.passes.kernel.buffers import shape_of
from tilewright.symbolic import Dim

Mask: TypeAlias = ir.Value | None


def vector_of(element: ir.Type, width: int) -> ir.Type:
    return ir.VectorType.get([width], element)


class LoopFacts:
    """Which values of a loop's body differ between iterations, and how."""

    def __init__(self, loop: ir.Operation, reader: IndexReader):
        self.loop, self.reader = loop, reader
        counter = reader(body(loop).arguments[0])
        assert isinstance(counter, sym.Expr)
        self.counter = counter
        self.varying = {body(loop).arguments[0]}
        self.varying_ops: set[ir.Operation] = set()
        self._mark(body(loop))

    def _mark(self, block: ir.Block) -> bool:
        """Return whether anything in the block varies."""
        found = False
        for op in operations(block):
            inside = [self._mark(inner) for region in op.regions for inner in region.blocks]
            if any(inside) or not self.varying.isdisjoint(op.operands):
                self.varying.update(op.results)
                self.varying_ops.add(op)
                found = True
        return found

    def stride(self, offset: ir.Value) -> Dim | None:
        """How far an offset moves in one iteration, if that is always the same."""
        expression = self.reader(offset)
        if any(leaf.payload in self.varying for leaf in sym.leaves(expression) if leaf.kind == "unknown"):
            return None
        split = sym.linear_split(expression, self.counter)
        return None if split is None else split[0]


class Widener:
    """`first` is the iteration in lane 0, as an expression for proofs and as a value for the code."""

    def __init__(self, facts: LoopFacts, first: Dim, first_value: ir.Value, width: int):
        self._facts, self._first, self._width = facts, first, width
        counter = body(facts.loop).arguments[0]
        # For a varying index, `_scalars` has lane 0.
        self._scalars = {counter: first_value}
        steps = vector.step(vector_of(counter.type, width))
        self._vectors = {counter: arith.addi(self._broadcast(first_value), steps)}

    def stand_in(self, value: ir.Value, lanes: ir.Value) -> None:
        self._vectors[value] = lanes

    def emit_body(self, mask: Mask, skip: Collection[ir.Operation] = ()) -> None:
        for op in operations(body(self._facts.loop))[:-1]:
            if op not in skip:
                self._emit(op, mask)

    def vector(self, value: ir.Value) -> ir.Value:
        return self._vectors[value] if value in self._vectors else self._broadcast(self._scalar(value))

    def _scalar(self, value: ir.Value) -> ir.Value:
        return self._scalars.get(value, value)

    def _broadcast(self, scalar: ir.Value) -> ir.Value:
        return vector.broadcast(vector_of(scalar.type, self._width), scalar)

    def _emit(self, op: ir.Operation, mask: Mask) -> None:
        if op.name == "memref.store":
            self._store(op, mask)
        elif op.name == "scf.if" and op in self._facts.varying_ops:
            self._vectors.update(zip(op.results, self._branch(op, mask), strict=True))
        elif self._vectors.keys().isdisjoint(op.operands):
            clone(op, self._scalars)
        elif op.name == "loop.out_of_range":
            create(op.name, None, [self._from_active_lane(value, mask) for value in op.operands])
        elif op.name == "memref.load":
            self._vectors[op.result] = self._load(op, mask)
        else:
            if all(value in self._scalars or value not in self._vectors for value in op.operands):
                clone(op, self._scalars)
            results = [vector_of(result.type, self._width) for result in op.results]
            wide = ir.Operation.create(
                op.name, results, list(map(self.vector, op.operands)), dict(op.attributes.items())
            )
            self._vectors.update(zip(op.results, wide.results, strict=True))

    def _from_active_lane(self, index: ir.Value, mask: Mask) -> ir.Value:
        lanes = arith.index_cast(vector_of(ir.IntegerType.get_signless(64), self._width), self.vector(index))
        active = arith.select(self._lanes(mask), lanes, constant(lanes.type, -(2**63)))
        return arith.index_cast(
            index.type, vector.reduction(lanes.type.element_type, vector.CombiningKind.MAXSI, active)
        )

    def _load(self, op: ir.Operation, mask: Mask) -> ir.Value:
        buffer, offset = op.operands
        lanes, stride = vector_of(op.result.type, self._width), self._stride(offset)
        if stride == 1 and (mask is None or self._is_in_bounds(buffer, offset)):
            return vector.load(lanes, buffer, [self._scalar(offset)])
        if stride == 1:
            return vector.maskedload(lanes, buffer, [self._scalar(offset)], mask, constant(lanes, 0))
        if stride is not None and mask is None:
            # Faster than the gather instruction, where there is one.
            step, offsets = self._facts.reader.emit(stride), [self._scalar(offset)]
            while len(offsets) < self._width:
                offsets.append(arith.addi(offsets[-1], step))
            return vector.from_elements(lanes, [memref.load(buffer, [each]) for each in offsets])
        return vector.gather(
            lanes, buffer, [index_constant(0)], self.vector(offset), self._lanes(mask), constant(lanes, 0)
        )

    def _store(self, op: ir.Operation, mask: Mask) -> None:
        value, buffer, offset = op.operands
        lanes = self.vector(value)
        if self._stride(offset) != 1:
            vector.scatter(None, buffer, [index_constant(0)], self.vector(offset), self._lanes(mask), lanes)
            return
        place = buffer, [self._scalar(offset)]
        if mask is None:
            vector.store(lanes, *place)
        elif self._is_private(buffer) and self._is_in_bounds(buffer, offset):
            # A masked store would stop LLVM from keeping the buffer in registers.
            vector.store(arith.select(mask, lanes, vector.load(lanes.type, *place)), *place)
        else:
            vector.maskedstore(*place, mask, lanes)

    def _stride(self, offset: ir.Value) -> Dim | None:
        stride = self._facts.stride(offset)
        invariant = stride is not None and not sym.has_unknowns(stride)
        return stride if invariant and offset in self._scalars else None

    def _is_in_bounds(self, buffer: ir.Value, offset: ir.Value) -> bool:
        """Whether even the inactive lanes lie inside the buffer."""
        start = sym.substitute(self._facts.reader(offset), {self._facts.counter: self._first})
        (size,) = shape_of(buffer, self._facts.reader)
        return sym.prove_nonnegative(start) and sym.prove_nonnegative(size - start - self._width)

    def _is_private(self, buffer: ir.Value) -> bool:
        op = producer(buffer)
        on_stack = op is not None and op.name == "memref.alloca"
        return on_stack and parallel_ancestors(op) == parallel_ancestors(self._facts.loop)

    def _lanes(self, mask: Mask) -> ir.Value:
        return constant(vector_of(ir.IntegerType.get_signless(1), self._width), 1) if mask is None else mask

    def _branch(self, op: ir.Operation, mask: Mask) -> list[ir.Value]:
        types = [vector_of(result.type, self._width) for result in op.results]

        def side(region: int, active: Mask) -> Callable[[], list[ir.Value]]:
            def emit() -> list[ir.Value]:
                if not len(op.regions[region].blocks):
                    return []
                *steps, end = operations(body(op, region))
                for step in steps:
                    self._emit(step, active)
                return [self.vector(value) for value in end.operands]

            return emit

        if op.operands[0] not in self._vectors:
            return _choose(self._scalar(op.operands[0]), types, side(0, mask), side(1, mask))
        taken = self.vector(op.operands[0])
        others = arith.xori(taken, self._lanes(None))

        def zeros() -> list[ir.Value]:
            return [constant(lanes, 0) for lanes in types]

        def both() -> list[ir.Value]:
            masks = [arith.andi(self._lanes(mask), lanes) for lanes in (taken, others)]
            a, b = (_choose(_any(active), types, side(k, active), zeros) for k, active in enumerate(masks))
            return [arith.select(taken, x, y) for x, y in zip(a, b, strict=True)]

        if mask is not None:
            return both()
        # Away from the edges all lanes agree, and need no masks.
        return _choose(
            _any(others), types, lambda: _choose(_any(taken), types, both, side(1, None)), side(0, None)
        )


def _any(mask: ir.Value) -> ir.Value:
    return vector.reduction(mask.type.element_type, vector.CombiningKind.OR, mask)


def _choose(
    condition: ir.Value,
    types: list[ir.Type],
    then: Callable[[], list[ir.Value]],
    otherwise: Callable[[], list[ir.Value]],
) -> list[ir.Value]:
    branch = scf.IfOp(condition, types, has_else=True)
    for block, emit in (branch.then_block, then), (branch.else_block, otherwise):
        with ir.InsertionPoint(block):
            scf.yield_(emit())
    return list(branch.results)
