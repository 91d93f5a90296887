"""Exports a Hugging Face model's logits to ONNX: `python benchmarks/export.py resnet50 model.onnx`."""

import sys

import torch
import transformers


class Logits(torch.nn.Module):
    def __init__(self, model, **options):
        super().__init__()
        self.model, self.options = model, options

    def forward(self, x):
        return self.model(x, **self.options).logits


def resnet50():
    model = transformers.AutoModelForImageClassification.from_pretrained("microsoft/resnet-50")
    return Logits(model), "pixel_values", torch.zeros(1, 3, 224, 224)


def distilgpt2():
    model = transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")
    return Logits(model, use_cache=False), "input_ids", torch.arange(64).reshape(1, 64)


def export(name, path):
    model, input_name, example = {"resnet50": resnet50, "distilgpt2": distilgpt2}[name]()
    names = {"input_names": [input_name], "output_names": ["logits"]}
    torch.onnx.export(model.float().eval(), (example,), path, dynamo=True, verbose=False, **names)


if __name__ == "__main__":
    export(*sys.argv[1:])
