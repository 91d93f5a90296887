"""The real MiniLM, compiled once for every batch size and length."""

import numpy as np
import pytest
from huggingface_hub import hf_hub_download

import tilewright as tw
from frontends.onnx_models import assert_same, reference

VOCABULARY, POSITIONS = 30522, 512


@pytest.fixture(scope="module")
def path():
    return hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")


@pytest.fixture(scope="module")
def minilm(path):
    return tw.compile(tw.from_onnx(path))


def sentences(batch, length):
    """Random tokens, with a different amount of padding in each row."""
    rng = np.random.default_rng(length)
    mask = np.arange(length) < rng.integers(length // 2, length, (batch, 1))
    return {
        "input_ids": rng.integers(1, VOCABULARY, (batch, length)) * mask,
        "attention_mask": mask.astype(np.int64),
        "token_type_ids": rng.integers(0, 2, (batch, length)) * mask,
    }


# One test, so that parallel test workers don't each compile the model.
def test_matches_onnx_runtime_and_refuses_bad_input(path, minilm, subtests):
    session = reference(path)
    for shape in (1, 16), (1, 128), (8, 50):
        with subtests.test(shape=shape):
            feeds = sentences(*shape)
            assert_same(minilm(**feeds), session.run(None, feeds), rtol=0, atol=1e-3)

    with pytest.raises(tw.Error, match=f"{POSITIONS}.*sequence_length = {POSITIONS + 1}"):
        minilm(**sentences(1, POSITIONS + 1))

    feeds = sentences(1, 16)
    feeds["input_ids"][0, 3] = VOCABULARY
    with pytest.raises(tw.Error, match=f"index {VOCABULARY} is out of range.*{VOCABULARY - 1}"):
        minilm(**feeds)
