"""`tilewright-opt` on files and on bad input. The lit tests beside this cover the flags."""

import functools
import gc
import stat
from pathlib import Path

import numpy as np
import pytest

from tilewright.cli.opt import main
from tilewright.dialects import weights

SOUND = "func.func @sound() {\n  return\n}\n"
BROKEN = "func.func @broken() {\n  return %x : i32 COMMENT\n}\n"


@pytest.fixture
def opt(invoke):
    def call(text, *words):
        Path("in.mlir").write_text(text)
        return invoke(main, "in.mlir", *words)

    return call


def broken(comment=""):
    return BROKEN.replace("COMMENT", comment)


def test_split_reports_every_part_at_its_line_in_the_file(opt):
    outcome = opt("// -----\n".join([broken(), SOUND, broken()]), "--split-input-file")
    assert [line.split(":")[2] for line in outcome.refusal().splitlines()] == ["2", "10"]
    assert "@sound" in outcome.out


def test_a_bad_flag_is_reported_once_for_all_parts(opt):
    outcome = opt("// -----\n".join([SOUND] * 3), "-split-input-file", "--nonsense")
    assert outcome.refusal().count("there is no pass") == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (broken(), "unexpected error: in.mlir:2:"),
        (broken("// expected-error {{other words}}"), 'in.mlir:2: expected error "other words" was not'),
        (broken("// expected-error @+1 {{undeclared}}"), 'in.mlir:3: expected error "undeclared" was not'),
        ("// expected-error @below {{any}}\n" + SOUND, 'in.mlir:2: expected error "any" was not produced'),
        ("// expected-error {one brace}\n" + SOUND, "in.mlir:1: can't read this expectation"),
        ("// expected-warning {{any}}\n" + SOUND, "in.mlir:1: can't read this expectation"),
    ],
)
def test_verify_diagnostics_fails(opt, text, message):
    assert message in opt(text, "--verify-diagnostics").refusal()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--target=gpu"], "unknown target"),
        (["--simplify=fast"], "takes no options"),
        (["--canonicalize=nonsense=1"], "can't read the pipeline"),
        (["--pass-pipeline=func.func(cse"], "can't read the pipeline"),
        (["--split-input"], 'there is no pass "split-input"'),
        (["second.mlir"], "unrecognized arguments"),
        (["-o"], "expected one argument"),
        (["-o", "nowhere/out.mlir"], "nowhere/out.mlir: can't write it"),
        (["-o", "."], "Is a directory"),
    ],
)
def test_bad_flags(opt, words, message):
    assert message in opt(SOUND, *words).refusal()


def test_bad_files(invoke):
    opt = functools.partial(invoke, main)
    Path("binary").write_bytes(b"ML\xefR\x00\xff")
    assert "binary: not textual IR" in opt("binary").refusal()
    assert "missing.mlir: No such file" in opt("missing.mlir").refusal()


@pytest.mark.parametrize("words", [[], ["--split-input-file"]])
def test_a_failure_leaves_the_output_file_alone(opt, words):
    Path("out.mlir").write_text("precious")
    opt(f"{SOUND}// -----\n{broken()}", "-o", "out.mlir", *words).refusal()
    assert Path("out.mlir").read_text() == "precious"
    assert sorted(path.name for path in Path().iterdir()) == ["in.mlir", "out.mlir"]


def test_the_output_keeps_its_link_and_permissions(opt):
    Path("real").touch(0o600)
    Path("link").symlink_to("real")
    assert opt(SOUND, "-o", "link").status == 0
    assert "@sound" in Path("real").read_text()
    assert stat.S_IMODE(Path("real").stat().st_mode) == 0o600


def test_large_weights_survive_rewriting_a_file_in_place(opt):
    key, data = weights.register(weights.as_bytes(np.arange(400_000, dtype=np.float32)))
    section = weights.format_section({key: data})
    del data
    gc.collect()  # So that the text is the only place that has them.
    text = f"""func.func @main() -> tensor<400000xf32> {{
      %w = "graph.weight"() {{key = "{key}"}} : () -> tensor<400000xf32>
      return %w : tensor<400000xf32>
    }}\n"""
    assert opt(text + section, "--graph-dce", "-o", "in.mlir").status == 0
    assert Path("in.mlir").read_text().endswith(section)
