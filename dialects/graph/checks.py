"""Ops that stop a run with an error. They have no result, and are never dead."""

from mlir import ir

from tilewright.dialects.attributes import DIM, DIMS, STRING
from tilewright.dialects.declare import OpSignature
from tilewright.dialects.graph.declare import Requirement
from tilewright.dialects.walk import create
from tilewright.symbolic import Shape

SIGNATURES = (
    OpSignature("require", attributes={"left": DIM, "relation": STRING, "right": DIM}, has_result=False),
    # Element k of the flattened tensor must lie in [-e, e), where e is extents[k % len(extents)].
    OpSignature("check_indices", ("indices",), attributes={"extents": DIMS}, has_result=False),
)
NAMES = ("graph.require", "graph.check_indices")


def require(requirement: Requirement) -> None:
    left, right = DIM.encode(requirement.left), DIM.encode(requirement.right)
    create("graph.require", None, left=left, relation=STRING.encode(requirement.relation), right=right)


def requirement_of(op: ir.Operation) -> Requirement:
    left, right = DIM.decode(op.attributes["left"]), DIM.decode(op.attributes["right"])
    return Requirement(left, STRING.decode(op.attributes["relation"]), right)


def check_indices(indices: ir.Value, extents: Shape) -> None:
    create("graph.check_indices", None, [indices], extents=DIMS.encode(extents))


def extents_of(op: ir.Operation) -> Shape:
    return tuple(DIMS.decode(op.attributes["extents"]))
