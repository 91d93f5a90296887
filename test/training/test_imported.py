"""`Trainer` on imported models, against PyTorch."""

import numpy as np
import pytest
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import nn

import tilewright as tw
from support.training import LABELS, WEIGHTS, X, trainer
from tilewright.training import SGD, Adam, AdamW


def pytorch_step(model, optimizer, *batch):
    *inputs, labels = batch
    optimizer.zero_grad()
    (loss := nn.functional.cross_entropy(model(*inputs), labels)).backward()
    optimizer.step()
    return loss.item()


def assert_same_weights(own, model, **tolerances):
    theirs = model.state_dict()
    for name, array in own.weights.items():
        np.testing.assert_allclose(array, theirs[name], err_msg=name, **tolerances)


class Mixed(nn.Module):
    """One norm is used twice, one layer not at all, and a buffer is no weight."""

    def __init__(self):
        super().__init__()
        self.first, self.norm, self.unused = nn.Linear(4, 4), nn.BatchNorm1d(4, momentum=0.3), nn.Linear(2, 2)
        self.register_buffer("shift", torch.ones(4))

    def forward(self, x):
        return self.norm(self.first(self.norm(x).tanh()).relu()) + self.shift


def test_weights_and_running_statistics_follow_pytorch():
    torch.manual_seed(0)
    model, batch = Mixed(), (torch.from_numpy(X), torch.from_numpy(LABELS))
    own = tw.Trainer(tw.from_torch(model.eval(), batch[0]), "cross_entropy", SGD(0.1, weight_decay=0.1))
    optimizer = torch.optim.SGD(model.train().parameters(), 0.1, weight_decay=0.1)
    for _ in range(3):
        assert own.step(*batch) == pytest.approx(pytorch_step(model, optimizer, *batch), abs=1e-5)
    assert len(own.weights) == 6
    assert_same_weights(own, model, atol=1e-5)
    with pytest.raises(tw.Error, match=r"call model.eval\(\)"):
        tw.Trainer(tw.from_torch(model, batch[0]), "cross_entropy", SGD())


def test_an_instance_norms_running_statistics_follow_pytorch():
    torch.manual_seed(0)
    model = nn.Sequential(nn.InstanceNorm1d(2, affine=True, track_running_stats=True), nn.Flatten())
    batch, sizes = (torch.randn(5, 2, 3), torch.arange(5)), [{0: torch.export.Dim("batch")}]
    own = tw.Trainer(tw.from_torch(model.eval(), batch[0], dynamic_shapes=sizes), "cross_entropy", SGD(0.1))
    own.step(*batch)
    pytorch_step(model.train(), torch.optim.SGD(model.parameters(), 0.1), *batch)
    assert len(own.weights) == 4
    assert_same_weights(own, model, atol=1e-6)


class Taught(nn.Module):
    """Only the student learns, and the other layers don't even decay."""

    def __init__(self):
        super().__init__()
        self.student, self.teacher, self.detached, self.fixed = (nn.Linear(4, 4) for _ in range(4))
        self.fixed.requires_grad_(False)

    def forward(self, x):
        y = self.student(x)
        with torch.no_grad():
            hint = self.teacher(y)
        return self.fixed(y * hint + self.detached(y).detach())


def test_what_pytorch_does_not_train_stays_as_it_is():
    torch.manual_seed(0)
    model, batch = Taught(), (torch.from_numpy(X), torch.from_numpy(LABELS))
    before = str(program := torch.export.export(model, batch[:1]))
    own = tw.Trainer(tw.from_torch(program), "cross_entropy", SGD(0.5, weight_decay=0.1), frozen=["fixed.b*"])
    optimizer = torch.optim.SGD(model.parameters(), 0.5, weight_decay=0.1)
    for _ in range(2):
        assert own.step(*batch) == pytest.approx(pytorch_step(model, optimizer, *batch), abs=1e-5)
    assert_same_weights(own, model, atol=1e-5)
    assert str(program) == before


def test_pytorchs_dropout_is_kept_for_training():
    layers = nn.Dropout(0.1), nn.Dropout2d(0.2), nn.Dropout(0.3, inplace=True)
    program = torch.export.export(nn.Sequential(nn.Tanh(), *layers).eval(), (torch.ones(2, 3, 4, 4),))
    before, text = str(program), str(tw.from_torch(program))
    for rate, shared in (1, []), (2, [2, 3]), (3, []):
        assert f"rate = {rate}.000000e-01 : f64, shared = {shared}" in text
    assert str(program) == before


def test_an_onnx_model_trains_as_its_built_twin():
    nodes = [
        helper.make_node("Dropout", ["x", "ratio"], ["kept"]),
        helper.make_node("MatMul", ["kept", "w"], ["sums"]),
        helper.make_node("BatchNormalization", ["sums", "scale", "bias", "mean", "variance"], ["normal"]),
        helper.make_node("Mul", ["normal", "one"], ["y"]),
    ]
    stored = {**WEIGHTS, "ratio": np.array(0.25, "float32"), "one": np.array(1, "float32")}
    x, y = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, ["n", k]) for name, k in (("x", 4), ("y", 3))
    )
    graph = helper.make_graph(
        nodes, "g", [x], [y], [numpy_helper.from_array(a, n) for n, a in stored.items()]
    )
    own, twin = tw.Trainer(tw.from_onnx(helper.make_model(graph)), "cross_entropy", Adam(0.05)), trainer()
    assert own.fit(X, LABELS, epochs=3) == pytest.approx(twin.fit(X, LABELS, epochs=3), abs=1e-5)
    assert own.weights.keys() == WEIGHTS.keys()
    np.testing.assert_allclose(own.weights["variance"], twin.weights["variance"], rtol=1e-5)


@pytest.mark.models
def test_a_fine_tuning_step_of_minilm():
    from transformers import AutoModelForSequenceClassification

    torch.manual_seed(0)
    model = AutoModelForSequenceClassification.from_pretrained(
        "sentence-transformers/all-MiniLM-L6-v2"
    ).eval()
    mask = (torch.arange(24) < torch.tensor([[24], [17], [9], [20]])).long()
    batch = torch.randint(1000, 30000, mask.shape) * mask, mask, torch.tensor([0, 1, 1, 0])
    own = tw.Trainer(tw.from_torch(model, batch[:2]), "cross_entropy", AdamW(2e-5), mode="evaluation")
    optimizer = torch.optim.AdamW(model.parameters(), 2e-5)

    def logits(*inputs):
        return model(*inputs).logits

    assert own.step(*batch) == pytest.approx(pytorch_step(logits, optimizer, *batch), abs=1e-5)
    assert own.weights.keys() == dict(model.named_parameters()).keys()
    for name, weight in model.named_parameters():
        # Adam's first mean is a tenth of the gradient. Near 0, noise decides the step's sign.
        gradient, is_clear = weight.grad.numpy(), (weight.grad == 0) | (weight.grad.abs() > 1e-6)
        np.testing.assert_allclose(10 * own.state[f"{name}/mean"], gradient, 1e-3, 1e-6, err_msg=name)
        np.testing.assert_allclose(
            own.weights[name][is_clear], weight.detach()[is_clear], 2e-7, 2e-7, err_msg=name
        )
    with torch.no_grad():
        np.testing.assert_allclose(own.predict(*batch[:2]), logits(*batch[:2]), atol=1e-4)


def test_statistics_that_would_never_move_get_a_warning():
    module = tw.from_torch(nn.BatchNorm1d(4, momentum=None).eval(), torch.from_numpy(X))
    with pytest.warns(UserWarning, match="momentum is 0 or None"):
        tw.passes.run(module, "set-mode{training}")
