"""Whole models, in each form that TensorFlow has for them."""

import numpy as np
import pytest

import tilewright as tw
from frontends.tensorflow.against_tensorflow import assert_matches, keras, noise, randomized, tf
from tilewright.cli.main import main

layers = keras.layers


@pytest.fixture(autouse=True)
def seeded():
    keras.utils.set_random_seed(0)


def small_network():
    image = keras.Input((8, 8, 3), name="image")
    x = layers.ReLU(6)(layers.BatchNormalization()(layers.Conv2D(8, 3, 2, "same")(image)))
    x = layers.GlobalAveragePooling2D(name="features")(layers.DepthwiseConv2D(3, padding="same")(x))
    return randomized(keras.Model(image, layers.Dense(5, "softmax", name="shares")(layers.Dropout(0.5)(x))))


def frozen(model, *specs):
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

    function = tf.function(lambda image: model(image)).get_concrete_function(*specs)
    return convert_variables_to_constants_v2(function, lower_control_flow=False).graph.as_graph_def()


def test_every_form_of_a_model(tmp_path, capsys):
    network, image = small_network(), noise(2, 8, 8, 3)
    graph = frozen(network, tf.TensorSpec((None, 8, 8, 3)))
    (tmp_path / "binary").write_bytes(graph.SerializeToString())
    (tmp_path / "text").write_text(str(graph))
    network.export(tmp_path / "saved", verbose=False)
    for suffix in "keras", "h5":
        network.save(tmp_path / f"model.{suffix}")
        (tmp_path / f"model.{suffix}").rename(tmp_path / suffix)

    model = tw.compile(tw.from_tensorflow(network, shape=("batch", None, None, None)))
    assert (str(model.inputs["image"]), str(model.outputs["shares"])) == (
        "float32(batch, 8, 8, 3)",
        "float32(batch, 5)",
    )
    assert_matches(model, [image], expected := network(image))
    for form in graph, graph.SerializeToString(), tf.saved_model.load(tmp_path / "saved"):
        assert_matches(tw.compile(tw.from_tensorflow(form, dims={"image_dim0": 2})), [image], expected)

    # No name says what a file is.
    np.save(tmp_path / "image.npy", image)
    for name in "binary", "text", "saved", "saved/saved_model.pb", "keras", "h5":
        flags = [
            "--dim",
            "image_dim0=2",
            "--input",
            f"image={tmp_path / 'image.npy'}",
            "-o",
            str(tmp_path / "y.npy"),
        ]
        assert main(["run", str(tmp_path / name), *flags]) == 0, capsys.readouterr().err
        np.testing.assert_allclose(np.load(tmp_path / "y.npy"), expected, atol=1e-6)


def test_outputs_name_layers_and_shape_cuts_a_graph():
    network, image = small_network(), noise(2, 8, 8, 3)
    features = keras.Model(network.input, network.get_layer("features").output)(image)
    model = tw.compile(tw.from_tensorflow(network, shape=image.shape, outputs=["shares", "features"]))
    assert list(model.outputs) == ["shares", "features"]
    assert_matches(model, [image], [network(image), features])

    graph = frozen(network, tf.TensorSpec((None, 8, 8, 3)))
    (pool,) = (node.name for node in graph.node if node.op == "Mean")
    head = tw.compile(tw.from_tensorflow(graph, shape={pool: (2, 8)}, outputs="Identity:0"))
    assert_matches(head, [features.numpy()], network(image))


def test_signatures_and_named_results(tmp_path):
    module = tf.Module()
    module.table = tf.Variable(noise(7, 3))
    specs = tf.TensorSpec((None,), "int64", name="Ids"), tf.TensorSpec((), name="by")

    @tf.function(input_signature=specs)
    def look_up(ids, by):
        return {"rows": tf.gather(module.table, ids) * by, "text": tf.strings.as_string(ids)}

    tf.saved_model.save(module, tmp_path, {"first": look_up, "second": look_up})
    with pytest.raises(
        tw.Error, match="name one with `signature`; the SavedModel's signatures are first, second"
    ):
        tw.from_tensorflow(tmp_path)
    model = tw.compile(tw.from_tensorflow(tmp_path, signature="second", outputs="rows"))
    np.testing.assert_array_equal(model(Ids=[6, 0], by=2), module.table.numpy()[[6, 0]] * 2)


def test_a_saved_model_of_tensorflow_1(tmp_path):
    v1 = tf.compat.v1
    with tf.Graph().as_default(), v1.Session() as session:
        a, b = (v1.placeholder("float32", (None, 3)) for _ in range(2))
        y = tf.matmul(a, v1.get_variable("w", initializer=noise(3, 3), use_resource=False)) - b
        session.run(v1.global_variables_initializer())
        v1.saved_model.simple_save(session, str(tmp_path / "saved"), {"x": a, "less": b}, {"y": y})
        expected = session.run(y, {a: noise(2, 3), b: noise(2, 3, seed=1)})
    model = tw.compile(tw.from_tensorflow(tmp_path / "saved"))
    np.testing.assert_allclose(model(x=noise(2, 3), less=noise(2, 3, seed=1)), expected, atol=1e-6)
    assert list(model.outputs) == ["y"]


