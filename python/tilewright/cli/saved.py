"""A MODEL that is already compiled. Running one imports no compiler."""

import time
from argparse import Namespace
from collections.abc import Mapping
from dataclasses import dataclass

from tilewright.errors import Error
from tilewright.runtime.archive import load
from tilewright.runtime.container import is_container
from tilewright.runtime.executable import Executable
from tilewright.tensor_type import TensorType

# The flags that only the compiler can honour, with their defaults.
_COMPILER_FLAGS = {"target": "cpu", "database": None, "weights": None}


@dataclass(frozen=True)
class SavedModel:
    name: str
    executable: Executable
    inputs: dict[str, TensorType]
    output_names: list[str]
    sizes: Mapping[str, int]
    load_seconds: float
    onnx: None = None


def is_saved(arguments: Namespace) -> bool:
    """It also refuses the flags that can't apply to such a model."""
    if arguments.model is None or not is_container(arguments.model):
        return False
    for flag, default in _COMPILER_FLAGS.items():
        if getattr(arguments, flag, default) != default:
            raise Error(f"{arguments.model}: it is already compiled, so --{flag} can't change it")
    if arguments.shapes:
        raise Error(f"{arguments.model}: it is already compiled, so --shape can't change it")
    return True


def load_saved(arguments: Namespace, dims: Mapping[str, int]) -> SavedModel:
    start = time.perf_counter()
    executable = load(arguments.model, arguments.threads)
    seconds = time.perf_counter() - start
    for kind in *executable.inputs.values(), *executable.outputs.values():
        if not isinstance(kind, TensorType):
            raise Error(f"the command line only passes tensors, not {kind}: call this one from Python")
    inputs = {name: kind for name, kind in executable.inputs.items() if isinstance(kind, TensorType)}
    return SavedModel(str(arguments.model), executable, inputs, list(executable.outputs), dims, seconds)
