"""The other ways to run a model, all in float32. Each gives a function from inputs by name to outputs."""

import os
import sys
from importlib.util import find_spec


def onnxruntime(model, threads):
    """With its defaults, which are every graph optimisation and a pool that spins."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # It reads this as it is imported.
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    # What Tilewright is told of the sizes, it is told too.
    for name, size in model.dims.items():
        options.add_free_dimension_override_by_name(name, size)
    session = onnxruntime.InferenceSession(model.path, options, ["CPUExecutionProvider"])
    return lambda inputs: session.run(None, inputs)


def openvino(model, threads):
    """For latency, and with no copies of inputs or outputs. Left alone it would use bfloat16 where it can."""
    sys.modules["openvino_telemetry"] = None  # Even if it is installed, it can't be imported.
    import openvino

    core = openvino.Core()
    graph = core.read_model(model.path)
    if model.dims:
        (inputs,) = model.cases.values()
        graph.reshape({name: list(array.shape) for name, array in inputs.items()})
    options = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": threads,
        # It would pin the calling thread, which the other contenders use too.
        "ENABLE_CPU_PINNING": False,
    }
    request = core.compile_model(graph, "CPU", options).create_infer_request()
    return lambda inputs: request.infer(inputs, share_inputs=True, share_outputs=True).to_tuple()


def torch_eager(model, threads):
    return _torch(model, threads, compiled=False)


def torch_compile(model, threads):
    """Inductor, with the weights frozen so that it may pack them, and a graph for each shape."""
    return _torch(model, threads, compiled=True)


def _torch(model, threads, compiled):
    if model.torch_name is None:
        return None
    import torch

    import export

    torch.set_num_threads(threads)
    module = export.load(model.torch_name)
    if compiled:
        torch.compiler.reset()
        module = torch.compile(module, dynamic=False, options={"freezing": True})

    def run(inputs):
        with torch.no_grad():
            return [module(*map(torch.from_numpy, inputs.values())).numpy()]

    return run


REFERENCE = "ONNX Runtime"
RUNTIMES = {REFERENCE: onnxruntime, "OpenVINO": openvino}
PYTORCH = {"PyTorch": torch_eager, "torch.compile": torch_compile}


def require(with_torch):
    # Imported here, so that measuring a peer's memory doesn't count Tilewright's.
    import tilewright as tw
    import zoo

    zoo.require("onnxruntime", *(["torch", "transformers"] if with_torch else []))
    if find_spec("openvino") is None:
        raise tw.Error("this needs OpenVINO, without its telemetry: pip install --no-deps openvino")
