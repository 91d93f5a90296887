import re

import pytest

from tilewright.backend.llvm import Unit, assembly, compile_llvm
from tilewright.errors import Error
from tilewright.targets import host_target, parse_target
from tilewright.targets.names import CPUS

MULTIPLY_ADD = """
define void @main(ptr %a, ptr %b) {
  %x = load <16 x float>, ptr %a
  %y = load <16 x float>, ptr %b
  %z = call <16 x float> @llvm.fmuladd.v16f32(<16 x float> %x, <16 x float> %y, <16 x float> %x)
  store <16 x float> %z, ptr %a
  ret void
}"""

# Copies 64 floats through an array on the stack, doubling them.
TWO_LOOPS = """
define void @main(ptr noalias %in, ptr noalias %out) {{
entry:
  %array = alloca [64 x float]
  br label %first
first:
  %i = phi i64 [ 0, %entry ], [ %i.next, %first ]
  %from = getelementptr float, ptr %in, i64 %i
  %x = load float, ptr %from
  %doubled = fadd float %x, %x
  %slot = getelementptr float, ptr %array, i64 %i
  store float %doubled, ptr %slot
  %i.next = add i64 %i, 1
  %i.more = icmp ult i64 %i.next, 64
  br i1 %i.more, label %first, label %second, !llvm.loop !0
second:
  %j = phi i64 [ 0, %first ], [ %j.next, %second ]
  %cell = getelementptr float, ptr %array, i64 %j
  %y = load float, ptr %cell
  %negated = fneg float %y
  %to = getelementptr float, ptr %out, i64 %j
  store float %negated, ptr %to
  %j.next = add i64 %j, 1
  %j.more = icmp ult i64 %j.next, 64
  br i1 %j.more, label %second, label %return, !llvm.loop !1
return:
  ret void
}}
!0 = distinct !{{!0, !2}}
!1 = distinct !{{!1, !2}}
!2 = !{{!"{hint}"}}
"""


def assembly_for(text, cpu):
    target = parse_target(f"cpu:{cpu}")
    return assembly(compile_llvm(text, target).llvm_ir, target)


@pytest.mark.parametrize("cpu", CPUS)
def test_every_cpu_gets_its_full_vectors(cpu, capfd):
    target = parse_target(f"cpu:{cpu}")
    unit = compile_llvm(MULTIPLY_ADD, target)
    assert unit.object_code
    assert target.triple in unit.llvm_ir
    multiplies = re.findall(r"^\s+(vfmadd|fmla|mulps)", assembly(unit.llvm_ir, target), re.MULTILINE)
    assert len(multiplies) == 64 // target.vector_bytes
    assert (multiplies[0] != "mulps") == target.has_fma
    assert capfd.readouterr().err == ""  # Where LLVM reports a name that it doesn't know.


EXTENSIONS = [
    ("sapphirerapids", "<32 x half>", "fadd <32 x half> %x, %x", "vaddph"),
    ("icelake-server", "<16 x i32>", "call <16 x i32> @llvm.ctpop.v16i32(<16 x i32> %x)", "vpopcntd"),
    ("znver4", "<64 x i8>", "call <64 x i8> @llvm.bitreverse.v64i8(<64 x i8> %x)", "gf2p8"),
    ("neoverse-v2", "<4 x i64>", "mul <4 x i64> %x, %x", r"\bz\d+\.d"),
    ("neoverse-n1", "<8 x half>", "fadd <8 x half> %x, %x", r"fadd.*8h"),
]


@pytest.mark.parametrize(("cpu", "type", "operation", "instruction"), EXTENSIONS)
def test_extensions_that_are_not_checked_are_not_used(cpu, type, operation, instruction):
    text = f"define {type} @main({type} %x) {{\n %y = {operation}\n ret {type} %y\n}}"
    assert not re.search(instruction, assembly_for(text, cpu))


@pytest.mark.parametrize("level", [1, 2, 3])
def test_loops_stay_as_scheduled(level):
    text = compile_llvm(TWO_LOOPS.format(hint="llvm.loop.mustprogress"), host_target(), level).llvm_ir
    assert text.count("fneg") == 1
    assert not re.search(r"<\d+ x float>", text)


@pytest.mark.parametrize("level", [1, 2, 3])
def test_unrolling_on_request_frees_the_stack(level):
    text = compile_llvm(TWO_LOOPS.format(hint="llvm.loop.unroll.full"), host_target(), level).llvm_ir
    assert text.count("store float") == 64
    assert "alloca" not in text


@pytest.mark.parametrize("level", [0, 2])
def test_a_unit_is_reproducible_and_survives_as_bytes(level):
    unit = compile_llvm(MULTIPLY_ADD, host_target(), level)
    assert unit == compile_llvm(MULTIPLY_ADD, host_target(), level)
    assert Unit.from_bytes(unit.to_bytes()) == unit


@pytest.mark.parametrize("size", [0, 4, 20, -1])
def test_a_unit_cut_short(size):
    with pytest.raises(Error, match="damaged"):
        Unit.from_bytes(Unit(b"code" * 10, "text").to_bytes()[:size])


@pytest.mark.parametrize("text", ["junk", "define i64 @main() {\n %x = add i64 %x, 1\n ret i64 %x\n}"])
def test_invalid_ir(text):
    with pytest.raises(Error, match="invalid LLVM IR"):
        compile_llvm(text, host_target())
