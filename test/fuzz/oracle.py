"""What a graph should give, and how far rounding may take a result from that.

Each node runs alone in ONNX Runtime, or in ONNX's reference where that has no kernel for the type. A value is
exact if no order of evaluation could round it differently, and then it must match exactly. For the others the
graph runs again with noise the size of rounding in every step, and the tolerance is how far the results move.
"""

import functools

import ml_dtypes
import numpy as np
from onnx import NodeProto
from onnx.defs import get_schema
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun
from onnxruntime.capi import onnxruntime_pybind11_state as ort_errors

from frontends.onnx_models import Input, make_model, reference
from fuzz.cases import OPSET, operands_of, subgraphs
from support.oracles import erf
from tilewright.tensor_type import FLOATS, HALVES

# These would turn a difference in the last bit into a large one, so they only get exact operands.
_JUMPS = {
    *("Floor", "Ceil", "Round", "Sign", "Mod", "ArgMax", "ArgMin", "TopK", "NonZero"),
    *("Less", "LessOrEqual", "Greater", "GreaterOrEqual", "Equal"),
}
_NEVER_ROUND = _JUMPS | {
    *("Abs", "Neg", "Relu", "Min", "Max", "Clip", "Where", "Cast", "ReduceMax", "ReduceMin", "MaxPool"),
    *("Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Expand", "Tile", "Slice"),
    *("Split", "Concat", "Pad", "Gather", "GatherElements", "ScatterElements", "Compress", "Trilu"),
    *("DepthToSpace", "SpaceToDepth"),
}
_EXACT_ON_SHORT_NUMBERS = {"Add", "Sub", "Mul", "MatMul", "Gemm", "ReduceSum", "CumSum"}
_TRIALS, _MARGIN = 3, 4


class Invalid(Exception):
    """It is not a graph whose results are settled."""


class Erf(OpRun):
    """The reference's own has only float32's precision."""

    def _run(self, x):
        return (erf(x),)


class Trace:
    """The values of a graph for one feed, as far as its nodes have been added."""

    def __init__(self, arrays):
        self.arrays, self.inexact = dict(arrays), set()

    def add(self, node):
        names = operands_of(node)
        results = _run(node, {name: self.arrays[name] for name in names})
        is_clean = self.inexact.isdisjoint(names)
        leaves_floats = node.op_type == "Cast" and not is_float(results[0])
        if not is_clean and (node.op_type in _JUMPS or leaves_floats):
            raise Invalid(f"{node.op_type} would magnify rounding")
        if any(is_float(x) and np.isnan(x).any() for x in results):
            raise Invalid("runtimes differ on what becomes of a NaN")
        is_exact = is_clean and (
            node.op_type in _NEVER_ROUND
            or (node.op_type in _EXACT_ON_SHORT_NUMBERS and all(_is_short(self.arrays[x]) for x in names))
        )
        self.arrays.update(zip(node.output, results, strict=True))
        self.inexact.update(name for name in node.output if is_float(self.arrays[name]) and not is_exact)


def trace_of(case, feed):
    trace = Trace(case.constants | feed)
    for node in case.nodes:
        trace.add(node)
    return trace


def expectations(case, feed):
    """For each output, an array and the largest difference from it that rounding explains."""
    trace, rng = trace_of(case, feed), np.random.default_rng(0)
    trials = [_with_noise(case, trace, rng) for _ in range(_TRIALS)]

    def tolerance(name):
        if name not in trace.inexact:
            return 0
        array = trace.arrays[name]
        spread = max(differences(trial[name], array).max(initial=0) for trial in trials)
        return _MARGIN * max(spread, _noise_floor(array))

    return [(trace.arrays[name], tolerance(name)) for name in case.outputs]


def differences(a, b):
    """Equal infinities are no distance apart, and a NaN is infinitely far from anything."""
    with np.errstate(all="ignore"):
        apart = np.abs(a.astype("float64") - b.astype("float64")) if is_float(a) else np.ones(a.shape)
        return np.where(a == b, 0, np.nan_to_num(apart, nan=np.inf, posinf=np.inf))


def is_float(array):
    return array.dtype.name in FLOATS


