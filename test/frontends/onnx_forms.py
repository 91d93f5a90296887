"""ONNX's node cases in other forms: with constants for inputs, and with symbols for sizes."""

import copy

import numpy as np
from onnx import helper, numpy_helper

import tilewright as tw
from tilewright.frontends.onnx.inputs import innermost


def with_constants(model, values):
    """For the inputs that `values` names. Nodes make a sequence or an optional value from initializers."""
    model, nodes = copy.deepcopy(model), []

    def define(name, kind, value):
        if kind.HasField("tensor_type"):
            model.graph.initializer.append(numpy_helper.from_array(value, name))
        elif value is None:
            nodes.append(helper.make_node("Optional", [], [name], type=kind.optional_type.elem_type))
        elif kind.HasField("optional_type"):
            define(f"{name}.held", kind.optional_type.elem_type, value)
            nodes.append(helper.make_node("Optional", [f"{name}.held"], [name]))
        elif value:
            for item, array in (items := {f"{name}.{k}": x for k, x in enumerate(value)}).items():
                define(item, kind.sequence_type.elem_type, array)
            nodes.append(helper.make_node("SequenceConstruct", items, [name]))
        else:
            nodes.append(helper.make_node("SequenceEmpty", [], [name], dtype=innermost(kind).elem_type))

    for each in [each for each in model.graph.input if each.name in values]:
        define(each.name, each.type, values[each.name])
        model.graph.input.remove(each)
    for node in reversed(nodes):
        model.graph.node.insert(0, node)
    return model


def shapes_of(model, values):
    """What `shape` takes. Only the rank is said of the tensors in a sequence or an optional value."""
    shapes = {}
    for each in model.graph.input:
        value = values[each.name]
        if each.type.HasField("tensor_type"):
            shapes[each.name] = list(value.shape)
        else:
            held = value if isinstance(value, list) else [value] * (value is not None)
            shapes[each.name] = [None] * (np.ndim(held[0]) if held else len(innermost(each.type).shape.dim))
    return shapes


def symbolic_shapes(model, values):
    """A symbol of its own for each size, but for those that the importer says it must know."""

    def is_accepted(shapes):
        try:
            tw.from_onnx(model, shape=shapes)
        except tw.Error:
            return False
        return True

    shapes = shapes_of(model, values)
    if is_accepted(unknown := {name: [None] * len(shape) for name, shape in shapes.items()}):
        return unknown
    for shape in shapes.values():
        for axis, size in enumerate(shape):
            shape[axis] = None
            if not is_accepted(shapes):
                shape[axis] = size
    return shapes
