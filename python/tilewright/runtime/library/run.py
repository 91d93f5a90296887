"""A library's `run`: it checks the arguments, finds memory, calls the model and reports how that went."""

from collections.abc import Sequence
from typing import Any

from tilewright.runtime import abi
from tilewright.runtime.image import Image
from tilewright.runtime.library import context
from tilewright.runtime.library.arguments import Argument, Checks, dtype_number
from tilewright.runtime.library.emitter import INT, VOID, WORD, Emitter, Word
from tilewright.runtime.library.failing import Exits, Text
from tilewright.runtime.library.interface import BYTES, DATA, DTYPE, RANK, SHAPE, TENSOR_WORDS, Status
from tilewright.runtime.thread_pool import MAX_THREADS
from tilewright.tensor_type import TensorType
from tilewright.value_types import ValueType

CONSTANTS = "tw_constants"


def emit_run(module: Any, name: str, image: Image, features: Sequence[str]) -> None:
    emit = Emitter(module, name, INT, *[WORD] * 5)
    builder, own = emit.builder, emit.arguments[0]
    with builder.if_then(emit.compare(own, "==", 0)):
        builder.ret(INT(Status.BAD_ARGUMENT.value))
    # The message belongs to the run that is in progress, so this failure has none.
    in_use = emit.pointer(own, context.IN_USE)
    with builder.if_then(emit.compare(builder.atomic_rmw("xchg", in_use, WORD(1), "acquire"), "!=", 0)):
        builder.ret(INT(Status.BUSY.value))
    status = _Run(emit, image).write(features)
    builder.store_atomic(WORD(0), in_use, "release", 8)
    builder.ret(builder.trunc(status, INT))