def _is_short(array):
    """So few bits that sums of their products fit in a float32."""
    if not is_float(array) or array.dtype.name in HALVES:
        return not is_float(array)
    return bool((np.abs(array) <= 16).all() and (array * 16 % 1 == 0).all())


def _with_noise(case, trace, rng):
    arrays = dict(trace.arrays)
    for node in case.nodes:
        if trace.inexact.isdisjoint(node.output):
            continue
        operands, rounds = (
            {name: arrays[name] for name in operands_of(node)},
            node.op_type not in _NEVER_ROUND,
        )
        # Noise in an operand stands for the rounding inside a sum, whose terms may cancel.
        shaken = operands.keys() - case.constants.keys() if subgraphs(node) else node.input[:1]
        if rounds:
            wide = [name for name in sorted(shaken) if operands[name].dtype.name not in HALVES]
            operands |= {name: _shaken(operands[name], rng, 0) for name in wide}
        for name, result in zip(node.output, _run(node, operands), strict=True):
            is_rounded = rounds or node.op_type == "Cast"
            arrays[name] = _shaken(result, rng, _noise_floor(result)) if is_rounded else result
    return arrays


def _noise_floor(array):
    """Functions such as erf and sigmoid have an absolute error."""
    return 8 * float(np.finfo("float64" if array.dtype == "float64" else "float32").eps)


def _shaken(array, rng, floor):
    if not is_float(array):
        return array
    relative = float(ml_dtypes.finfo(array.dtype).eps) * (1 if array.dtype.name in HALVES else 16)
    wide = array.astype("float64")
    noise = rng.uniform(0.6, 1, array.shape) * rng.choice([-1, 1], array.shape)
    return np.asarray(np.copysign(wide * (1 + relative * noise) + floor * noise, wide), array.dtype)


@np.errstate(all="ignore")
def _run(node, operands):
    """Half precision is computed in float32 and rounded once."""
    half = next((x.dtype for x in operands.values() if x.dtype.name in HALVES), None)
    if half is not None and half.name == "bfloat16" and not _takes_bfloat16(node.op_type):
        raise Invalid(f"{node.op_type} is not defined for bfloat16")
    operands = {name: x.astype("float32") if x.dtype.name in HALVES else x for name, x in operands.items()}
    # ONNX Runtime can't return bfloat16, and leaves some results of empty operands unwritten.
    is_for_reference = node.op_type == "Cast" or not all(x.size for x in operands.values())
    is_for_reference &= node.op_type != "MaxPool"  # The reference drops the padding of some.
    kinds = tuple((name, x.ndim, x.dtype.name) for name, x in operands.items())
    model, session = _prepared(node.SerializeToString(), kinds)
    if session is None and subgraphs(node):
        raise Invalid("the reference gets the shapes of a loop's results wrong")
    if session is None or (is_for_reference and not subgraphs(node)):
        session = ReferenceEvaluator(model, new_ops=[Erf])
    try:
        results = [np.asarray(x) for x in session.run(None, operands)]
    except Exception as error:
        raise Invalid(f"{node.op_type}: {error}") from None
    if node.op_type.startswith("Reduce"):  # The reference sums small integers in 64 bits, as numpy does.
        results = [results[0].astype(operands[node.input[0]].dtype)]
    if half is None or node.op_type == "Cast":
        return results
    return [x.astype(half) if x.dtype == "float32" else x for x in results]


def _takes_bfloat16(op_type):
    return any(
        "tensor(bfloat16)" in each.allowed_type_strs for each in get_schema(op_type, OPSET).type_constraints
    )


@functools.lru_cache(256)
def _prepared(node_bytes, kinds):
    node = NodeProto.FromString(node_bytes)
    inputs = {name: Input([None] * rank, dtype) for name, rank, dtype in kinds}
    model = make_model([node], inputs, node.output, OPSET)
    try:
        return model, reference(model)
    except ort_errors.NotImplemented:
        return model, None
    except (ort_errors.Fail, ort_errors.InvalidGraph, ort_errors.InvalidArgument) as error:
        raise Invalid(f"{node.op_type}: {error}") from None
