"""Writes a schedule as a script of upstream's transform dialect, and runs such scripts.

Each loop is one `tile_using_for`, and a block reaches the loop that it is computed at by being fused into
every loop on the way there. Parallel, vectorize and unroll are annotations that lowering carries out.
"""

from collections.abc import Iterable, Mapping, Sequence

from mlir import ir
from mlir.dialects import transform
from mlir.dialects.transform import interpreter, memref, structured, tensor

from tilewright.dialects.attributes import STRING
from tilewright.dialects.loop.ops import BLOCK, INIT, KIND
from tilewright.dialects.module import Module, functions
from tilewright.errors import Error
from tilewright.passes.kernel.loop_to_linalg import lower_function
from tilewright.schedule.model import Loop, Model


def write_script(models: Mapping[str, Model]) -> str:
    script = ir.Module.create()
    script.operation.attributes["transform.with_named_sequence"] = ir.UnitAttr.get()
    with ir.InsertionPoint(script.body):
        readonly = [{"transform.readonly": ir.UnitAttr.get()}]
        sequence = transform.NamedSequenceOp("__transform_main", [_any_op()], [], arg_attrs=readonly)
    with ir.InsertionPoint(sequence.body):
        for name, model in models.items():
            _FunctionScript(_match(sequence.bodyTarget, "sym_name", name), model).write()
        transform.YieldOp([])
    return str(script)


def apply_script(module: Module, names: Iterable[str], text: str) -> None:
    """Lower the named loop functions to linalg and run the script on them, in place."""
    for name in names:
        lower_function(functions(module)[name])
    script = ir.Module.parse(text)
    try:
        interpreter.apply_named_sequence(module.mlir.operation, script.body.operations[0], script)
    except ValueError as error:
        raise Error(f"a legal schedule failed to apply, which is a bug in the compiler: {error}") from None


def _any_op() -> ir.Type:
    return transform.AnyOpType.get()


def _match(scope: ir.Value, key: str, value: str) -> ir.Value:
    return structured.structured_match(
        _any_op(), scope, op_attrs=ir.DictAttr.get({key: STRING.encode(value)})
    )


class _FunctionScript:
    def __init__(self, function: ir.Value, model: Model):
        self._function, self._model = function, model
        self._blocks = {name: _match(function, BLOCK, name) for name in model.blocks}
        self._inits = {
            name: _match(function, INIT, name) for name, b in model.blocks.items() if b.is_reduction
        }

    def write(self) -> None:
        # Consumers first: a producer can only follow them into loops that already exist.
        for name in reversed(list(self._model.blocks)):
            loops = self._model.nests[name].loops
            for loop in loops:
                if inside := self._blocks_inside(loop):
                    self._fuse(inside, self._tile(self._blocks, loop))
                elif loop.extent != 1:
                    self._tile(self._blocks, loop)
            for loop in loops if name in self._inits else ():
                if loop.extent != 1 and not self._model.is_reduction(loop):
                    self._tile(self._inits, loop)
        with ir.InsertionPoint(transform.ApplyPatternsOp(self._function).patterns):
            transform.ApplyCanonicalizationPatternsOp()
            tensor.ApplyFoldTensorEmptyPatternsOp()

    def _blocks_inside(self, loop: Loop) -> list[str]:
        return [name for name in reversed(list(self._model.blocks)) if loop in self._model.outer_loops(name)]

    def _tile(self, handles: dict[str, ir.Value], loop: Loop) -> ir.Value:
        tiled = structured.TileUsingForOp(handles[loop.block], sizes=[0] * loop.axis + [loop.step])
        handles[loop.block], made = tiled.results
        if loop.kind:
            kind = transform.ParamConstantOp(transform.AnyParamType.get(), STRING.encode(loop.kind))
            transform.AnnotateOp(made, KIND, param=kind)
        return made

    def _fuse(self, names: Sequence[str], loop: ir.Value) -> None:
        for name in names:
            for handles in self._blocks, self._inits:
                if name in handles:
                    self._leave_only_real_uses(loop)
                    handles[name], loop = structured.FuseIntoContainingOp(handles[name], loop).results

    def _leave_only_real_uses(self, loop: ir.Value) -> None:
        """Fusion makes a copy of the producer for each use: even one that asks its size, or repeats a slice."""
        with ir.InsertionPoint(transform.ApplyPatternsOp(loop).patterns):
            memref.ApplyResolveRankedShapedTypeResultDimsPatternsOp()
        transform.ApplyCommonSubexpressionEliminationOp(loop)
