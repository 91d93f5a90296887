"""Writes the loop steps of a schedule in upstream's transform dialect, and runs such scripts.

Each tile is one `tile_using_for`, and a block reaches the loop that it is computed at by being fused into
every loop on the way there. What happens to a loop once it is on buffers is an annotation.
"""

from collections.abc import Iterable, Mapping, Sequence
from itertools import count
from typing import Any

from mlir import ir
from mlir.dialects import transform
from mlir.dialects.transform import interpreter, memref, structured, tensor

from tilewright import symbolic as sym
from tilewright.dialects.attributes import FLOAT, INT, STRING
from tilewright.dialects.loop.ops import BAND, BLOCK, INIT, INTRINSIC, KIND, THREAD
from tilewright.dialects.module import Module, functions
from tilewright.dialects.walk import erase_unused_results, operations
from tilewright.errors import Error
from tilewright.passes.kernel.intrinsics import intrinsic_attribute
from tilewright.passes.kernel.loop_to_linalg import lower_function
from tilewright.passes.kernel.remap_loops import BandMark
from tilewright.schedule.intrinsics import operands
from tilewright.schedule.legality import may_be_copied
from tilewright.schedule.model import Model
from tilewright.schedule.nest import Annotations, Band, Loop, Nest, Tile
from tilewright.schedule.steps.decompose import initialising_nest
from tilewright.schedule.steps.tensorize import tile_sizes

MAIN = "__transform_main"


def new_script() -> ir.Module:
    script = ir.Module.create()
    script.operation.attributes["transform.with_named_sequence"] = ir.UnitAttr.get()
    return script


def add_sequence(script: ir.Module, name: str) -> tuple[ir.InsertionPoint, ir.Value]:
    """Where its steps go, and its handle to the payload."""
    readonly = [{"transform.readonly": ir.UnitAttr.get()}]
    sequence = transform.NamedSequenceOp(
        name, [_any_op()], [], arg_attrs=readonly, ip=ir.InsertionPoint(script.body)
    )
    return ir.InsertionPoint(transform.YieldOp([], ip=ir.InsertionPoint(sequence.body))), sequence.bodyTarget


def add_loop_steps(script: ir.Module, models: Mapping[str, Model]) -> None:
    place, root = add_sequence(script, MAIN)
    with place:
        for name, model in models.items():
            _FunctionScript(_match(root, "sym_name", name), model.as_run).write()


def apply_models(module: Module, models: Mapping[str, Model]) -> None:
    """Replace each function by its schedule's: the block steps, then linalg, then the loop steps."""
    for name, model in models.items():
        old = functions(module)[name]
        lower_function(model.function.clone(ir.InsertionPoint(old)).operation)
        old.erase()
    add_loop_steps(script := new_script(), models)
    run_script(module, script, models)


def sequences_of(script: ir.Module) -> dict[str, ir.Operation]:
    found = [op for op in operations(script.body) if op.name == "transform.named_sequence"]
    return {op.attributes["sym_name"].value: op for op in found}


def run_script(module: Module, script: ir.Module, names: Iterable[str]) -> None:
    if (main := sequences_of(script).get(MAIN)) is None:
        raise Error(f"the script has no sequence named @{MAIN}")
    try:
        interpreter.apply_named_sequence(module.mlir.operation, main, script)
    except ValueError as error:
        raise Error(f"the transform script failed: {error}") from None
    for name in names:
        erase_unused_results(functions(module)[name])


def annotate(target: ir.Value, key: str, value: ir.Attribute) -> None:
    transform.AnnotateOp(target, key, param=transform.ParamConstantOp(transform.AnyParamType.get(), value))


def _any_op() -> ir.Type:
    return transform.AnyOpType.get()


def _match(scope: ir.Value, key: str, value: str) -> ir.Value:
    return structured.structured_match(
        _any_op(), scope, op_attrs=ir.DictAttr.get({key: STRING.encode(value)})
    )


def to_attribute(value: Any) -> ir.Attribute:
    if isinstance(value, list | tuple):
        return ir.ArrayAttr.get([to_attribute(item) for item in value])
    if value is None or isinstance(value, bool):
        return ir.UnitAttr.get() if value is None else ir.BoolAttr.get(value)
    return (STRING if isinstance(value, str) else FLOAT if isinstance(value, float) else INT).encode(value)


def _annotate_all(target: ir.Value, annotations: Annotations) -> None:
    for key, value in annotations:
        annotate(target, f"user.{key}", to_attribute(value))


def _never_runs(model: Model, block: str) -> bool:
    return any(model.blocks[name].is_empty for name in (block, *map(model.owner, model.outer_loops(block))))


