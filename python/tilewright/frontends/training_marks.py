"""What an imported model keeps for a later gradient, and that changes no result until then."""

from collections.abc import Sequence

from tilewright.dialects.graph import constants, elementwise, modes
from tilewright.dialects.walk import producer
from tilewright.frontends.values import Value, apply
from tilewright.tensor_type import FLOATS


def without_gradient(x: Value) -> Value:
    """A literal has none, and stays one for the converters that read it."""
    if x.dtype not in FLOATS or x.elements is not None:
        return x
    source = producer(x.mlir)
    is_literal = source is not None and source.name in constants.NAMES and constants.name_of(source) is None
    return x if is_literal else apply(elementwise.stop_gradient, x)


def dropout_when_trained(x: Value, rate: float, shared: Sequence[int] = ()) -> Value:
    """`x`, until a `Trainer` turns the dropout on."""
    is_off = x.dtype not in FLOATS or not 0 < rate <= 1
    return x if is_off else apply(modes.dropout, x, rate=float(rate), shared=tuple(shared))