def test_an_attention_block():
    ids = keras.Input((None,), dtype="int32", name="ids")
    x = layers.Embedding(11, 16, mask_zero=True, embeddings_initializer="normal")(ids) * 20
    x = layers.LayerNormalization()(x + layers.MultiHeadAttention(2, 8)(x, x, use_causal_mask=True))
    block = randomized(keras.Model(ids, x + layers.Dense(16)(layers.Dense(32, "gelu")(x))))
    model = tw.compile(module := tw.from_tensorflow(block))
    assert "graph.layer_norm" in str(tw.passes.run(module, "optimize"))
    for tokens in np.array([[3, 1, 4, 1, 5], [9, 2, 6, 0, 0]], "int32"), np.array([[7]], "int32"):
        assert_matches(model, [tokens], block(tokens))


@pytest.mark.filterwarnings("ignore:Layer .* was passed an input with a mask")
def test_recurrent_layers():
    steps = keras.Input((None, 3), name="steps")
    sequence, _, memory = layers.LSTM(4, return_sequences=True, return_state=True)(layers.Masking()(steps))
    network = randomized(keras.Model(steps, [sequence, memory, layers.GRU(4, go_backwards=True)(sequence)]))
    model = tw.compile(tw.from_tensorflow(network))
    padded = noise(2, 6, 3) * (np.arange(6) < [[6], [3]])[..., None].astype("float32")
    for x in padded, noise(1, 1, 3):
        assert_matches(model, [x], network(x))


def test_a_subclassed_model_takes_shapes_by_parameter():
    class Gate(keras.Model):
        def __init__(self):
            super().__init__()
            self.dense = layers.Dense(3)

        def call(self, x, keep, training=None):
            return tf.where(keep, self.dense(x), 0.0)

    gate, x, keep = Gate(), noise(2, 3), np.array([True, False, True])
    module = tw.from_tensorflow(gate, shape={"x": (None, 3), "keep": (3,)}, dtype={"keep": tf.bool})
    assert_matches(tw.compile(module), [x, keep], gate(x, keep=keep))


@pytest.mark.models
@pytest.mark.parametrize("name", ["MobileNetV2", "ResNet50"])
def test_keras_applications(name):
    network = randomized(getattr(keras.applications, name)(weights=None, classifier_activation=None))
    for layer in network.layers:
        if isinstance(layer, layers.BatchNormalization):
            layer.momentum = 0.0
        # Training leaves residual branches small. At full size, ResNet50 turns rounding into errors of 1e-4.
        if layer.name.endswith("_3_bn"):
            layer.gamma.assign(layer.gamma / 4)
    # Until its statistics have seen data, a seeded network's output hardly depends on its input.
    network(noise(2, 224, 224, 3, seed=1), training=True)
    images = noise(2, 224, 224, 3)
    found, expected = tw.compile(tw.from_tensorflow(network))(images), network(images).numpy()
    print(f"{name}: off by {np.abs(found - expected).max():.1e}")
    assert np.abs(expected[0] - expected[1]).max() > 0.1
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.models
def test_gradients_by_the_names_of_variables():
    model, image = small_network(), noise(2, 8, 8, 3)

    def loss(x):
        shares = model(x)
        return tf.reduce_sum(tf.sin(5 * shares) * tf.stop_gradient(shares))

    with tf.GradientTape() as tape:
        value = loss(image)
    module = tw.from_tensorflow(tf.function(loss).get_concrete_function(tf.TensorSpec(image.shape)))
    found = tw.compile(tw.gradient(module, [each.path for each in model.trainable_variables]))(image)
    for actual, expected in zip(
        found, [value, *tape.gradient(value, model.trainable_variables)], strict=True
    ):
        np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-5)


def test_gradients_at_the_corners_of_activations():
    def loss(x):
        clipped = tf.raw_ops.ClipByValue(t=x, clip_value_min=0.0, clip_value_max=6.0)
        return tf.reduce_sum(tf.nn.relu6(x) + 2 * clipped + 4 * tf.nn.leaky_relu(x, 0.125))

    module = tw.from_tensorflow(tf.function(loss).get_concrete_function(tf.TensorSpec([5])))
    _, found = tw.compile(tw.gradient(module))(np.float32([-1, 0, 3, 6, 7]))
    assert found.tolist() == [0.5, 2.5, 7, 6, 4]
