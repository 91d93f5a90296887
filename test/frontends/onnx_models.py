"""Small ONNX models for the tests, and their comparison with ONNX Runtime."""

import copy
from dataclasses import dataclass

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

import tilewright as tw
from tilewright.tensor_type import HALVES


@dataclass(frozen=True)
class Input:
    """An operand that arrives at run time. A string in the shape is a symbol."""

    shape: tuple
    dtype: str = "float32"
    low: float = -3
    high: float = 3

    def sample(self, sizes, rng):
        shape = [sizes.get(size, size) for size in self.shape]
        if self.dtype == "bool":
            return np.asarray(rng.random(shape) < 0.5)
        draw = rng.uniform if "float" in self.dtype else rng.integers
        return np.asarray(draw(self.low, self.high, shape), self.dtype)


@dataclass(frozen=True)
class Given(Input):
    """An input that always gets the same array."""

    array: np.ndarray = None

    def sample(self, sizes, rng):
        return self.array


def given(values, dtype=None):
    array = np.asarray(values, dtype)
    return Given(array.shape, array.dtype.name, array=array)


def floats(*shape, low=-3, high=3):
    return Input(shape, "float32", low, high)


def integers(*shape, low=-9, high=9, dtype="int64"):
    return Input(shape, dtype, low, high)


def bools(*shape):
    return Input(shape, "bool")


def weights(*shape, low=-1, high=1):
    return floats(*shape, low=low, high=high).sample({}, np.random.default_rng([*shape, 1]))


def declare(name, shape, dtype="float32"):
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)


def make_model(nodes, operands, outputs=("y",), opset=21):
    """`operands` maps names to `Input`s, or to the contents of initializers."""
    inputs = [declare(name, x.shape, x.dtype) for name, x in operands.items() if isinstance(x, Input)]
    stored = [
        numpy_helper.from_array(np.asarray(x), name)
        for name, x in operands.items()
        if not isinstance(x, Input)
    ]
    graph = helper.make_graph(
        nodes, "test", inputs, map(helper.make_empty_tensor_value_info, outputs), stored
    )
    domains = [helper.make_opsetid(domain, 1) for domain in sorted({node.domain for node in nodes} - {""})]
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset), *domains], ir_version=10)


@dataclass(frozen=True)
class Case:
    label: str
    model: onnx.ModelProto
    inputs: dict

    def __str__(self):
        return self.label

    def feeds(self, sizes):
        rng = np.random.default_rng(0)
        return {name: operand.sample(sizes, rng) for name, operand in self.inputs.items()}

    def with_constants(self, sizes):
        """Each input becomes an initializer."""
        model = copy.deepcopy(self.model)
        del model.graph.input[:]
        model.graph.initializer.extend(
            numpy_helper.from_array(x, name) for name, x in self.feeds(sizes).items()
        )
        return Case(self.label, model, {})

    def with_inputs(self):
        """Each initializer becomes an input."""
        model = copy.deepcopy(self.model)
        added = {tensor.name: given(numpy_helper.to_array(tensor)) for tensor in model.graph.initializer}
        del model.graph.initializer[:]
        model.graph.input.extend(declare(name, x.shape, x.dtype) for name, x in added.items())
        return Case(self.label, model, self.inputs | added)


def _case(label, nodes, operands, outputs, opset):
    inputs = {name: x for name, x in operands.items() if isinstance(x, Input)}
    return Case(label, make_model(nodes, operands, outputs, opset), inputs)


def op(op_type, *operands, opset=21, outputs=1, **attributes):
    """One node, named "it". An operand of None is left out."""
    names = ["" if x is None else f"x{k}" for k, x in enumerate(operands)]
    results = [f"y{k}" for k in range(outputs)]
    node = helper.make_node(op_type, names, results, "it", **attributes)
    present = {name: x for name, x in zip(names, operands, strict=True) if name}
    return _case("-".join([op_type, str(opset), *attributes]), [node], present, results, opset)


def each(op_types, opset=21, **operands):
    """Several ops on the same operands, in one model, to save on compiles."""
    text = "\n".join(f"y{k} = {name} ({', '.join(operands)})" for k, name in enumerate(op_types.split()))
    return program(f"{op_types.split()[0].partition('<')[0]}-etc-{opset}", text, opset, **operands)


def program(label, text, opset=21, **operands):
    """Nodes in ONNX's text syntax. The values whose names start with "y" are the outputs."""
    nodes = onnx.parser.parse_graph(f"g () => () {{ {text} }}").node
    outputs = [name for node in nodes for name in node.output if name.startswith("y")]
    return _case(label, nodes, operands, outputs, opset)


def reference(model):
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 3, 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    return onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])


def assert_same(results, expected, rtol=1e-4, atol=1e-5):
    results = results if isinstance(results, tuple) else (results,)
    for result, wanted in zip(results, expected, strict=True):
        if isinstance(wanted, list):
            assert_same(tuple(result), wanted, rtol, atol)
            continue
        assert (result.dtype, result.shape) == (wanted.dtype, wanted.shape)
        if wanted.dtype.name in HALVES:
            # References round after each step, where we round once.
            step = 2 * float(ml_dtypes.finfo(wanted.dtype).eps)
            np.testing.assert_allclose(result.astype("float32"), wanted.astype("float32"), step, step)
        elif wanted.dtype.kind == "f":
            np.testing.assert_allclose(result, wanted, rtol=rtol, atol=atol)
        else:
            np.testing.assert_array_equal(result, wanted)


def check(case, *sizes, dims=None):
    """Compile once, and compare with ONNX Runtime at each assignment of sizes to the symbols."""
    executable, session = tw.compile(tw.from_onnx(case.model, dims=dims), threads=1), reference(case.model)
    for assignment in sizes or [{}]:
        feeds = case.feeds(assignment)
        assert_same(executable(**feeds), session.run(None, feeds))
