"""The greedy step of non-maximum suppression."""

from tilewright.dialects.graph.declare import Kind, declare, expect, expect_dtype, require_equal
from tilewright.dialects.loop.explicit import Destination, Explicit, serial, when
from tilewright.dialects.loop.scalar import Scalar, apply
from tilewright.dialects.loop.tensors import Tensor
from tilewright.symbolic import format_shape
from tilewright.tensor_type import FLOATS, TensorType


def _overlap(a: list[Scalar], b: list[Scalar]) -> Scalar:
    """Intersection over union. It is NaN for two empty boxes, which then suppress nothing."""
    height, width = (
        apply("max", apply("min", a[k + 2], b[k + 2]) - apply("max", a[k], b[k]), 0) for k in range(2)
    )
    first, second = ((box[2] - box[0]) * (box[3] - box[1]) for box in (a, b))
    return height * width / (first + second - height * width)


@declare(Kind.ANCHOR)
def suppress(boxes: Tensor, eligible: Tensor, threshold: Tensor, limit: Tensor) -> Tensor:
    """In each row, keep up to `limit` eligible boxes that overlap no earlier kept one by over `threshold`.

    `boxes` is (rows, n, 4): two lower and then two upper coordinates. The result is (rows, n + 1), with the
    kept positions, filled up with zeros, and then how many those are.
    """
    expect_dtype("suppress", FLOATS, boxes, threshold)
    problem = f"can't suppress boxes of {format_shape(boxes.shape)} by a mask of {eligible.type}"
    expect(
        boxes.rank == 3 and boxes.shape[2] == 4 and (eligible.rank, eligible.dtype) == (2, "bool"), problem
    )
    expect(
        threshold.rank == 0 and limit.type == TensorType((), "int64"), "its threshold and limit are scalars"
    )
    rows, n = (require_equal(a, b, problem) for a, b in zip(boxes.shape, eligible.shape, strict=False))

    def fill(out: Destination) -> None:
        for row in serial(rows, name="row"):
            out[row, n] = 0
            for box in serial(n, name="box"):
                out[row, box] = 0
                count = out[row, n]
                with when(eligible[row, box] & (count < limit[()])):
                    out[row, count], out[row, n] = box, count + 1
                    for slot in serial(count, name="kept"):
                        pair = ([boxes[row, at, k] for k in range(4)] for at in (box, out[row, slot]))
                        with when(_overlap(*pair) > threshold[()]):
                            out[row, count], out[row, n] = 0, count

    return Explicit(TensorType((rows, n + 1), "int64"), fill, "suppress")
