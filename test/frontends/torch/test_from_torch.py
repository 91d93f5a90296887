"""`from_torch`: inputs and outputs, sizes, updates in place, control flow, files, converters and errors."""

import sys

import numpy as np
import pytest
import torch
from torch.export import Dim

import tilewright as tw
from support.torch_cases import assert_same, normal, run
from tilewright import graph
from tilewright.cli.main import main


class Counter(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(3))

    def forward(self, x, y):
        before = x + self.total
        x[0].mul_(2)
        self.total += x.sum(0)
        y.view(-1)[1::2] = before[1]
        return before


@torch.library.custom_op("tilewright_tests::scaled", mutates_args=())
def scaled(x: torch.Tensor, factor: float = 2.0) -> torch.Tensor:
    return x * factor


scaled.register_fake(lambda x, factor=2.0: torch.empty_like(x))


def test_names_follow_the_model():
    def model(x, pair, *, flag, scale):
        return {"sum": x + pair["a"] if flag else x, "rest": (x * scale, None, x.shape[0])}

    x, a = normal(3, 2), normal(2)
    shapes = {"x": {0: Dim("batch")}, "pair": {"a": None}, "flag": None, "scale": Dim.DYNAMIC}
    module = tw.from_torch(
        model, (x, {"a": a}), example_kwargs={"flag": True, "scale": 3}, dynamic_shapes=shapes
    )
    compiled = tw.compile(module)
    assert {name: str(t) for name, t in (compiled.inputs | compiled.outputs).items()} == {
        "x": "float32(batch, 2)",
        "pair_a": "float32(2)",
        "scale": "int64()",
        "sum": "float32(batch, 2)",
        "rest_0": "float32(batch, 2)",
        "rest_2": "int64()",
    }
    for rows in 0, 1:
        assert_same(run(compiled, x[:rows], a, 5), model(x[:rows], {"a": a}, flag=True, scale=5))


def test_weights_are_copied():
    model, x = torch.nn.Linear(8, 8), normal(1, 8)
    module, expected = tw.from_torch(lambda x: model(x), x), model(x).detach()
    torch.nn.init.zeros_(model.weight)
    assert_same(run(tw.compile(module), x), expected)


def test_one_example_can_serve_two_inputs():
    x, shapes = normal(3), torch.export.ShapesCollection()
    shapes[x] = [Dim("n")]
    compiled = tw.compile(tw.from_torch(lambda a, b: a - b, (x, x), dynamic_shapes=shapes))
    assert compiled([5.0, 7.0], [1.0, 2.0]).tolist() == [4, 5]


def test_updates_in_place_reach_the_callers_tensors():
    model, ours = Counter(), [normal(2, 3), torch.zeros(3, 2), torch.zeros(3)]
    compiled, theirs = tw.compile(tw.from_torch(model, ours[:2])), [x.clone() for x in ours[:2]]
    assert list(compiled.inputs) == ["x", "y", "total"]
    for _ in range(2):
        assert_same([run(compiled, *ours), ours], [model(*theirs), theirs, model.total])


def test_what_tracing_assumed_is_checked():
    def model(x, y):
        return (x + 1 if x.shape[0] % 3 == 0 else x), y[::2]

    shapes = {"x": {0: Dim.AUTO}, "y": {0: 2 * Dim("half", max=10)}}
    compiled = tw.compile(tw.from_torch(model, (normal(6), normal(4)), dynamic_shapes=shapes))
    assert_same(run(compiled, normal(9), normal(20)), model(normal(9), normal(20)))
    for sizes, problem in ((7, 4), "x_dim0 % 3 == 0"), ((6, 5), "y_dim0 = 5"), ((6, 22), "<= 20"):
        with pytest.raises(tw.Error, match=problem):
            compiled(*map(normal, sizes))


