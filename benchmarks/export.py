"""The PyTorch models, and their export to ONNX: `python benchmarks/export.py resnet50 model.onnx`."""

import sys

import torch
import transformers

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()


class Logits(torch.nn.Module):
    def __init__(self, model, **options):
        super().__init__()
        self.model, self.options = model, options

    def forward(self, x):
        return self.model(x, **self.options).logits


class HiddenStates(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, input_ids, attention_mask, token_type_ids):
        return self.model(input_ids, attention_mask, token_type_ids).last_hidden_state


def minilm():
    name = "sentence-transformers/all-MiniLM-L6-v2"
    return HiddenStates(transformers.AutoModel.from_pretrained(name, add_pooling_layer=False))


def resnet50():
    return Logits(transformers.AutoModelForImageClassification.from_pretrained("microsoft/resnet-50"))


def distilgpt2():
    return Logits(transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2"), use_cache=False)


def vit():
    return Logits(transformers.AutoModelForImageClassification.from_pretrained("google/vit-base-patch16-224"))


def mobilenetv2():
    """With seeded weights. The norms' statistics come from one batch, or the activations would die away."""
    torch.manual_seed(0)
    model = transformers.MobileNetV2ForImageClassification(transformers.MobileNetV2Config(num_labels=1000))
    for layer in model.modules():
        if isinstance(layer, torch.nn.Conv2d):
            torch.nn.init.kaiming_normal_(layer.weight)
        elif isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
    with torch.no_grad():
        model.train()(torch.randn(2, 3, 224, 224))
    return Logits(model)


MODELS = {model.__name__: model for model in (minilm, resnet50, distilgpt2, vit, mobilenetv2)}


def load(name):
    return MODELS[name]().float().eval()


def export(name, path):
    if name == "distilgpt2":
        input_name, example = "input_ids", torch.arange(64).reshape(1, 64)
    else:
        input_name, example = "pixel_values", torch.zeros(1, 3, 224, 224)
    names = {"input_names": [input_name], "output_names": ["logits"]}
    torch.onnx.export(load(name), (example,), path, dynamo=True, verbose=False, **names)


if __name__ == "__main__":
    export(*sys.argv[1:])
