"""Reads of variables, which become constants."""

from tilewright.frontends.tensorflow.attributes import captured_array
from tilewright.frontends.tensorflow.node import Converter, Flow, Node, Variable, tensor
from tilewright.frontends.tensorflow.ops.indexing import gather_nd, gathered
from tilewright.frontends.values import Value, from_weight


def _read(node: Node, variable: Flow) -> Value:
    # Freezing a graph may leave the read, and put a constant in place of the variable.
    if not isinstance(variable, Variable):
        return tensor(variable)
    array = captured_array(variable.handle, node["dtype"])
    return from_weight(array, node.library.module.weights, variable.name, not variable.is_trainable)


def _gather(node: Node, variable: Flow, indices: Flow) -> Value:
    node.ignore("validate_indices")
    return gathered(_read(node, variable), tensor(indices), node["batch_dims"], node["batch_dims"])


CONVERTERS: dict[str, Converter] = {
    "ReadVariableOp": _read,
    "ResourceGather": _gather,
    "ResourceGatherNd": lambda node, variable, at: gather_nd(node, _read(node, variable), tensor(at)),
}
