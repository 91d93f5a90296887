"""The models to measure and their inputs. Each is downloaded or exported once."""

import subprocess
import sys
import tempfile
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import platformdirs

import tilewright as tw
from tilewright.cli.inputs import make_inputs
from tilewright.cli.model import load_model
from tilewright.runtime.files import replacing

FOLDER = platformdirs.user_cache_path("tilewright-benchmarks")


@dataclass(frozen=True)
class Model:
    """One compile, with the sizes in `dims` fixed, serves all the `cases`, which are inputs by label."""

    name: str
    path: Path
    cases: dict
    dims: dict = field(default_factory=dict)
    # The same model's name in export.py, if there is one for PyTorch.
    torch_name: str | None = None
    # Whether its rows count towards the geometric mean. The others have a bar each.
    in_mean: bool = False


def minilm(folder, random):
    cases = by_shape(sentences(random, 1, 16), sentences(random, 1, 128), sentences(random, 8, 50))
    return Model("all-MiniLM-L6-v2", minilm_path(), cases, torch_name="minilm", in_mean=True)


def resnet50(folder, random):
    path = exported("resnet50", folder)
    return Model("resnet-50", path, by_shape(image(random)), torch_name="resnet50", in_mean=True)


def distilgpt2(folder, random):
    tokens = {"input_ids": random.integers(0, 50000, (1, 64))}
    path = exported("distilgpt2", folder)
    return Model("distilgpt2", path, by_shape(tokens), torch_name="distilgpt2", in_mean=True)


def vit(folder, random):
    return Model("vit-base-patch16-224", exported("vit", folder), by_shape(image(random)), torch_name="vit")


def mobilenetv2(folder, random):
    path = exported("mobilenetv2", folder)
    return Model("mobilenet-v2", path, by_shape(image(random)), torch_name="mobilenetv2")


def minilm_long(folder, random):
    cases = by_shape(sentences(random, 1, 512))
    return Model("all-MiniLM-L6-v2, long", minilm_path(), cases, torch_name="minilm")


MODELS = {model.__name__: model for model in (minilm, resnet50, distilgpt2, vit, mobilenetv2, minilm_long)}


def minilm_path():
    require("huggingface_hub")
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))


def sentences(random, batch, length):
    return {
        "input_ids": random.integers(1000, 30000, (batch, length)),
        "attention_mask": np.ones((batch, length), np.int64),
        "token_type_ids": np.zeros((batch, length), np.int64),
    }


def image(random):
    return {"pixel_values": random.standard_normal((1, 3, 224, 224), np.float32)}


def fetch(name, folder):
    return MODELS[name](folder, np.random.default_rng(0))


def in_float16(model, folder):
    """The model converted by ONNX Runtime's tool. Its inputs and outputs keep their types."""
    path = folder / "float16" / f"{model.name}.onnx"
    if not path.exists():
        require("onnxruntime")
        import onnx
        from onnxruntime.transformers.float16 import convert_float_to_float16
        from onnxruntime.transformers.onnx_model import OnnxModel

        converted = OnnxModel(convert_float_to_float16(onnx.load(model.path), keep_io_types=True))
        converted.topological_sort()  # The tool puts its casts last.
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as file:
            onnx.save(converted.model, file, "protobuf")
    return replace(model, name=f"{model.name}, float16", path=path)


def from_file(path, dims):
    """With the inputs that `tilewright run` would make up."""
    model = load_model(path, dims)
    if model.onnx is None:
        raise tw.Error(f"{path}: ONNX Runtime needs an ONNX model, and this is textual IR")
    inputs, _ = make_inputs(model.inputs, {}, {})
    return Model(path.name, path, by_shape(inputs), dims)


def by_shape(*cases):
    def label(inputs):
        return ", ".join(dict.fromkeys("x".join(map(str, array.shape)) for array in inputs.values()))

    return {label(inputs): inputs for inputs in cases}


def exported(name, folder):
    """Exports in another process, which keeps PyTorch's threads and memory out of the measurements."""
    path = folder / name / "model.onnx"
    if not path.exists():
        require("onnxscript", "torch", "transformers")
        print(f"exporting {name} to {path}", file=sys.stderr)
        folder.mkdir(parents=True, exist_ok=True)
        # The model is several files, and an interrupted export must leave none.
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            draft = Path(scratch, name)
            draft.mkdir()
            command = [sys.executable, Path(__file__).with_name("export.py"), name, draft / path.name]
            if subprocess.run(command, stdout=sys.stderr).returncode:
                raise tw.Error(f"can't export {name}")
            draft.replace(path.parent)
    return path


def require(*packages):
    if missing := [name for name in packages if find_spec(name) is None]:
        raise tw.Error(f"this needs {', '.join(missing)}, from the bench extra: pip install -e '.[bench]'")
