"""What is refused, and how."""

import sys

import numpy as np
import pytest

import tilewright as tw
from frontends.tensorflow.against_tensorflow import keras, noise, tf
from tilewright import graph


def test_missing_ops_are_listed_at_once():
    def code(x):
        y = tf.cond(x[0, 0] > 0, lambda: tf.linalg.cholesky(x, name="inner"), lambda: x)
        return tf.math.lgamma(y, name="first") + tf.math.lgamma(x, name="second")

    with pytest.raises(
        tw.Error, match=r'\n  Cholesky: node "cond/inner"\n  Lgamma: nodes "first", "second"\n'
    ):
        tw.from_tensorflow(code, shape=(2, 2))


def test_a_users_converter_for_an_op_that_tensorflow_lacks_too():
    with tf.Graph().as_default() as source:
        tf.compat.v1.placeholder("float32", (None,), name="x")
    model = source.as_graph_def()
    model.node.add(name="y", op="ScaledPair", input=["x"]).attr["by"].f = 3

    def scaled_pair(node, x):
        return graph.relu(x), x * node.attributes["by"]

    module = tw.from_tensorflow(model, outputs=["y:1", "y"], converters={"ScaledPair": scaled_pair})
    assert [y.tolist() for y in tw.compile(module)([-1, 2])] == [[-3, 6], [0, 2]]


def test_a_change_to_a_variable_is_not_dropped():
    count = tf.Variable(0.0)
    bump = tf.function(lambda: count.assign_add(1, name="bump"))

    def code(x):
        bump()
        return x + count

    with pytest.raises(tw.Error, match='node "bump"\na compiled model can\'t change a variable'):
        tw.from_tensorflow(code, shape=())


def test_nodes_are_the_places_of_errors():
    function = tf.function(
        lambda a, b: tf.matmul(a, b, name="product"), input_signature=[tf.TensorSpec(None)] * 2
    )
    with pytest.raises(tw.Error, match=r'node "product": can\'t multiply \(2, 3\) by \(4, 5\)'):
        tw.from_tensorflow(function, shape={"a": (2, 3), "b": (4, 5)})


def graph_def(*nodes):
    model = tf.compat.v1.GraphDef()
    model.node.add(name="x", op="Placeholder").attr["dtype"].type = tf.float32.as_datatype_enum
    for name, op, *inputs in nodes:
        model.node.add(name=name, op=op, input=inputs)
    return model


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (lambda x: x, {"shape": None}, 'shape of its input "x"'),
        (lambda x, y: x, {}, "shape must map names to shapes: the inputs are x, y"),
        (lambda x: x, {"outputs": "z"}, 'no output or node "z"; the model\'s outputs are output0'),
        (lambda x: x, {"signature": "a"}, "only for a SavedModel"),
        (lambda x: x, {"converters": [1]}, "converters must map"),
        (lambda x: None, {}, "no outputs"),
        (lambda x: x @ x, {}, "can't trace the model: ValueError: .*rank 2"),
        (lambda x: tf.constant("a"), {}, "element type string is not supported"),
        (lambda x: tf.cast(x, "complex64"), {}, "element type complex64 is not supported"),
        (lambda x: tf.nn.dropout(x, 0.5), {}, "training=False"),
        (lambda x: tf.reduce_sum(x, tf.argmax(x)), {}, "the axes must be known at compile time"),
        (lambda x: tf.raw_ops.Cast(x=x, DstT="bfloat16", Truncate=True), {}, 'attribute "Truncate" of Cast'),
        (graph_def(("y", "Relu", "x")), {"dtype": "int32"}, "is float32 in the model, not int32"),
        (graph_def(("y", "Add", "x", "z")), {}, '"z" is not defined anywhere'),
        (graph_def(("y", "Add", "x")), {}, "Add takes 2 inputs, not 1"),
        (graph_def(("y", "Add", "x", "x:1")), {}, "its output 1 doesn't exist"),
        (graph_def(("y", "Add", "x", "z"), ("z", "Neg", "y")), {"outputs": "y"}, "a cycle of nodes"),
        (graph_def(("w", "VariableV2"), ("y", "Add", "x", "w")), {}, "freeze it"),
        (graph_def(("e", "Enter", "x"), ("y", "Exit", "e")), {}, "lower_control_flow=False"),
        (b"\x0a\x7fcut", {}, "damaged or cut short"),
        ("absent.pb", {}, "absent.pb: can't read the model"),
        (np.zeros(2), {}, "not ndarray"),
    ],
)
def test_refusals(model, options, message):
    with pytest.raises(tw.Error, match=message):
        tw.from_tensorflow(model, **{"shape": (2,), **options})


def test_a_shape_may_not_contradict_the_model():
    model = keras.Sequential([keras.Input((3,), name="x"), keras.layers.Dense(2)])
    with pytest.raises(tw.Error, match=r'"x" has the shape \(None, 3\) in the model, not \(2, 4\)'):
        tw.from_tensorflow(model, shape=noise(2, 4).shape)


def test_a_damaged_saved_model(tmp_path):
    with pytest.raises(tw.Error, match=r"the folder has no saved_model\.pb"):
        tw.from_tensorflow(tmp_path)
    (tmp_path / "saved_model.pb").write_bytes(b"\x08\x01\x12\x7f\x0a")
    with pytest.raises(tw.Error, match="can't load the SavedModel"):
        tw.from_tensorflow(tmp_path)


def test_without_tensorflow(monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorflow", None)
    with pytest.raises(tw.Error, match=r"^[^\n]*pip install 'tilewright\[tensorflow\]'$"):
        tw.from_tensorflow("model.pb")
