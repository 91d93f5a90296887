"""Files as people save them give the same result as clean ones, and a model's names are only ever text."""

import functools
import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper

import tilewright as tw
from frontends.onnx_models import floats, make_model, weights
from support.training import WEIGHTS, snapshot, trainer
from tilewright.backend import roofline
from tilewright.cli import commands, opt
from tilewright.cli.main import main
from tilewright.database.sqlite import Database
from tilewright.printable import printable

TESTS = Path(__file__).parents[1]
A, B, W = weights(2, 3), weights(2, 3, low=1, high=2), weights(3, 7)
# Spaces, accents in both of Unicode's forms, and what URLs, shells, pipelines and formats give a meaning to.
FOLDER = "Mes modèles e\u0301 (2), 50% #1 ? {a} 'b' 模型"
SAVED_AS = {
    "a byte-order mark": lambda data: b"\xef\xbb\xbf" + data,
    "CRLF": lambda data: data.replace(b"\n", b"\r\n"),
    "CR": lambda data: data.replace(b"\n", b"\r"),
    "both, and no last newline": lambda data: b"\xef\xbb\xbf" + data.rstrip().replace(b"\n", b"\r\n"),
}
saved_as = pytest.mark.parametrize("saved", SAVED_AS.values(), ids=SAVED_AS)


def model(a="a", b="b", w="w", y="y", n="n", node=""):
    nodes = [helper.make_node("Sub", [a, b], ["d"], node), helper.make_node("MatMul", ["d", w], [y])]
    return make_model(nodes, {a: floats(n, 3), b: floats(n, 3), w: W}, [y])


@pytest.fixture
def tilewright(invoke, monkeypatch):
    for budget in "_RUN_SECONDS", "_WARM_UP_SECONDS", "_PROFILE_SECONDS":
        monkeypatch.setattr(commands, budget, 0)
    onnx.save(model(), "model.onnx")
    np.savez("in.npz", a=A, b=B)
    return functools.partial(invoke, main)


def expect_result(tilewright, *words):
    outcome = tilewright("run", *map(str, words), "-o", "y.npy")
    assert (outcome.status, outcome.err) == (0, "")
    np.testing.assert_allclose(np.load("y.npy"), (A - B) @ W, 1e-5, strict=True)


@saved_as
def test_ir_with_its_weights(tilewright, invoke, saved):
    text = str(tw.from_onnx("model.onnx"))
    Path("model.mlir").write_bytes(saved(f'// A comment with one " in it.\n{text}'.encode()))
    assert invoke(opt.main, "model.mlir").out == text
    expect_result(tilewright, "model.mlir", "--input", "in.npz")


@saved_as
def test_the_line_of_an_error(saved):
    with pytest.raises(tw.Error, match=r"^<text>:3:1: "):
        tw.parse(saved(b"// One.\n\nnonsense\n").decode())


@saved_as
def test_a_script(invoke, saved):
    kernel, script = (TESTS / "schedule" / name for name in ("Inputs/chain.mlir", "split.mlir"))
    Path(FOLDER).write_bytes(saved(script.read_bytes()))
    clean, other = (invoke(opt.main, str(kernel), f"--apply-schedule={path}") for path in (script, FOLDER))
    assert clean == other
    assert "step %c5" in other.out


@saved_as
def test_an_exported_database(tmp_path, saved):
    (folder := tmp_path / FOLDER).mkdir()
    (folder / "x.jsonl").write_bytes(saved((TESTS / "database/Inputs/version1.jsonl").read_bytes()))
    assert (database := Database(folder / "new.db")).import_jsonl(folder / "x.jsonl") == 3
    assert (
        database.records() == Database(shutil.copy(TESTS / "database/Inputs/version1.db", folder)).records()
    )


@saved_as
def test_an_mxnet_symbol(tmp_path, saved):
    clean, shape = TESTS / "frontends/mxnet/fixtures/blocks-symbol.json", {"data": (1, 3, 32, 32)}
    params = shutil.copy(clean.with_name("blocks-0000.params"), tmp_path / f"{FOLDER}-0000.params")
    (path := tmp_path / f"{FOLDER}-symbol.json").write_bytes(data := saved(clean.read_bytes()))
    expected = str(tw.from_mxnet(clean, shape=shape))
    assert str(tw.from_mxnet(path, shape=shape)) == expected
    assert str(tw.from_mxnet(data.decode(), params, shape=shape)) == expected


def swapped(array):
    return array.astype(array.dtype.newbyteorder())