class _FunctionScript:
    def __init__(self, function: ir.Value, model: Model):
        self._function, self._model, self._band_numbers = function, model, count()
        running = [name for name in model.computed if not _never_runs(model, name)]
        self._blocks = {name: _match(function, BLOCK, name) for name in running}
        self._inits = {
            name: _match(function, INIT, name) for name in running if model.blocks[name].is_reduction
        }

    def write(self) -> None:
        model = self._model
        # Consumers first: a producer can only follow them into loops that already exist.
        for name in reversed(list(self._blocks)):
            self._write_nest(self._blocks, name, model.nests[name], model.extents(name))
            if model.nests[name].intrinsic is not None:
                annotate(self._blocks[name], INTRINSIC, self._intrinsic(name))
            if name in model.inits:
                self._write_nest(
                    self._inits, name, model.nests[model.inits[name]], model.extents(model.inits[name])
                )
            elif name in self._inits:
                nest = initialising_nest(model, name).copied("")
                self._write_nest(self._inits, name, nest, nest.extents_over(model.region(name)))
        with ir.InsertionPoint(transform.ApplyPatternsOp(self._function).patterns):
            transform.ApplyCanonicalizationPatternsOp()
            tensor.ApplyFoldTensorEmptyPatternsOp()

    def _write_nest(
        self, handles: dict[str, ir.Value], name: str, nest: Nest, extents: Mapping[int, sym.Dim]
    ) -> None:
        _annotate_all(handles[name], nest.annotations)
        for band in nest.bands:
            inside = self._blocks_inside(band.loops[-1])
            mark = None if band.is_plain else self._band_mark(nest, band)
            for position, tile in enumerate(band.tiles):
                if (
                    mark is None
                    and extents.get(tile.identity) == 1
                    and not inside
                    and not band.loops[0].annotations
                ):
                    continue
                loop = self._tile(handles, name, tile)
                if mark is not None:
                    annotate(loop, BAND, mark.attribute(position))
                elif band.loops[0].kind:
                    annotate(loop, KIND, STRING.encode(band.loops[0].kind))
                for each in band.loops:
                    _annotate_all(loop, each.annotations + ((THREAD, each.thread),) * bool(each.thread))
                self._fuse(inside, loop)

    def _blocks_inside(self, loop: Loop) -> list[str]:
        return [name for name in reversed(list(self._blocks)) if loop in self._model.outer_loops(name)]

    def _tile(self, handles: dict[str, ir.Value], name: str, tile: Tile) -> ir.Value:
        handles[name], loop = structured.TileUsingForOp(
            self._distinct(handles, name), sizes=[0] * tile.axis + [tile.step]
        ).results
        return loop

    def _fuse(self, names: Sequence[str], loop: ir.Value) -> None:
        for name in names:
            for handles in self._blocks, self._inits:
                if name in handles:
                    self._leave_only_real_uses(loop)
                    handles[name], loop = structured.FuseIntoContainingOp(
                        self._distinct(handles, name), loop
                    ).results

    def _distinct(self, handles: dict[str, ir.Value], name: str) -> ir.Value:
        """Copies of a block that turn out equal are merged, and its handle then names the one twice."""
        if not may_be_copied(self._model, name):
            return handles[name]
        return transform.MergeHandlesOp([handles[name]], deduplicate=True).result

    def _leave_only_real_uses(self, loop: ir.Value) -> None:
        """Fusion copies the producer for each use: even one that asks its size, or repeats a slice."""
        with ir.InsertionPoint(transform.ApplyPatternsOp(loop).patterns):
            memref.ApplyResolveRankedShapedTypeResultDimsPatternsOp()
        transform.ApplyCommonSubexpressionEliminationOp(loop)

    def _band_mark(self, nest: Nest, band: Band) -> BandMark:
        extents = nest.extents({tile.identity: sym.symbol(f"e{k}") for k, tile in enumerate(band.tiles)})
        counters, margins = nest.counters(
            extents, {loop.identity: sym.symbol(f"v{k}") for k, loop in enumerate(band.loops)}
        )
        return BandMark(
            number=next(self._band_numbers),
            extents=tuple(extents[loop.identity] for loop in band.loops),
            kinds=tuple(loop.kind for loop in band.loops),
            counters=tuple(counters[tile.identity] for tile in band.tiles),
            margins=tuple(margins),
            threads=tuple(loop.thread for loop in band.loops if any(each.thread for each in band.loops)),
        )

    def _intrinsic(self, name: str) -> ir.Attribute:
        block, sizes, intrinsic = (
            self._model.blocks[name],
            tile_sizes(self._model, name),
            self._model.nests[name].intrinsic,
        )
        assert intrinsic is not None
        projections = [*(read.projection or () for read in operands(block)), range(block.type.rank)]
        shapes = [
            [1 if axis is None else sym.evaluate(sizes[axis], {}) for axis in row] for row in projections
        ]
        return intrinsic_attribute(intrinsic.source, shapes)
