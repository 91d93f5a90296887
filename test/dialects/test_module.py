"""A module's text, and the weights that go with it."""

import gc
import re

import pytest

import tilewright as tw
from support.graphs import assert_matches, build, random, type_of
from tilewright.dialects.graph.elementwise import add


def adding(weight):
    return build(add, type_of(weight), weight)


def test_small_weights_travel_in_the_text():
    text = str(adding(random(101)))
    gc.collect()
    module = tw.parse(text)
    assert str(module) == text
    assert_matches(tw.compile(module)(random(101)), 2 * random(101))


def test_large_weights_are_left_out_unless_asked_for():
    module = adding(random(300_002))
    short, whole = str(module), module.text(weights=True)
    assert "1,200,008 bytes of weights are left out" in short
    assert tw.parse(short).weights.keys() == module.weights.keys()

    del module
    gc.collect()
    with pytest.raises(tw.Error, match=r"<text>:3:\d+: the data of weight \w+ is missing.*weights=True"):
        tw.compile(tw.parse(short))
    assert_matches(tw.compile(tw.parse(whole))(random(300_002)), 2 * random(300_002))


@pytest.mark.parametrize("start", ["ffffffff", "zz", "0", ""])
def test_damaged_weights_are_refused(start):
    text = re.sub(r'(?<=: ")[0-9a-f]{8}', start, str(adding(random(102))))
    with pytest.raises(tw.Error, match=r"the data of weight \w+ is damaged"):
        tw.parse(text)


def test_a_weight_of_another_size_is_refused():
    text = str(adding(random(103))).replace("103x", "104x")
    with pytest.raises(tw.Error, match=re.escape("has 412 bytes, which is not a float32(104)")):
        tw.compile(tw.parse(text))


def test_text_that_is_cut_off_anywhere_is_refused():
    text = str(adding(random(17)))
    section = text.index("{-#")
    for end in [*range(1, section - 2, 7), *range(section + 1, len(text) - 2, 7)]:
        with pytest.raises(tw.Error, match=r"^model\.mlir:\d+"):
            tw.parse(text[:end], "model.mlir")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("module attributes {tw.version = 2} {}", "format version 2; upgrade Tilewright"),
        ('module attributes {tw.version = "1"} {}', "expected an integer"),
        ("\n\nnonsense", "<text>:3:1: custom op 'nonsense' is unknown"),
        ('\nfunc.func private @"\\FF"()', '<text>:2: the string "\\FF" is not UTF-8'),
        ("func.func private @f() attributes {loop.symbols = 3}", "expected a list of strings"),
        ('#a = dense<[1, "2"]> : tensor<2xi64>', "the elements of a constant can't be strings"),
        (f"#a = dense<1.0> : tensor<4x{2**62}xf32>", "too many elements to count"),
        (b"module {}", "takes the IR as a str, not bytes"),
    ],
)
def test_parse_errors(text, message):
    with pytest.raises(tw.Error, match=re.escape(message)):
        tw.parse(text)


def test_names_in_any_script_survive_the_text():
    text = 'func.func @main(%x: tensor<f32> {tw.name = "größe\\\\FF"}) { return } // "\\FF"'
    assert list(tw.compile(tw.parse(str(tw.parse(text)))).inputs) == ["größe\\FF"]


def test_compiling_and_passes_leave_the_module_as_it_was():
    module = build(lambda x, w: add(x, add(w, w)), type_of(random(30)), random(30))
    text = str(module)
    tw.compile(module)
    assert str(tw.passes.run(module, "optimize,lower-graph")) != text
    assert str(module) == text