def test_control_flow():
    from torch._higher_order_ops import map as map_rows
    from torch._higher_order_ops import scan

    def model(x, n):
        y = torch.cond(x.sum() > 0, lambda v: v.cos() * x.shape[0], lambda v: v[:1] - 1, (x,))
        _, z = torch.while_loop(lambda i, v: i < n, lambda i, v: (i + 1, v * 2), (torch.tensor(0), x))
        return (
            y,
            z,
            scan(lambda total, row: (total + row, total * row), torch.ones(2), x),
            map_rows(torch.sin, x),
        )

    shapes = {"x": {0: Dim.DYNAMIC}, "n": None}
    compiled = tw.compile(tw.from_torch(model, (normal(3, 2), torch.tensor(2)), dynamic_shapes=shapes))
    for x, n in (normal(4, 2).abs(), 3), (-normal(2, 2).abs(), 0):
        totals = torch.cat([torch.ones(1, 2), x]).cumsum(0)
        expected = x.cos() * len(x) if n else x[:1] - 1, x * 2**n, totals[-1], totals[:-1] * x, x.sin()
        assert_same(run(compiled, x, n), expected)


def test_a_pt2_file(tmp_path):
    model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.ReLU())
    program = torch.export.export(model, (normal(4, 8),), dynamic_shapes=[{0: Dim("n", max=9)}])
    torch.export.save(program, path := tmp_path / "model.pt2")
    module = tw.from_torch(path)
    assert_same(run(compiled := tw.compile(module), normal(9, 8)), model(normal(9, 8)))
    with pytest.raises(tw.Error, match=r"model\.pt2: needs input_dim0 <= 9"):
        compiled(normal(10, 8))

    assert tw.compile(tw.from_torch(path.read_bytes(), dims={"input_dim0": 2})).inputs["input"].shape == (
        2,
        8,
    )

    damaged = bytearray(path.read_bytes())
    damaged[damaged.index(model[0].weight.detach().numpy().tobytes())] ^= 1
    with pytest.raises(tw.Error, match="the file is damaged"):
        tw.from_torch(bytes(damaged))

    path.write_bytes(path.read_bytes()[:-100])
    torch.save(model.state_dict(), tmp_path / "weights.pt")
    problems = {"model.pt2": "cut short", "weights.pt": "torch.export.save", "absent.pt2": "No such file"}
    for name, problem in problems.items():
        with pytest.raises(tw.Error, match=problem):
            tw.from_torch(tmp_path / name)


def test_the_command_line_knows_a_pt2_file_by_its_contents(tmp_path):
    model = torch.nn.Linear(8, 8)
    with open(path := tmp_path / "model", "wb") as file:
        torch.export.save(torch.export.export(model, (normal(4, 8),)), file)
    np.save(tmp_path / "x.npy", x := normal(4, 8))
    assert main(["run", str(path), "--input", f"input={tmp_path}/x.npy", "-o", f"{tmp_path}/y.npy"]) == 0
    assert_same(np.load(tmp_path / "y.npy"), model(x))


def test_an_error_at_run_time_names_the_submodule():
    model = torch.nn.Sequential(torch.nn.Sequential(torch.nn.Embedding(4, 2)))
    with pytest.raises(tw.Error, match=r'node "0\.0/embedding": index 4 is out of range'):
        tw.compile(tw.from_torch(model, torch.tensor([1])))(np.array([4]))


def test_every_missing_op_is_listed():
    with pytest.raises(tw.Error) as refusal:
        tw.from_torch(lambda x: scaled(x.lgamma()).lgamma(), normal(2))
    assert 'aten.lgamma.default: nodes "lgamma", "lgamma_1"' in str(refusal.value)
    assert 'tilewright_tests.scaled.default: node "scaled"' in str(refusal.value)


def test_a_users_converters():
    converters = {
        scaled: lambda node, x: x * node.attributes["factor"],
        "aten::silu": lambda node, x: graph.relu(x),  # It replaces PyTorch's decomposition.
    }
    x = normal(5)
    module = tw.from_torch(
        lambda x: (scaled(x, 3.0), scaled(torch.nn.functional.silu(x))), x, converters=converters
    )
    assert_same(run(tw.compile(module), x), [x * 3, x.relu() * 2])
    with pytest.raises(tw.Error, match=r'node "scaled": the result has the shape \(2\), not \(5\)'):
        tw.from_torch(lambda x: scaled(x), x, converters={scaled: lambda node, x: x[:2]})


