"""Changes a model's blocks, on a copy of its function."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

from mlir import ir

from tilewright.dialects.attributes import STRING
from tilewright.dialects.functions import fresh_name
from tilewright.dialects.loop.analysis import read_blocks
from tilewright.dialects.loop.emit import emit_block
from tilewright.dialects.loop.ops import block_name
from tilewright.dialects.loop.scalar import Scalar
from tilewright.dialects.loop.tensors import Computed, Tensor
from tilewright.dialects.types import type_of
from tilewright.dialects.walk import body, clone, nested, operations, terminator
from tilewright.schedule.model import Model, all_axes
from tilewright.schedule.nest import Nest
from tilewright.symbolic import Shape


class Editor:
    def __init__(self, model: Model):
        self._model, self._source = model, ir.Module.create()
        self.function = model.function.clone(ir.InsertionPoint(self._source.body)).operation
        self._names = set(model.blocks)

    def block(self, name: str) -> ir.Operation:
        return next(op for op in nested(self.function, "loop.block") if block_name(op) == name)

    def fresh_name(self, stem: str) -> str:
        self._names.add(name := fresh_name(stem, self._names))
        return name

    def rename(self, block: ir.Operation, name: str) -> None:
        block.attributes["name"] = STRING.encode(name)

    def add_block(
        self,
        name: str,
        source: ir.Value,
        place: ir.InsertionPoint,
        shape: Shape | None = None,
        rule: Callable[[Tensor, Shape], Scalar] = Tensor.__getitem__,
    ) -> ir.Value:
        """A block that reads one tensor: by default, a copy of it."""
        tensor = Tensor(type_of(source), "source")
        made = Computed(tensor.shape if shape is None else shape, lambda *i: rule(tensor, i), name)
        with place:
            return emit_block(self.function, made, name, {tensor: source})

    def finish(self, nests: Mapping[str, Nest] = {}, homes: Mapping[str, int | None] = {}) -> Model:
        """Other blocks keep their nests. A new one without gets plain loops, at its entry in `homes`."""
        blocks = {block.name: block for block in read_blocks(self.function)}
        known = {**self._model.nests, **nests}
        kept = {name: known[name] for name in self._model.inits.values()}
        for name, block in blocks.items():
            kept[name] = known[name] if name in known else replace(all_axes(block), at=homes.get(name))
        return Model(self._source, blocks, kept, self._model.inits)


def loads_of(block: ir.Operation, tensor: ir.Value) -> list[ir.Operation]:
    return [load for load in nested(block, "loop.load") if load.operands[0] == tensor]


def redirect(old: ir.Value, new: ir.Value, within: Iterable[ir.Operation]) -> None:
    for root in within:
        for op in nested(root, "loop.load", "func.return"):
            op.replace_uses_of_with(old, new)


def everything_after(op: ir.Operation) -> list[ir.Operation]:
    siblings = operations(op.block)
    return siblings[siblings.index(op) + 1 :]


def instantiate(block: ir.Operation, arguments: Sequence[ir.Value]) -> ir.Value:
    """Copy the block's body to the insertion point, for one point of its axes."""
    mapping = dict(zip(body(block).arguments, arguments, strict=True))
    for op in operations(body(block))[:-1]:
        clone(op, mapping)
    (result,) = terminator(body(block)).operands
    return mapping.get(result, result)
