"""What the iterations of a short loop have in common."""

from dataclasses import dataclass

from mlir import ir

from tilewright import symbolic as sym
from tilewright.dialects.indices import IndexReader
from tilewright.dialects.loop.bounds import MARGINS
from tilewright.dialects.walk import producer
from tilewright.passes.gpu.launches import buffer_of, offset_of
from tilewright.passes.kernel.buffers import element_bytes
from tilewright.symbolic import Dim
from tilewright.targets.gpu import VECTOR_BYTES


@dataclass(frozen=True)
class Lanes:
    """`counter` takes the values below `count`. With one lane it is 0."""

    reader: IndexReader
    counter: Dim
    count: int

    def at(self, index: Dim, lane: int = 0) -> Dim:
        return sym.substitute(index, {self.counter: lane}) if isinstance(self.counter, sym.Expr) else index

    def stride(self, offset: ir.Value) -> Dim | None:
        return self._stride(self.reader(offset))

    def _stride(self, index: Dim) -> Dim | None:
        if not isinstance(self.counter, sym.Expr):
            return 0
        if any(self._varies(leaf.payload) for leaf in sym.leaves(index) if leaf.kind == "unknown"):
            return None
        split = sym.linear_split(index, self.counter)
        return None if split is None else split[0]

    def _varies(self, value: ir.Value) -> bool:
        """For data, and arithmetic that the reader can't see into."""
        if isinstance(value.type, ir.IndexType) and sym.leaves(self.reader(value)) & sym.leaves(self.counter):
            return True
        op = producer(value)
        return op is not None and (len(op.regions) > 0 or any(map(self._varies, op.operands)))

    def width(self, access: ir.Operation) -> int:
        """How many lanes can share one aligned access."""
        if self.count > 1 and self.stride(offset_of(access)) != 1:
            return 1
        start = self.at(self.reader(offset_of(access)))
        width = VECTOR_BYTES // element_bytes(buffer_of(access).type.element_type)
        while self.count % width or not _is_multiple(start, width):
            width //= 2
        return width

    def agree_on(self, condition: ir.Value) -> bool:
        op = producer(condition)
        if op is None or op.name == "arith.constant":
            return True
        if op.name in ("arith.andi", "arith.ori", "arith.xori"):
            return all(map(self.agree_on, op.operands))
        if op.name != "arith.cmpi" or not isinstance(op.operands[0].type, ir.IndexType):
            return not self._varies(condition)
        difference = self.reader(op.operands[0]) - self.reader(op.operands[1])
        if (stride := self._stride(difference)) == 0:
            return True
        # As `margin >= 0`, whose edge may then fall between two vectors.
        margin = MARGINS.get(op.attributes["predicate"].value)
        if margin is None or stride not in (1, -1):
            return False
        start = margin[0] * self.at(difference) - margin[1]
        return _is_multiple(start if margin[0] * stride == 1 else start + 1, self.count)


def _is_multiple(value: Dim, factor: int) -> bool:
    atom = sym.sole_atom(value)
    if atom is not None and atom.kind in ("min", "max"):
        return all(_is_multiple(each, factor) for each in atom.args)
    return sym.mod(value, factor) == 0