@pytest.mark.parametrize("stored", [np.asfortranarray, swapped, lambda x: np.asfortranarray(swapped(x))])
def test_arrays_in_any_order(tilewright, invoke, stored):
    np.save("a.npy", stored(A))
    np.savez_compressed("b.npz", stored(B))
    np.savez("both.npz", b=stored(B), a=stored(A))
    expect_result(tilewright, "model.onnx", "--input", "a=a.npy", "--input", "b=b.npz", "--check")
    expect_result(tilewright, "model.onnx", "--input", "both.npz")
    bound = tw.passes.run(tw.from_onnx("model.onnx"), "bind-params{a=a.npy b=both.npz}")
    assert str(bound) == str(tw.passes.run(tw.from_onnx("model.onnx"), "bind-params{a=in.npz b=in.npz}"))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("c=in.npz", 'in.npz: it has no array "c", only a, b'),
        ("in.npz --input a=cut.npz", "cut.npz: not a .npy or .npz file of numbers, or a damaged one"),
        ("in.npz --input a=one.npz", '--input gives "a" twice: in.npz and one.npz'),
        ("one.npz", 'there is no input "arr_0"; the inputs are a, b'),
    ],
)
def test_bad_archives(tilewright, words, message):
    np.savez("one.npz", A)
    Path("cut.npz").write_bytes(Path("in.npz").read_bytes()[:-30])
    assert message in tilewright("run", "model.onnx", "--input", *words.split()).refusal()


def test_a_model_its_data_and_what_is_made_of_it_in_any_folder(tilewright):
    (folder := Path(FOLDER)).mkdir()
    source, saved = folder / "é 1.onnx", folder / "é 1.tw"
    onnx.save(model(), source, save_as_external_data=True, location="poids é.bin", size_threshold=0)
    inputs = "--input", shutil.copy("in.npz", folder)
    expect_result(tilewright, source, *inputs, "--check")
    assert tilewright("compile", str(source), "-o", str(saved)).status == 0
    expect_result(tilewright, saved, *inputs)


def test_a_checkpoint_of_weights_in_any_order(tmp_path):
    clean = trainer()
    other = trainer(weights={name: np.asfortranarray(swapped(each)) for name, each in WEIGHTS.items()})
    other.save(tmp_path / FOLDER)
    other.load(tmp_path / FOLDER)
    assert snapshot(other) == snapshot(clean)


ODD = '../../a"b\\ */ {0} %s %n ${x} {-# // größe 模型\u202e\x1b[2J\n\0'


def test_a_profile_prints_names_as_text(tilewright, monkeypatch):
    monkeypatch.setattr(roofline, "_STREAMED_BYTES", 1 << 22)
    onnx.save(model(node=ODD), "odd.onnx")
    outcome = tilewright("profile", "odd.onnx", "-o", "trace.json")
    assert printable(ODD) in outcome.out
    assert outcome.out.replace("\n", "").isprintable()
    events = json.loads(Path("trace.json").read_bytes())["traceEvents"]
    assert any(ODD in event["args"]["nodes"] for event in events)


@pytest.mark.parametrize("name", [ODD, "_s0"], ids=["odd", "the compiler's"])
def test_names_stay_text(tilewright, name):
    """As an input, an output, a weight, a size and a node, by way of the IR's text and a saved model."""
    a, y = f"{name}.a", f"{name}.y"
    imported = tw.from_onnx(model(a=a, w=f"{name}.w", y=y, n=name, node=name))
    Path("model.mlir").write_text(imported.text(locations=True), "utf-8")
    before = set(Path().absolute().parent.rglob("*"))
    outcomes = [tilewright("compile", "model.mlir", "-o", f"out.{kind}") for kind in ("tw", "so")]
    outcomes += [tilewright("run", "out.tw", "-o", "out.npz")]
    for outcome in outcomes:
        assert outcome.status == 0, outcome.err
        assert outcome.out.replace("\n", "").isprintable()
    made = set(Path().absolute().parent.rglob("*")) - before
    assert sorted(path.name for path in made) == ["out.h", "out.npz", "out.so", "out.tw"]
    assert Path("out.h").read_text("ascii").replace("\n", "").isprintable()
    loaded = tw.load("out.tw")
    assert (list(loaded.inputs), list(loaded.outputs)) == ([a, "b"], [y])
    np.testing.assert_allclose(loaded(**{a: A, "b": B}), (A - B) @ W, 1e-5)
    with np.load("out.npz") as stored:
        assert stored[printable(y)].shape == (1, 7)
