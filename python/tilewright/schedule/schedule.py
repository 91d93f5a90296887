"""`Schedule`: the primitives that users, the default rules and traces all go through."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Self

from tilewright import symbolic as sym
from tilewright.dialects.context import mlir_context
from tilewright.dialects.loop.bounds import check_bounds
from tilewright.dialects.loop.layouts import layout_axes
from tilewright.dialects.loop.ops import has_blocks
from tilewright.dialects.module import Module, functions
from tilewright.errors import ScheduleError
from tilewright.schedule.instruction import BlockRV, ExprRV, LoopRV
from tilewright.schedule.intrinsics import TensorIntrin
from tilewright.schedule.model import Model
from tilewright.schedule.nest import Annotations
from tilewright.schedule.recording import ROOT, Recorder, primitive
from tilewright.schedule.script import apply_models
from tilewright.schedule.show import format_function
from tilewright.schedule.steps import caching, decompose, inlining, placement, rfactor, sampling, tensorize
from tilewright.schedule.steps import loops as loop_steps
from tilewright.schedule.steps.padding import pad_einsum, pad_loops
from tilewright.schedule.steps.reindex import reindex
from tilewright.schedule.trace import Trace, recorded


def _store_index_map(sch: "Schedule", arguments: dict[str, Any]) -> None:
    """A function becomes the text of its results, which a trace can hold and read back without running it."""
    match arguments["buffer"]:
        case ["read" | "write" as side, int(index)]:
            _, model, name = sch._block(arguments["block"])
            rank = caching.buffer_rank(model, name, side, index)
        case _:
            raise ScheduleError('the buffer must be ("read", index) or ("write", 0)')
    places = arguments["index_map"]
    try:
        places = places(*layout_axes(rank)) if callable(places) else places
    except TypeError:
        raise ScheduleError(
            f"the index map must take {rank} indices, and use + - * // and % on them"
        ) from None
    if not isinstance(places, list | tuple) or not all(isinstance(p, str | int | sym.Expr) for p in places):
        raise ScheduleError("the index map must give a list of integer expressions")
    arguments["index_map"] = [str(place) for place in places]


class Schedule(Recorder):
    """Reshapes the loops of a module's loop functions, with the method names of TVM's `tir.Schedule`.

    A step that could change a result is refused with a `ScheduleError`, and changes nothing.
    A block of main can be given by its name in place of a handle.
    `preserve_unit_iters`, `index` and `pad_value` are taken so that TVM's code runs, and have no effect.
    """

    def __init__(self, mod: Module, *, seed: int | None = None):
        super().__init__(mod, seed)

    @property
    def trace(self) -> Trace:
        return recorded(self._state.insts, self._state.decisions, dict(self._state.models))

    @property
    def mod(self) -> Module:
        """The program as scheduled. `compile` lays no default over main, or a function that a step named."""
        with mlir_context():
            self._apply_to(result := self._original.copy())
        return result

    def _apply_to(self, module: Module) -> None:
        models = self._shown_models()
        for name in models:
            check_bounds(functions(module)[name])
        apply_models(module, models)

    def show(self) -> None:
        """Print the loops as they now stand. `str(sch)` is the same text."""
        print(self)

    def __str__(self) -> str:
        with mlir_context():
            return "\n\n".join(format_function(model.as_run) for model in self._shown_models().values())

    def _shown_models(self) -> dict[str, Model]:
        main = functions(self._original).get("main")
        untouched = main is not None and has_blocks(main) and "main" not in self._state.models
        return {**self._state.models, **({"main": Model.unscheduled(main)} if untouched else {})}

    def copy(self) -> Self:
        """A schedule that goes on from here by itself. Handles work in both."""
        other = copy.copy(self)
        other._state = self._state.copy()
        other.seed(self._random.getrandbits(63))
        return other

    def get(self, value: ExprRV) -> int | None:
        """A sampled value. It is None for the factor that takes the rest of a symbolic extent."""
        found: int | None = self._meaning(value, ExprRV)
        return found

    # Finding blocks and loops

    @primitive("GetBlock", pure=True)
    def get_block(self, name: str, func_name: str = "main") -> BlockRV:
        model = self._model(func_name)
        if not isinstance(name, str) or name not in (*model.blocks, ROOT):
            raise ScheduleError(f"there is no such block; the blocks are {', '.join(model.blocks)}")
        return self._new_block(func_name, name)

    get_sblock = get_block

    @primitive("GetLoops", "block", pure=True)
    def get_loops(self, block: BlockRV) -> list[LoopRV]:
        """The loops around a block, outermost first."""
        function, model, name = self._block(block)
        return self._new_loops(function, model.all_loops(name))

    @primitive("GetProducers", "block", pure=True)
    def get_producers(self, block: BlockRV) -> list[BlockRV]:
        function, model, name = self._block(block)
        return [self._new_block(function, each) for each in model.producers(name)]

    @primitive("GetConsumers", "block", pure=True)
    def get_consumers(self, block: BlockRV) -> list[BlockRV]:
        function, model, name = self._block(block)
        return [self._new_block(function, each) for each in model.consumers(name)]

    @primitive("GetChildBlocks", "block_or_loop", pure=True)
    def get_child_blocks(self, block_or_loop: BlockRV | LoopRV) -> list[BlockRV]:
        """The blocks inside a loop, or all of them for the block "root". No other block has children."""
        if isinstance(block_or_loop, LoopRV):
            function, model, loop = self._loop(block_or_loop)
            names = [name for name in model.blocks if loop in model.all_loops(name)]
        else:
            function, model, name = self._block(block_or_loop, allow_root=True)
            names = [] if name in model.blocks else list(model.blocks)
        return [self._new_block(function, name) for name in names]

    # Reshaping loops

    @primitive("Split", "loop", "*factors")
    def split(
        self,
        loop: LoopRV,
        factors: Sequence[int | ExprRV | None],
        preserve_unit_iters: bool = True,
        disable_predication: bool = False,
    ) -> list[LoopRV]:
        """Make one loop for each factor. One may be None, for the rest. They need not divide the extent.

        for i in range(100)   ->   for i_0 in range(13): for i_1 in range(min(8, 100 - 8*i_0))
        """
        function, model, found = self._loop(loop)
        model, parts = loop_steps.split(model, found, self._values(factors), bool(disable_predication))
        self._commit(function, model)
        return self._new_loops(function, parts)

    @primitive("Fuse", "*loops")
    def fuse(self, *loops: LoopRV, preserve_unit_iters: bool = True) -> LoopRV:
        """for i in range(4): for j in range(5)   ->   for i_j_fused in range(20)"""
        function, model, found = self._loops(loops)
        model, fused = loop_steps.fuse(model, found)
        self._commit(function, model)
        return self._new_loop(function, fused.identity, fused.name)

    @primitive("Reorder", "*ordered_loops")
    def reorder(self, *ordered_loops: LoopRV) -> None:
        """Put some loops of one block in this order, in the places that they hold between them."""
        function, model, found = self._loops(ordered_loops)
        self._commit(function, loop_steps.reorder(model, found))

    # How a loop runs

    @primitive("Parallel", "loop")
    def parallel(self, loop: LoopRV) -> None:
        """Share a spatial loop among threads. Parallel loops directly inside each other count as one."""
        self._mark(loop, "parallel")

    @primitive("Vectorize", "loop")
    def vectorize(self, loop: LoopRV) -> None:
        """Run a loop of any extent in vectors. A sum along it is added up in another order."""
        self._mark(loop, "vectorize")

    @primitive("Unroll", "loop")
    def unroll(self, loop: LoopRV) -> None:
        self._mark(loop, "unroll")

    def _mark(self, loop: LoopRV, kind: str) -> None:
        function, model, found = self._loop(loop)
        self._commit(function, loop_steps.mark(model, found, kind))

    @primitive("Bind", "loop")
    def bind(self, loop: LoopRV, thread_axis: str) -> None:
        """Give a loop to a GPU's blocks or threads. On a CPU, blockIdx is parallel and the rest serial."""
        function, model, found = self._loop(loop)
        self._commit(function, loop_steps.bind(model, found, thread_axis))

    # Where a block is computed

    @primitive("ComputeInline", "block")
    def compute_inline(self, block: BlockRV) -> None:
        """B[i] = A[i] * 2; C[i] = B[i] + 1   ->   C[i] = A[i] * 2 + 1, in C's loops"""
        function, model, name = self._block(block)
        self._commit(function, inlining.compute_inline(model, name))

    @primitive("ReverseComputeInline", "block")
    def reverse_compute_inline(self, block: BlockRV) -> None:
        """B[i] = A[i] * 2; C[i] = B[i] + 1   ->   B[i] = A[i] * 2 + 1, in B's loops and in place of C"""
        function, model, name = self._block(block)
        self._commit(function, inlining.reverse_compute_inline(model, name))

    @primitive("ComputeAt", "block", "loop")
    def compute_at(
        self, block: BlockRV, loop: LoopRV, preserve_unit_loops: bool = False, index: int = -1
    ) -> None:
        """Compute a block inside a loop around its readers: in each iteration, just the part that they need.

        for i: for j: B[i, j] = ...         for i:
        for i: for j: C[i, j] = B[i, j]  ->     for j: B[i, j] = ...
                                                for j: C[i, j] = B[i, j]
        """
        function, model, name = self._block(block)
        _, location = self._meaning(loop, LoopRV)
        if location == sampling.INLINED:
            self._commit(function, inlining.compute_inline(model, name))
        elif location != sampling.AT_ROOT:
            *_, found = self._block_and_loop(block, loop)
            self._commit(function, placement.compute_at(model, name, found, bool(preserve_unit_loops)))

    @primitive("ReverseComputeAt", "block", "loop")
    def reverse_compute_at(
        self, block: BlockRV, loop: LoopRV, preserve_unit_loops: bool = False, index: int = -1
    ) -> None:
        """Compute a block inside a loop of its producer: in each iteration, the part that is ready."""
        function, model, name, found = self._block_and_loop(block, loop)
        self._commit(function, placement.reverse_compute_at(model, name, found, bool(preserve_unit_loops)))

    # Buffers

    @primitive("CacheRead", "block", "consumer_blocks")
    def cache_read(
        self,
        block: BlockRV,
        read_buffer_index: int,
        storage_scope: str,
        consumer_blocks: Sequence[BlockRV] | None = (),
    ) -> BlockRV:
        """C[i] = A[i] + 1   ->   A_local[i] = A[i]; C[i] = A_local[i] + 1. It returns the copy."""
        function, model, name = self._block(block)
        readers = self._names_in(function, consumer_blocks)
        model, cache = caching.cache_read(model, name, read_buffer_index, storage_scope, readers)
        self._commit(function, model)
        return self._new_block(function, cache)

    @primitive("CacheWrite", "block", "consumer_blocks")
    def cache_write(
        self,
        block: BlockRV,
        write_buffer_index: int,
        storage_scope: str,
        consumer_blocks: Sequence[BlockRV] | None = (),
    ) -> BlockRV:
        """C[i] = A[i] + 1   ->   C[i] = A[i] + 1; C_local[i] = C[i], in place of C. It returns the copy."""
        function, model, name = self._block(block)
        readers = self._names_in(function, consumer_blocks)
        model, cache = caching.cache_write(model, name, write_buffer_index, storage_scope, readers)
        self._commit(function, model)
        return self._new_block(function, cache)

    def _names_in(self, function: str, blocks: Sequence[BlockRV] | None) -> list[str]:
        if not isinstance(blocks, list | None):
            raise ScheduleError("consumer_blocks must be a list of blocks")
        found = [self._block(block) for block in blocks or ()]
        if any(other != function for other, _, _ in found):
            raise ScheduleError("the blocks are in different functions")
        return [name for _, _, name in found]

    @primitive("TransformLayout", "block", prepare=_store_index_map)
    def transform_layout(
        self,
        block: BlockRV,
        buffer: tuple[str, int],
        index_map: Callable[..., Sequence[Any]] | Sequence[str],
        pad_value: float | None = None,
    ) -> None:
        """Store the element at `indices` at `index_map(*indices)`. No loop changes.

        An input or an output keeps its layout, and gets a copy named like "B_global" that has the new one.
        """
        function, model, name = self._block(block)
        if callable(index_map) or not isinstance(pad_value, int | float | None):
            raise ScheduleError("pad_value must be a number or None")
        self._commit(
            function, caching.transform_layout(model, name, *buffer, tuple(map(sym.parse_dim, index_map)))
        )

    @primitive("StorageAlign", "block")
    def storage_align(self, block: BlockRV, buffer_index: int, axis: int, factor: int, offset: int) -> None:
        """Lengthen the rows of a block's buffer, to a stride that is `offset` past a multiple of `factor`."""
        function, model, name = self._block(block)
        self._commit(function, caching.storage_align(model, name, buffer_index, axis, factor, offset))

    @primitive("ReIndex", "block")
    def reindex(self, block: BlockRV, buffer: tuple[str, int]) -> BlockRV:
        """C[i] += A[i + k]   ->   A_reindex[i, k] = A[i + k]; C[i] += A_reindex[i, k]"""
        function, model, name = self._block(block)
        match buffer:
            case ["read", int(index)]:
                model, copied = reindex(model, name, index)
            case _:
                raise ScheduleError('the buffer must be ("read", index)')
        self._commit(function, model)
        return self._new_block(function, copied)

    @primitive("PadLoops", "block")
    def pad_loops(self, block: BlockRV, padding: Sequence[int]) -> None:
        """Round each axis of an output up to a multiple. The iterations past its end store nothing."""
        function, model, name = self._block(block)
        self._commit(function, pad_loops(model, name, padding))

    @primitive("PadEinsum", "block")
    def pad_einsum(self, block: BlockRV, padding: Sequence[int]) -> None:
        """Round each axis of a sum of products up to a multiple, with blocks named like "A_pad" around it."""
        function, model, name = self._block(block)
        self._commit(function, pad_einsum(model, name, padding))

    # Reductions

    @primitive("RFactor", "loop")
    def rfactor(self, loop: LoopRV, factor_axis: int) -> BlockRV:
        """Keep a partial result for each iteration of a reduction loop, in a new block that it returns.

        for ko: for ki: C += A[ko, ki]   ->   for ko: for ki: C_rf[ki] += A[ko, ki]
                                              for ki: C += C_rf[ki]
        """
        function, model, found = self._loop(loop)
        model, partial = rfactor.rfactor(model, found, factor_axis)
        self._commit(function, model)
        return self._new_block(function, partial)

    @primitive("DecomposeReduction", "block", "loop")
    def decompose_reduction(self, block: BlockRV, loop: LoopRV) -> BlockRV:
        """Start the sums just before `loop`, in the returned block "C_init". `block` becomes "C_update"."""
        function, model, name, found = self._block_and_loop(block, loop)
        model, init, update = decompose.decompose_reduction(model, name, found)
        for handle, meaning in self._state.meanings.items():
            if isinstance(handle, BlockRV) and meaning == (function, name):
                self._state.meanings[handle] = function, update
        self._commit(function, model)
        return self._new_block(function, init)

    @primitive("Tensorize", "block_or_loop")
    def tensorize(
        self, block_or_loop: BlockRV | LoopRV, tensor_intrin: str, preserve_unit_iters: bool = True
    ) -> None:
        """Replace a loop and those inside it by a registered `TensorIntrin`, in whole tiles only."""
        if isinstance(block_or_loop, LoopRV):
            function, model, loop = self._loop(block_or_loop)
            name = model.owner(loop)
        else:
            (function, model, name), loop = self._block(block_or_loop), None
        self._commit(function, tensorize.tensorize(model, name, loop, TensorIntrin.get(tensor_intrin)))

    # Notes for later steps and passes

    @primitive("Annotate", "block_or_loop", "ann_val")
    def annotate(self, block_or_loop: BlockRV | LoopRV, ann_key: str, ann_val: Any) -> None:
        """It shows in the IR as the attribute `user.<ann_key>`."""
        self._reannotate(block_or_loop, lambda old: loop_steps.annotated(old, ann_key, self._values(ann_val)))

    @primitive("Unannotate", "block_or_loop")
    def unannotate(self, block_or_loop: BlockRV | LoopRV, ann_key: str) -> None:
        self._reannotate(block_or_loop, lambda old: loop_steps.unannotated(old, ann_key))

    def _reannotate(self, handle: BlockRV | LoopRV, change: Callable[[Annotations], Annotations]) -> None:
        if isinstance(handle, LoopRV):
            function, model, loop = self._loop(handle)
            self._commit(function, model.with_loop(replace(loop, annotations=change(loop.annotations))))
        else:
            function, model, name = self._block(handle)
            nest = model.nests[name]
            self._commit(function, model.with_nest(name, replace(nest, annotations=change(nest.annotations))))

    @primitive("EnterPostproc")
    def enter_postproc(self) -> None:
        """The steps after this one are those that `remove_postproc` leaves out."""

    # Sampling

    @primitive("SamplePerfectTile", "loop", pure=True)
    def sample_perfect_tile(
        self, loop: LoopRV, n: int, max_innermost_factor: int = 16, decision: Sequence[int] | None = None
    ) -> list[ExprRV]:
        """n factors whose product is the loop's extent. For a symbolic extent the first takes the rest."""
        _, model, found = self._loop(loop)
        self._decision = sampling.perfect_tile(model, found, n, max_innermost_factor, decision, self._random)
        return [self._new_value(None if factor == sampling.REST else factor) for factor in self._decision]

    @primitive("SampleCategorical", pure=True)
    def sample_categorical(
        self, candidates: Sequence[int], probs: Sequence[float], decision: int | None = None
    ) -> ExprRV:
        """One of the candidates. The decision is its position."""
        self._decision = sampling.categorical(candidates, probs, decision, self._random)
        return self._new_value(candidates[self._decision])

    @primitive("SampleComputeLocation", "block", pure=True)
    def sample_compute_location(self, block: BlockRV, decision: int | None = None) -> LoopRV:
        """Where `compute_at` can put the block: a loop of its consumer, where it is (-1), or inline (-2)."""
        function, model, name = self._block(block)
        self._decision, loop = sampling.compute_location(model, name, decision, self._random)
        if loop is None:
            return self._new_loop(
                function, self._decision, "root" if self._decision == sampling.AT_ROOT else "inline"
            )
        return self._new_loop(function, loop.identity, loop.name)
