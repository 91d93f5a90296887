"""Whole models against eager PyTorch: tiny ones, and under `models` the published ones."""

import pytest
import torch
from torch.export import Dim

import tilewright as tw
from support.torch_cases import assert_same, normal, run

BATCH = LENGTH = Dim.DYNAMIC


def tokens(*shape):
    return torch.randint(3, 50, shape, generator=torch.Generator().manual_seed(sum(shape)))


def sentences(batch, length):
    mask = torch.arange(length) < length - torch.arange(batch)[:, None]
    return {"input_ids": tokens(batch, length), "attention_mask": mask.long()}


def check(model, cases, dynamic=None, tolerance=1e-5, **fixed):
    """One compile, from the first case, serves them all."""
    model = model.float().eval()
    shapes = dynamic and {name: dynamic.get(name) for name in cases[0] | fixed}
    compiled = tw.compile(tw.from_torch(model, example_kwargs=cases[0] | fixed, dynamic_shapes=shapes))
    for case in cases:
        with torch.no_grad():
            expected = model(**case, **fixed)
        for found, wanted in zip(
            run(compiled, **case), torch.utils._pytree.tree_leaves(expected), strict=True
        ):
            assert_same(found, wanted, rtol=0, atol=tolerance * max(1, wanted.abs().max().item()))


@pytest.fixture
def transformers():
    torch.manual_seed(0)
    return pytest.importorskip("transformers")


def check_text(model, tolerance=1e-5, **fixed):
    dynamic = {name: {0: BATCH, 1: LENGTH} for name in ("input_ids", "attention_mask")}
    check(model, [sentences(2, 9), sentences(1, 1), sentences(3, 20)], dynamic, tolerance, **fixed)


def test_a_tiny_decoder(transformers):
    sizes = {"hidden_size": 16, "intermediate_size": 24, "num_attention_heads": 4, "num_key_value_heads": 2}
    config = transformers.LlamaConfig(vocab_size=50, num_hidden_layers=1, **sizes)
    check_text(transformers.LlamaForCausalLM(config), use_cache=False)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("LSTM", {"batch_first": True}),
        pytest.param(
            "LSTM", {"num_layers": 2, "bidirectional": True, "proj_size": 3}, marks=pytest.mark.models
        ),
        pytest.param("LSTM", {"hidden_size": 512, "num_layers": 2}, marks=pytest.mark.models),
        pytest.param(
            "GRU", {"num_layers": 2, "bidirectional": True, "dropout": 0.5}, marks=pytest.mark.models
        ),
        pytest.param("RNN", {"nonlinearity": "relu", "bias": False}, marks=pytest.mark.models),
    ],
    ids=str,
)
def test_recurrent_layers_take_any_length(kind, options):
    torch.manual_seed(0)
    model = getattr(torch.nn, kind)(**{"input_size": 4, "hidden_size": 6} | options)
    cases = [{"input": normal(*sizes, 4)} for sizes in [(3, 5), (1, 1), (9, 7)]]
    check(model, cases, {"input": {0: Dim("first"), 1: Dim("second")}})


@pytest.mark.models
def test_a_recurrent_layers_last_state_alone():
    class Last(torch.nn.LSTM):
        def forward(self, input):
            return super().forward(input)[1]

    torch.manual_seed(0)
    cases = [{"input": normal(steps, 3, 2)} for steps in (5, 1, 9)]
    check(Last(2, 16, num_layers=2, bidirectional=True), cases, {"input": {0: Dim("steps")}})


@pytest.mark.models
def test_pytorchs_own_transformer():
    torch.manual_seed(0)
    model = torch.nn.Transformer(16, 2, 1, 1, 32, batch_first=True)
    causal = torch.nn.Transformer.generate_square_subsequent_mask(4)
    check(model, [{"src": normal(2, 5, 16), "tgt": normal(2, 4, 16), "tgt_mask": causal}], tgt_is_causal=True)


@pytest.mark.models
@pytest.mark.parametrize("name", ["microsoft/resnet-50", "google/vit-base-patch16-224"])
def test_image_classifiers(transformers, name):
    model = transformers.AutoModelForImageClassification.from_pretrained(name)
    cases = [{"pixel_values": normal(batch, 3, 224, 224)} for batch in (2, 1)]
    check(model, cases, {"pixel_values": {0: BATCH}}, 1e-4)


@pytest.mark.models
def test_bert(transformers):
    check_text(transformers.AutoModel.from_pretrained("google-bert/bert-base-uncased"), 1e-4)


@pytest.mark.models
def test_gpt2(transformers):
    check_text(
        transformers.AutoModelForCausalLM.from_pretrained("openai-community/gpt2"), 1e-4, use_cache=False
    )


@pytest.mark.models
def test_t5(transformers):
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained("google-t5/t5-small")
    cases = [sentences(n, m) | {"decoder_input_ids": tokens(n, k)} for n, m, k in [(2, 9, 4), (1, 40, 1)]]
    dynamic = {name: {0: BATCH, 1: LENGTH} for name in cases[0]}
    check(model, cases, dynamic, 1e-4, use_cache=False)


@pytest.mark.models
def test_whisper(transformers):
    model = transformers.AutoModelForSpeechSeq2Seq.from_pretrained("openai/whisper-tiny")
    cases = [{"input_features": normal(1, 80, 3000), "decoder_input_ids": tokens(1, n)} for n in (5, 12)]
    check(model, cases, {"decoder_input_ids": {1: LENGTH}}, 1e-4, use_cache=False)
