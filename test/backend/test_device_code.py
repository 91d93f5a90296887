import pytest

import tilewright as tw
from support.ptxas import assemble
from tilewright.backend import device_code
from tilewright.backend.device_code import compile_device
from tilewright.targets.gpu import GPUS

KERNEL = """
@shared = external addrspace(3) global [0 x i8], align 16
declare float @FUNCTION(float)

define ptx_kernel void @apply(ptr %x) {
  %t = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %p = getelementptr float, ptr %x, i32 %t
  %s = getelementptr float, ptr addrspace(3) @shared, i32 %t
  %a = load float, ptr %p
  store float %a, ptr addrspace(3) %s
  call void @llvm.nvvm.barrier.cta.sync.aligned.all(i32 0)
  %b = load float, ptr addrspace(3) @shared
  %c = call float @FUNCTION(float %b)
  store float %c, ptr %p
  ret void
}
"""


@pytest.mark.parametrize("chip", GPUS)
def test_ptxas_takes_the_code_for_each_chip(chip):
    ptx, _ = compile_device(KERNEL.replace("FUNCTION", "llvm.sqrt.f32"), GPUS[chip])
    assert f".target {chip}" in ptx and "ld.global" in ptx
    assert assemble(ptx)["apply"].spilled_bytes == 0


def test_libdevice_is_in_the_ptx_and_a_call_in_the_ir():
    ptx, llvm_ir = compile_device(KERNEL.replace("FUNCTION", "__nv_sinf"), GPUS["sm_80"])
    assert "declare float @__nv_sinf" in llvm_ir
    assert ".extern .func" not in ptx and "__nv_cosf" not in ptx
    assert list(assemble(ptx)) == ["apply"]


def test_libdevice_is_only_missed_when_it_is_needed(monkeypatch):
    monkeypatch.setattr(device_code, "_libdevice_places", list)
    compile_device(KERNEL.replace("FUNCTION", "llvm.sqrt.f32"), GPUS["sm_80"])
    assert "__nv_sinf" in compile_device(KERNEL.replace("FUNCTION", "__nv_sinf"), GPUS["sm_80"], True)[1]
    with pytest.raises(tw.Error, match=r"sinf on a GPU needs NVIDIA's libdevice.*tilewright\[cuda\]"):
        compile_device(KERNEL.replace("FUNCTION", "__nv_sinf"), GPUS["sm_80"])