@pytest.mark.parametrize(
    ("arguments", "named", "problem"),
    [
        ((3,), {}, "takes a torch.nn.Module"),
        ((torch.nn.ReLU(),), {}, "needs example_args"),
        (("model.pt2", normal(2)), {}, "already exported"),
        ((torch.nn.Linear(3, 3), normal(2)), {}, "can't trace the model"),
        ((lambda x: x if x.sum() > 0 else -x, normal(2)), {}, "data-dependent"),
        ((torch.nn.Dropout(), normal(2)), {}, r"model\.eval\(\)"),
        ((lambda x: x + 1, normal(2).cfloat()), {}, 'input "x": the element type complex64'),
        ((lambda x: x + 1, normal(2).to("meta")), {}, "move it to the CPU"),
        ((lambda x: None, normal(2)), {}, "no outputs"),
        ((torch.nn.ReLU(), normal(2)), {"converters": {"aten.nothing": abs}}, "not an op"),
    ],
)
def test_refusals(arguments, named, problem):
    with pytest.raises(tw.Error, match=problem):
        tw.from_torch(*arguments, **named)


def test_without_pytorch(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(tw.Error, match=r"^[^\n]*tilewright\[torch\]'$"):
        tw.from_torch("model.pt2")


def test_a_least_size_of_two_that_the_user_gave_is_checked():
    def branch(x):
        return x * 2 if x.shape[0] > 1 else x + 100

    compiled = tw.compile(tw.from_torch(branch, normal(4, 2), dynamic_shapes=[{0: Dim("n", min=2)}]))
    assert_same(run(compiled, normal(2, 2)), branch(normal(2, 2)))
    with pytest.raises(tw.Error, match="needs 2 <= n"):
        compiled(normal(1, 2))


@pytest.mark.parametrize(
    ("model", "refused"),
    [
        (lambda x: x * 2 if x.shape[0] > 1 else x * 3, [(0, 3), (1, 3), (1, 1)]),
        (lambda x: x.sum(0) if x.shape[0] != 0 else x.new_ones(x.shape[1]), [(0, 3)]),
        (lambda x: x + 1 if x.numel() != 1 else x, [(1, 1)]),
        (lambda x: x[-2:-1] + 1, [(0, 3), (1, 3), (1, 1)]),
        (lambda x: x.sum(0) if x.shape[0] > 1 else x.cumsum(0).sum(0), []),
    ],
    ids=["at 1", "at 0", "at all ones", "a short slice", "branches that agree"],
)
def test_sizes_of_0_and_1_are_right_or_refused(model, refused):
    shapes = [{0: Dim("n"), 1: Dim("m")}]
    compiled = tw.compile(tw.from_torch(model, torch.zeros(4, 5), dynamic_shapes=shapes))
    for shape in (0, 3), (1, 3), (1, 1), (3, 1), (2, 2):
        if shape in refused:
            with pytest.raises(tw.Error, match=r'(the path that PyTorch traced|"slice_1"): needs .* n = '):
                compiled(normal(*shape))
        else:
            assert_same(run(compiled, normal(*shape)), model(normal(*shape)))


def test_sizes_that_the_trace_takes_to_be_equal_may_be_1_together():
    def model(x, y):
        return x + y if x.shape[0] == 1 else x + y[torch.arange(x.shape[0])]

    compiled = tw.compile(tw.from_torch(model, (normal(3), normal(3)), dynamic_shapes=[[Dim.DYNAMIC]] * 2))
    assert_same(run(compiled, normal(1), normal(1)), 2 * normal(1))
    with pytest.raises(tw.Error, match="the path that PyTorch traced: needs"):
        compiled(normal(1), normal(3))


def test_trying_small_sizes_leaves_the_model_as_it_was():
    model, state = Counter(), torch.get_rng_state()
    examples = [torch.ones(2, 3), torch.zeros(3, 2)]
    model.register_forward_pre_hook(lambda model, inputs: setattr(model, "calls", model.calls + 1))
    model.calls = 0
    tw.from_torch(model, examples, dynamic_shapes=[{0: Dim.DYNAMIC}, None])
    assert not model.total.any() and examples[0].eq(1).all() and model.calls == 0
    assert torch.equal(state, torch.get_rng_state())