class _Run:
    def __init__(self, emit: Emitter, image: Image):
        self._emit, self._image, self._signature = emit, image, image.signature
        self._context, inputs, _, outputs, _ = emit.arguments
        self._state, self._exits = emit.words(abi.STATE_WORDS), Exits(emit, self._context)
        self._checks = Checks(emit, self._exits)
        self._inputs = self._arguments("input", image.signature.inputs, inputs)
        self._outputs = self._arguments("output", image.signature.outputs, outputs)
        # The memory that this run has allocated for each output.
        self._allocated = emit.words(len(self._outputs))

    def write(self, features: Sequence[str]) -> Word:
        emit, checks, signature = self._emit, self._checks, self._signature
        self._check_call(features)
        counts = checks.read_inputs(self._inputs, signature)
        # All the shapes first, so that a caller whose memory is too small learns every one of them.
        needs = {
            k: self._describe(self._outputs[k], checks.evaluate(tensor.shape))
            for k, (_, tensor) in signature.direct_outputs.items()
        }
        for k, output in enumerate(self._outputs):
            if k in needs:
                self._find_room(k, needs[k])
            is_absent = emit.compare(emit.load(output.address, DATA), "==", 0)
            counts.append(
                needs[k] if k in needs else emit.select(is_absent, 0, emit.load(output.address, BYTES))
            )
        checks.expect_apart([*self._inputs, *self._outputs], counts)
        buffers = self._call_model()
        for k in range(len(self._outputs)):
            if k not in needs:
                self._copy_out(k, emit.load(buffers, len(self._inputs) + k))
        emit.builder.branch(self._exits.block)
        emit.builder.position_at_end(self._exits.block)
        return self._clean_up()

    def _arguments(self, kind: str, values: Sequence[tuple[str, ValueType]], first: Word) -> list[Argument]:
        return [
            Argument(
                f'{kind} "{name}"',
                tensor,
                self._emit.offset(first, k * TENSOR_WORDS),
                kind == "output" or k in self._signature.written,
            )
            for k, (name, tensor) in enumerate(values)
            if isinstance(tensor, TensorType)
        ]

    def _check_call(self, features: Sequence[str]) -> None:
        emit, exits = self._emit, self._exits
        lacking, threads = (emit.load(self._context, k) for k in (context.LACKING, context.THREADS))
        names = [
            Text(
                emit.select(
                    emit.compare(emit.builder.and_(lacking, WORD(1 << k)), "!=", 0),
                    emit.text(f" {name}"),
                    emit.text(""),
                )
            )
            for k, name in enumerate(features)
        ]
        problem = f"the library was compiled for {self._image.target.cpu}, and this CPU lacks:"
        exits.fail_if(emit.compare(lacking, "!=", 0), Status.UNSUPPORTED_CPU, problem, *names)
        is_outside = emit.compare(emit.builder.sub(threads, WORD(1)), ">=", MAX_THREADS, signed=False)
        exits.refuse_if(is_outside, f"threads must be from 0 to {MAX_THREADS}, not ", threads)
        _, inputs, input_count, outputs, output_count = emit.arguments
        for kind, first, count, wanted in (
            ("inputs", inputs, input_count, len(self._inputs)),
            ("outputs", outputs, output_count, len(self._outputs)),
        ):
            exits.refuse_if(emit.compare(count, "!=", wanted), f"expected {wanted} {kind}, not ", count)
            if wanted:
                exits.refuse_if(emit.compare(first, "==", 0), f"`{kind}` is NULL")

    def _describe(self, output: Argument, shape: Sequence[Word]) -> Word:
        """Return how many bytes it takes."""
        for field, value in (DTYPE, dtype_number(output.type)), (RANK, len(shape)), *enumerate(shape, SHAPE):
            self._emit.store(value, output.address, field)
        return self._checks.byte_count(shape, output.type.dtype)

    def _find_room(self, position: int, count: Word) -> None:
        emit, output = self._emit, self._outputs[position]
        with emit.builder.if_then(emit.compare(emit.load(output.address, DATA), "==", 0)):
            emit.store(memory := self._allocate(count, output.what), self._allocated, position)
            emit.store(memory, output.address, DATA)
            emit.store(count, output.address, BYTES)
        self._checks.expect_room(output, count)

    def _allocate(self, count: Word, what: str) -> Word:
        emit = self._emit
        # A whole number of cache lines, and never none.
        size = emit.builder.add(emit.builder.or_(count, WORD(abi.ALIGNMENT - 1)), WORD(1))
        memory = emit.call("aligned_alloc", WORD, abi.ALIGNMENT, size)
        problem = "out of memory: can't allocate ", count, f" bytes for {what}"
        self._exits.fail_if(emit.compare(memory, "==", 0), Status.OUT_OF_MEMORY, *problem)
        return memory

    def _arena(self) -> Word:
        emit, own = self._emit, self._context
        count = self._checks.byte_count([self._checks.sizes(self._signature.arena_bytes)])
        with emit.builder.if_then(emit.compare(count, ">", emit.load(own, context.ARENA_BYTES))):
            emit.call("free", VOID, emit.load(own, context.ARENA))
            emit.store(0, own, context.ARENA)
            emit.store(0, own, context.ARENA_BYTES)
            emit.store(self._allocate(count, "intermediate tensors"), own, context.ARENA)
            emit.store(count, own, context.ARENA_BYTES)
            emit.call("tw_prefer_huge_pages", VOID, emit.load(own, context.ARENA), count)
        return emit.load(own, context.ARENA)

    def _call_model(self) -> Word:
        emit, arguments, symbols = self._emit, [*self._inputs, *self._outputs], self._signature.symbols
        buffers, sizes = emit.words(len(arguments) + 1), emit.words(len(symbols))
        for k, address in enumerate([*(emit.load(each.address, DATA) for each in arguments), self._arena()]):
            emit.store(address, buffers, k)
        for k, symbol in enumerate(symbols):
            emit.store(self._checks.symbols[symbol], sizes, k)
        emit.store(emit.load(self._context, context.THREADS), self._state, abi.THREADS)
        emit.call(abi.ENTRY, VOID, buffers, emit.address(CONSTANTS), sizes, self._state)
        self._exits.report_failures(self._state, self._image.failures)
        return buffers

    def _copy_out(self, position: int, result: Word) -> None:
        """A tensor whose size was only known as the model ran comes back as an object."""
        emit, output = self._emit, self._outputs[position]
        shape = [emit.load(result, abi.CHILDREN + 1 + axis) for axis in range(output.type.rank)]
        self._find_room(position, count := self._describe(output, shape))
        emit.call("memmove", WORD, emit.load(output.address, DATA), emit.load(result, abi.TAG), count)

    def _clean_up(self) -> Word:
        emit = self._emit
        emit.call(abi.FREE_ALL, VOID, self._state)
        status = emit.load(self._exits.status)
        for k, output in enumerate(self._outputs):
            memory = emit.load(self._allocated, k)
            with emit.builder.if_then(
                emit.builder.and_(emit.compare(status, "!=", 0), emit.compare(memory, "!=", 0))
            ):
                emit.call("free", VOID, memory)
                emit.store(0, output.address, DATA)
                emit.store(0, output.address, BYTES)
        return status
