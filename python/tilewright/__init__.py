"""Tilewright, a tensor compiler on MLIR.

import tilewright as tw
model = tw.compile(tw.from_onnx("model.onnx"))
y = model(x)
"""

import importlib
from typing import TYPE_CHECKING, Any

from tilewright.errors import Error, ScheduleError

if TYPE_CHECKING:
    from tilewright import graph, loop, onnx_backend, passes, schedule, training, tuning
    from tilewright.compiler import compile
    from tilewright.dialects.module import Module, parse
    from tilewright.frontends.mxnet import from_mxnet
    from tilewright.frontends.onnx import from_onnx
    from tilewright.frontends.tensorflow import from_tensorflow
    from tilewright.frontends.torch import from_torch
    from tilewright.graph.gradients import gradient
    from tilewright.runtime.archive import load
    from tilewright.runtime.executable import Executable
    from tilewright.schedule import Schedule, Trace
    from tilewright.training import Trainer
    from tilewright.tuning.tune import tune

__all__ = [
    "Error",
    "Executable",
    "Module",
    "Schedule",
    "ScheduleError",
    "Trace",
    "Trainer",
    "compile",
    "from_mxnet",
    "from_onnx",
    "from_tensorflow",
    "from_torch",
    "gradient",
    "graph",
    "load",
    "loop",
    "onnx_backend",
    "parse",
    "passes",
    "schedule",
    "training",
    "tune",
    "tuning",
]

# Names load on first use, so that running compiled code imports neither MLIR nor ONNX.
_HOMES = {
    "Executable": "runtime.executable",
    "Module": "dialects.module",
    "Schedule": "schedule",
    "Trace": "schedule",
    "Trainer": "training",
    "compile": "compiler",
    "from_mxnet": "frontends.mxnet",
    "from_onnx": "frontends.onnx",
    "from_tensorflow": "frontends.tensorflow",
    "from_torch": "frontends.torch",
    "gradient": "graph.gradients",
    "load": "runtime.archive",
    "parse": "dialects.module",
    "tune": "tuning.tune",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f"tilewright.{_HOMES[name]}"), name)
    if name in __all__:
        return importlib.import_module(f"tilewright.{name}")
    raise AttributeError(f"module 'tilewright' has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
