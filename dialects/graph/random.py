"""Random numbers. Each is a hash of a seed and its position, so threads and tiles can't change it."""

from tilewright.dialects.attributes import Sizes
from tilewright.dialects.graph.declare import Kind, declare, expect
from tilewright.dialects.loop.analysis import flat_index
from tilewright.dialects.loop.scalar import Scalar, index
from tilewright.dialects.loop.tensors import Tensor, compute
from tilewright.symbolic import Dim
from tilewright.tensor_type import INTEGERS

_GOLDEN_RATIO = 0x9E3779B97F4A7C15
_STEPS = 2**24  # As many as float32 can tell apart below 1.


def _mix(z: Scalar) -> Scalar:
    """The output function of SplitMix64."""
    z = (z ^ (z // 2**30)) * 0xBF58476D1CE4E5B9
    z = (z ^ (z // 2**27)) * 0x94D049BB133111EB
    return z ^ (z // 2**31)


@declare(Kind.INJECTIVE)
def random_uniform(seed: Tensor, *, shape: Sizes) -> Tensor:
    """float32 in [0, 1)."""
    expect(seed.rank == 0 and seed.dtype in INTEGERS, f"a seed must be an integer scalar, not {seed.type}")

    def element(*i: Dim) -> Scalar:
        count = index(flat_index(i, shape) + 1).astype("uint64")
        bits = _mix(_mix(seed[()].astype("uint64")) + count * _GOLDEN_RATIO)
        return (bits // (2**64 // _STEPS)).astype("int32").astype("float32") / _STEPS

    return compute(shape, element, "random")
