"""How the host code holds graph values, and turns them into the objects of `runtime/abi.py` and back.

A value only becomes an object when it is passed on. Until then a tensor is an address, a tuple is its
elements, and a shape is nothing but the symbols in its type.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from mlir import ir
from mlir.dialects import arith, llvm

from tilewright import symbolic as sym
from tilewright.dialects import pointers
from tilewright.dialects.graph import structure
from tilewright.dialects.value_types import value_type
from tilewright.dialects.walk import create, producer
from tilewright.limits import MAX_BYTES
from tilewright.passes.lowering.host.frame import Frame, null, real, shown, word
from tilewright.runtime import abi
from tilewright.tensor_type import TensorType, itemsize
from tilewright.value_types import ShapeType, TupleType, ValueType


@dataclass(frozen=True)
class Held:
    """`owner` is an object that this has a reference to. With `is_exact` it is the value itself."""

    address: ir.Value | None = None
    owner: ir.Value | None = None
    is_exact: bool = False


def child(parent: ir.Value, position: int) -> ir.Value:
    return pointers.load(pointers.pointer(), parent, abi.CHILDREN + position)


def retain(target: ir.Value) -> ir.Value:
    pointers.store(
        arith.addi(pointers.load(pointers.word(), target, abi.REFERENCES), word(1)), target, abi.REFERENCES
    )
    return target


def release(target: ir.Value) -> None:
    pointers.call_external(abi.RELEASE, None, target)


def object_sizes(target: ir.Value, kind: ValueType) -> list[ir.Value]:
    """In the order of `sizes_of`."""
    if isinstance(kind, TupleType):
        return [size for k, each in enumerate(kind.fields) for size in object_sizes(child(target, k), each)]
    if not isinstance(kind, TensorType | ShapeType):
        return []
    first = abi.CHILDREN + isinstance(kind, TensorType)
    return [pointers.load(pointers.word(), target, first + axis) for axis in range(len(kind.shape))]


class Values:
    def __init__(self, frame: Frame):
        self._frame = frame
        self.held: dict[ir.Value, Held] = {}

    def address(self, value: ir.Value) -> ir.Value:
        return self.held[value].address

    def adopt(self, value: ir.Value, target: ir.Value) -> None:
        """Take over a reference to the object that is this value."""
        is_tensor = isinstance(value.type, ir.RankedTensorType)
        self.held[value] = Held(
            pointers.load(pointers.pointer(), target, abi.TAG) if is_tensor else None, target, True
        )

    def share(self, value: ir.Value, source: ir.Value, is_exact: bool) -> None:
        if source not in self.held:
            self.adopt(value, self.as_object(source))
            return
        held = self.held[source]
        self.held[value] = Held(held.address, held.owner and retain(held.owner), held.is_exact and is_exact)

    def drop(self, value: ir.Value) -> None:
        if value in self.held and (owner := self.held.pop(value).owner) is not None:
            release(owner)

    def as_object(self, value: ir.Value) -> ir.Value:
        """A new reference."""
        op, kind = producer(value), value_type(value)
        if op is not None and structure.is_tuple(op):
            return self.new([self.as_object(each) for each in op.operands])
        held = self.held.get(value, Held())
        if held.is_exact:
            return retain(held.owner)
        assert isinstance(kind, TensorType | ShapeType)
        children = (
            [null() if held.owner is None else retain(held.owner)] if isinstance(kind, TensorType) else []
        )
        return self.new(children, held.address, kind.shape)

    def new(
        self,
        children: Sequence[ir.Value],
        tag: ir.Value | None = None,
        shape: sym.Shape = (),
        room: ir.Value | None = None,
    ) -> ir.Value:
        """An object that takes over the references to its children. `room` is for bytes after its sizes."""
        extra = word(8 * len(shape)) if room is None else arith.addi(room, word(8 * len(shape)))
        made = pointers.call_external(
            abi.NEW, pointers.pointer(), self._frame.state, word(len(children)), extra
        )
        self._frame.leave_if_null(made)
        for position, field in enumerate(
            [word(0) if tag is None else tag, *children, *map(self._frame.size, shape)]
        ):
            pointers.store(field, made, abi.TAG + position)
        return made

    def allocate(self, value: ir.Value, tensor: TensorType) -> None:
        """A tensor whose data is in its own object."""
        if not tensor.is_static:
            self._check_size(tensor)
        alignment = 8 if sym.prove_less(tensor.nbytes, abi.ALIGNMENT) else abi.ALIGNMENT
        made = self.new([null()], None, tensor.shape, self._frame.size(tensor.nbytes + alignment - 8))
        end = create(
            "llvm.ptrtoint",
            pointers.word(),
            [pointers.offset(pointers.word(), made, abi.CHILDREN + 1 + tensor.rank)],
        )
        start = arith.andi(arith.addi(end, word(alignment - 1)), word(-alignment))
        pointers.store(address := llvm.inttoptr(pointers.pointer(), start), made, abi.TAG)
        self.held[value] = Held(address, made, True)

    def _check_size(self, tensor: TensorType) -> None:
        """In floating point, where a product can't wrap around. As in numpy, an empty axis counts as 1."""
        total = real(itemsize(tensor.dtype))
        for size in tensor.shape:
            factor = arith.maxui(self._frame.exact_size(size), word(1))
            total = arith.mulf(total, arith.uitofp(total.type, factor))
        too_large = arith.cmpf(arith.CmpFPredicate.OGT, total, real(MAX_BYTES))
        self._frame.fail_if(too_large, f"a {shown(tensor)} would be larger than the limit of 2**48 bytes")
