"""Branches, loops and TensorArrays."""

import numpy as np

import tilewright as tw
from frontends.tensorflow.against_tensorflow import assert_matches, check, noise, tf


def test_branches():
    weight = tf.Variable(noise(3, 3))

    def code(x, n):
        tf.debugging.assert_less(n, 100)
        sized = tf.cond(n > 0, lambda: x @ weight, lambda: x[:1] - 1)
        return sized, tf.switch_case(n, [lambda: x + 1, lambda: x * 2, lambda: -x])

    check(code, *([noise(2, 3), np.int32(n)] for n in (0, 1, 2, -1, 9)))


def test_a_branch_that_is_never_taken_may_hold_anything():
    def code(x):
        return tf.cond(tf.shape(x)[0] > 5, lambda: tf.linalg.inv(x), lambda: x * 2)

    function = tf.function(code, input_signature=[tf.TensorSpec((None, 2))])
    assert "graph.if" not in str(tw.from_tensorflow(function, shape=(2, 2)))


def test_nested_loops_whose_state_grows():
    def code(x, n):
        grown = x[:1]
        for i in tf.range(n):
            tf.autograph.experimental.set_loop_options(shape_invariants=[(grown, tf.TensorShape([None, 3]))])
            row = x[i]
            while tf.reduce_sum(tf.abs(row)) < 10:
                row *= 2
            if i % 2 == 0:
                grown = tf.concat([grown, row[None]], 0)
        return grown

    check(code, *([noise(5, 3), np.int32(n)] for n in (5, 0)))


def test_tensor_arrays():
    def code(x):
        growing = tf.TensorArray("float32", 0, dynamic_size=True, element_shape=(3,))
        sums = tf.TensorArray("float32", 8, clear_after_read=False).write(0, x[0])
        for i in tf.range(1, tf.shape(x)[0]):
            growing = growing.write(2 * i, x[i])
            sums = sums.write(i, sums.read(i - 1) + x[i])
        mapped = tf.map_fn(lambda row: tf.reduce_max(row), x)
        return growing.stack(), sums.gather([2, 0, 7]), mapped, tf.scan(lambda a, b: a * b, x, reverse=True)

    check(code, [noise(4, 3)], [noise(1, 3)], shapes=[(None, 3)])


def test_a_switch_of_tensorflow_1_on_a_constant():
    with tf.Graph().as_default() as graph:
        x = tf.compat.v1.placeholder("float32", (2,), name="x")
        flag = tf.compat.v1.placeholder_with_default(False, (), name="is_training")
        off, on = tf.raw_ops.Switch(data=x, pred=flag)
        with tf.control_dependencies([tf.identity(on)]):
            ones = tf.constant([1.0, 1.0])
        tf.raw_ops.Merge(inputs=[ones + tf.random.uniform((2,)), off * 3], name="y")
    with tf.compat.v1.Session(graph=graph) as session:
        expected = session.run(["y:0", "y:1"], {x: noise(2)})
    assert_matches(tw.compile(tw.from_tensorflow(graph, outputs=["y", "y:1"])), [noise(2)], expected)
