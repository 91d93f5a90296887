"""Branches, loops, numbers that are read out of tensors, and checks."""

from collections.abc import Sequence
from typing import Any

from torch import fx

from tilewright.frontends import control
from tilewright.frontends.arrays import item, size_from, take
from tilewright.frontends.containers import Held, tensors
from tilewright.frontends.torch import guards
from tilewright.frontends.torch.inputs import number_dtype
from tilewright.frontends.torch.node import Converter, Node, example_of
from tilewright.frontends.torch.operands import as_value
from tilewright.frontends.torch.sizes import Number, expression
from tilewright.frontends.values import Value, require_equal


def _as_tensors(values: Sequence[Number]) -> list[Value]:
    return [x if isinstance(x, Value) else as_value(x, number_dtype(x)) for x in values]


def _cond(
    node: Node, test: Number, then: fx.GraphModule, otherwise: fx.GraphModule, operands: Sequence[Any]
) -> list[Held]:
    return control.branch(
        as_value(test, "bool"),
        lambda: _as_tensors(node.run(then, *operands)),
        lambda: _as_tensors(node.run(otherwise, *operands)),
    )


def _while(
    node: Node, test: fx.GraphModule, step: fx.GraphModule, state: Sequence[Any], others: Sequence[Any]
) -> list[Held]:
    return control.loop(
        lambda _, now: _as_tensors(node.run(step, *now, *others)),
        _as_tensors(state),
        condition=lambda now: as_value(node.run(test, *now, *others)[0], "bool"),
    )


def _scan(
    node: Node, step: fx.GraphModule, state: Sequence[Value], rows: Sequence[Value], others: Sequence[Any]
) -> list[Held]:
    def turn(number: Value, now: list[Held]) -> list[Value]:
        return _as_tensors(node.run(step, *tensors(now), *(take(x, number, 0) for x in rows), *others))

    return control.loop(turn, state, rows[0].shape[0])


def _assert_scalar(node: Node, *_: Any) -> None:
    guards.require(expression(example_of(node.fx.args[0])), node.symbols)


def _assert_tensor(node: Node, holds: Value, message: str = "an assertion fails") -> None:
    require_equal(size_from(holds.astype("bool")), 1, message)


CONVERTERS: dict[str, Converter] = {
    "higher_order::cond": _cond,
    "higher_order::while_loop": _while,
    "higher_order::scan": _scan,
    "higher_order::map_impl": lambda node, step, rows, others: _scan(node, step, [], rows, others),
    "_local_scalar_dense": lambda node, x: item(x, "what item() reads").astype(number_dtype(node.example)),
    "_assert_scalar": _assert_scalar,
    "_assert_async.default|msg": _assert_tensor,
    # Tracing has checked the first, and has turned the others into `_assert_scalar`.
    **dict.fromkeys(
        ["_assert_tensor_metadata", "sym_constrain_range", "sym_constrain_range_for_size"],
        lambda *_, **__: None,
    ),
}
