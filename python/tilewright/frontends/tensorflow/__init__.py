"""The TensorFlow importer. TensorFlow itself is only imported when a model is."""

import importlib.util
from collections.abc import Mapping, Sequence
from typing import Any

from tilewright.dialects.module import Module
from tilewright.errors import Error
from tilewright.frontends.converters import UserConverter, checked_converters
from tilewright.frontends.input_shapes import Shapes, output_names

__all__ = ["from_tensorflow"]


def from_tensorflow(
    model: Any,
    *,
    shape: Shapes | None = None,
    dtype: Any = None,
    outputs: Sequence[str] | str | None = None,
    dims: Mapping[str, int] | None = None,
    signature: str | None = None,
    use_dense: bool = False,
    converters: Mapping[str, UserConverter] | None = None,
) -> Module:
    """Import a GraphDef, a SavedModel, a tf.function or a Keras model, or the path of a stored one.

    `shape` and `dtype` say what the model leaves open about its inputs, as in `shape={"x": ("batch", 3)}`.
    `outputs` names the results, nodes or Keras layers to compute, and `signature` a SavedModel's function.
    With `use_dense`, each matrix product is a `graph.dense`, not a `graph.matmul`.
    """
    if importlib.util.find_spec("tensorflow") is None:
        raise Error("reading a TensorFlow model needs TensorFlow: pip install 'tilewright[tensorflow]'")
    from tilewright.frontends.tensorflow.importer import import_source
    from tilewright.frontends.tensorflow.loading import load
    from tilewright.frontends.tensorflow.source import Request

    custom = checked_converters(converters)
    source = load(model, Request(shape, dtype, output_names(outputs), signature))
    return import_source(source, dims, use_dense, custom)
