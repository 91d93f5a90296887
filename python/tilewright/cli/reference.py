"""`--check`: compares a compiled model's outputs with another implementation's."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tilewright.cli.arrays import describe_type
from tilewright.errors import Error
from tilewright.runtime.memory import Array
from tilewright.tensor_type import FLOATS

# For floats: absolute up to a magnitude of 1, and relative above. Integers must be equal.
_TOLERANCE = 1e-3


def check(model: Path | bytes, inputs: Mapping[str, Array], outputs: Sequence[tuple[str, Array]]) -> str:
    """Say how close the outputs are to the reference's, or raise if they aren't close."""
    native = {name: array.astype(array.dtype.newbyteorder("="), copy=False) for name, array in inputs.items()}
    reference, results = _run_reference(model if isinstance(model, bytes) else str(model), native)
    largest = 0.0
    for (name, found), expected in zip(outputs, results, strict=True):
        try:
            largest = max(largest, _compare(found, np.asarray(expected)))
        except Error as error:
            raise Error(f'output "{name}" does not match {reference}: {error}') from None
    return f"matches {reference}: the largest difference is {largest:.2g}"


def _compare(found: Array, expected: Array) -> float:
    if (found.shape, found.dtype) != (expected.shape, expected.dtype):
        raise Error(f"it is {describe_type(found)}, not {describe_type(expected)}")
    found, expected = found.ravel(), expected.ravel()
    with np.errstate(over="ignore", invalid="ignore"):
        equal = (found == expected) | (np.isnan(found) & np.isnan(expected))
        difference = np.where(equal, 0, np.abs(found.astype(np.float64) - expected))
        close = equal
        if found.dtype.name in FLOATS:
            close = equal | (
                np.isfinite(expected) & (difference <= _TOLERANCE * np.maximum(np.abs(expected), 1))
            )
    if not close.all():
        worst = np.argmax(np.where(close, -1, difference))
        raise Error(
            f"{np.count_nonzero(~close):,} of {close.size:,} values differ; the largest difference is "
            f"{difference[worst]:.2g}, where it has {found[worst]!s} for {expected[worst]!s}"
        )
    return float(difference.max(initial=0))


def _run_reference(model: str | bytes, inputs: dict[str, Array]) -> tuple[str, Sequence[Any]]:
    """The name and the results of the first reference that can run the model."""
    problems = []
    for name, run in ("ONNX Runtime", _run_onnxruntime), ("ONNX's reference evaluator", _run_evaluator):
        try:
            return name, run(model, inputs)
        except ImportError:
            problems.append(f"{name} is not installed; `pip install onnxruntime` adds it")
        except Exception as error:  # Neither has a base class for its errors.
            first_line = str(error).strip().partition("\n")[0]
            problems.append(f"{name} failed: {first_line or type(error).__name__}")
    raise Error("\n  ".join(["--check found no reference that can run this model", *problems]))


def _run_onnxruntime(model: str | bytes, inputs: dict[str, Array]) -> list[Any]:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # It reads this as it is imported.
    import onnxruntime  # type: ignore[import-untyped, import-not-found, unused-ignore]

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # Its errors come back as exceptions.
    # A reference should compute the model as it is written.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"], enable_fallback=False)
    return list(session.run(None, inputs))


def _run_evaluator(model: str | bytes, inputs: dict[str, Array]) -> list[Any]:
    import onnx
    from onnx.reference import ReferenceEvaluator

    proto = onnx.load_from_string(model) if isinstance(model, bytes) else onnx.load(model, format="protobuf")
    with np.errstate(all="ignore"):
        return list(ReferenceEvaluator(proto).run(None, inputs))
