"""The checks of a library's `run` on the tensors that it is given. They mirror `Signature.bind`."""

from collections.abc import Sequence
from typing import NamedTuple

from tilewright import symbolic as sym
from tilewright.limits import MAX_BYTES
from tilewright.printable import printable
from tilewright.runtime.library.emitter import WORD, Emitter, Sizes, Word
from tilewright.runtime.library.failing import Exits, Part, Text
from tilewright.runtime.library.interface import BYTES, DATA, DTYPE, DTYPES, RANK, SHAPE
from tilewright.runtime.signature import Signature
from tilewright.symbolic import format_shape
from tilewright.tensor_type import TensorType, itemsize
from tilewright.value_types import plain_symbol


class Argument(NamedTuple):
    """`address` is that of its tw_tensor."""

    what: str
    type: TensorType
    address: Word
    is_written: bool


class Checks:
    def __init__(self, emit: Emitter, exits: Exits):
        self._emit, self._exits = emit, exits
        self.symbols: dict[str, Word] = {}
        self.sizes = Sizes(emit, self.symbols)

    def read_inputs(self, inputs: Sequence[Argument], signature: Signature) -> list[Word]:
        """Bind the symbols, and return the number of bytes in each input."""
        emit, refuse_if = self._emit, self._exits.refuse_if
        origins: dict[str, list[Part]] = {}
        for what, tensor, address, _ in inputs:
            dtype, rank, number = emit.load(address, DTYPE), emit.load(address, RANK), dtype_number(tensor)
            wanted = f"{what} must be {tensor.dtype} (TW_{tensor.dtype.upper()}, which is {number})"
            refuse_if(emit.compare(dtype, "!=", number), f"{wanted}, but its dtype is ", dtype)
            wanted = f"{what} must have {tensor.rank} dimensions, {format_shape(tensor.shape)}"
            refuse_if(emit.compare(rank, "!=", tensor.rank), f"{wanted}, not ", rank)
            for axis, (dim, size) in enumerate(
                zip(tensor.shape, self.shape_at(address, tensor), strict=True)
            ):
                if (symbol := plain_symbol(dim)) is None:
                    continue
                origin: list[Part] = [size, f" in axis {axis} of {what}"]
                if symbol in origins:
                    differs = emit.compare(size, "!=", self.symbols[symbol])
                    refuse_if(
                        differs, f"{symbol} must have one size, but is ", *origins[symbol], " and ", *origin
                    )
                else:
                    refuse_if(emit.compare(size, ">", MAX_BYTES, signed=False), *origin, " can't be a size")
                    self.symbols[symbol], origins[symbol] = size, origin
        counts = list(map(self._check_input, inputs))
        for check in signature.size_checks:
            left, right = self.evaluate([check.left, check.right])
            broken = emit.compare(left, "!=" if check.relation == "==" else ">", right)
            needs = f"{f'{check.place}:' if check.place else 'the model'} needs"
            refuse_if(
                broken,
                f"{needs} {check.left} {check.relation} {check.right}, but those are ",
                left,
                " and ",
                right,
            )
        return counts

    def shape_at(self, address: Word, tensor: TensorType) -> list[Word]:
        return [self._emit.load(address, SHAPE + axis) for axis in range(tensor.rank)]

    def evaluate(self, dims: Sequence[sym.Dim]) -> list[Word]:
        values = list(map(self.sizes, dims))
        self._expect_small([])
        return values

    def byte_count(self, factors: Sequence[Word], dtype: str = "uint8") -> Word:
        count = WORD(itemsize(dtype))
        for factor in factors:
            count = self.sizes.multiply(count, factor)
        self._expect_small([count])
        return count

    def expect_room(self, argument: Argument, count: Word) -> None:
        emit, refuse_if, (what, tensor, address, _) = self._emit, self._exits.refuse_if, argument
        data, room = emit.load(address, DATA), emit.load(address, BYTES)
        is_absent = emit.builder.and_(emit.compare(data, "==", 0), emit.compare(count, "!=", 0))
        refuse_if(is_absent, f"the data of {what} is NULL")
        too_small = emit.compare(room, "<", count, signed=False)
        refuse_if(too_small, f"{what} takes ", count, " bytes, but its `bytes` is ", room)
        misaligned = emit.compare(emit.builder.and_(data, WORD(itemsize(tensor.dtype) - 1)), "!=", 0)
        refuse_if(misaligned, f"the data of {what} must be aligned to {itemsize(tensor.dtype)} bytes")

    def expect_apart(self, arguments: Sequence[Argument], counts: Sequence[Word]) -> None:
        """Nothing that is written may share memory with anything else."""
        emit = self._emit
        spans, names = emit.words(2 * len(arguments)), emit.words(len(arguments) + 1)
        for k, (argument, count) in enumerate(zip(arguments, counts, strict=True)):
            emit.store(start := emit.load(argument.address, DATA), spans, 2 * k)
            emit.store(emit.builder.add(start, count), spans, 2 * k + 1)
            emit.store(emit.text(printable(argument.what)), names, k)
        for k, argument in enumerate(arguments):
            if argument.is_written:
                other = emit.call("tw_find_overlap", WORD, spans, len(arguments), k)
                name = Text(emit.load(emit.builder.add(names, emit.builder.mul(other, WORD(8)))))
                message = f"{argument.what} is written, so it can't share memory with "
                self._exits.refuse_if(emit.compare(other, "<", len(arguments)), message, name)

    def _check_input(self, argument: Argument) -> Word:
        what, tensor, address, _ = argument
        expected = self.evaluate(tensor.shape)
        for axis, (dim, size) in enumerate(zip(tensor.shape, self.shape_at(address, tensor), strict=True)):
            if plain_symbol(dim) is None:
                wanted = f"{what} must have the shape {format_shape(tensor.shape)}, so axis {axis} must be "
                differs = self._emit.compare(size, "!=", expected[axis])
                self._exits.refuse_if(differs, wanted, expected[axis], ", not ", size)
        self.expect_room(argument, count := self.byte_count(expected, tensor.dtype))
        return count

    def _expect_small(self, counts: Sequence[Word]) -> None:
        emit, too_large = self._emit, self.sizes.overflowed
        for count in counts:
            too_large = emit.builder.or_(too_large, emit.compare(count, ">", MAX_BYTES, signed=False))
        self._exits.refuse_if(too_large, "inputs of these sizes need more than the limit of 2**48 bytes")


def dtype_number(tensor: TensorType) -> int:
    return 1 + DTYPES.index(tensor.dtype)
