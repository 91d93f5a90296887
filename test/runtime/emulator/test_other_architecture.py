"""The fibers also switch on the architecture that this machine is not."""

import re
import shutil
import subprocess
import sys

import pytest

from support.device_ir import BARRIER, kernel
from tilewright.runtime.emulator import layout, native
from tilewright.runtime.emulator.instrument import instrument
from tilewright.runtime.emulator.regions import start_of
from tilewright.runtime.object_code import assembly, compile_object, object_of
from tilewright.runtime.processor import this_architecture
from tilewright.targets import parse_target

OTHER, TARGET = {"x86_64": ("aarch64", "cpu:neoverse-n1"), "aarch64": ("x86_64", "cpu:haswell")}[
    this_architecture()
]
COMPILER, QEMU = f"{OTHER}-linux-gnu-gcc", f"qemu-{OTHER}"

# A float and an integer live across both kinds of switch.
KERNEL = kernel(f"""%own = uitofp i32 %t to float
    store float %own, s[%t]
    {BARRIER}
    %mirror = sub i32 63, %t
    %far = load float, s[%mirror]
    %near = call float @llvm.nvvm.shfl.sync.bfly.f32(i32 -1, float %far, i32 1, i32 31)
    %result = call float @llvm.fma.f32(float %own, float 100.0, float %near)
    store float %result, y[%t]""")
FIELDS = [name for name, _ in layout.Launch._fields_]
PROGRAM = f"""
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#define WORD(pointer) (uint64_t)(pointer)
struct Launch {{ uint64_t {", ".join(FIELDS)}; }};
void tw_emulate(struct Launch *);
float y[64], shared[64];
uint64_t cells[64][3], parameters[] = {{0, {start_of(1)}}};
int main(void) {{
    uint64_t regions[][7] = {{
        {{{layout.SHARED_START}, 256, WORD(shared), 0, 1, WORD(cells), 2}},
        {{{start_of(1)}, 256, WORD(y), 0, 1}},
    }};
    struct Launch launch = {{
        .parameters = WORD(parameters), .regions = WORD(regions), .region_count = 2, .end_block = 1,
        .stacks = WORD(malloc(64 * {layout.THREAD_BYTES})), .shared_cell_bytes = sizeof cells,
        .threads = 64, .ntid_x = 64, .nctaid_x = 1,
    }};
    tw_emulate(&launch);
    for (int t = 0; t < 64; t++) printf("%.0f ", y[t]);
    regions[1][1] = 252;
    tw_emulate(&launch);
    printf("%d %d", (int)launch.fault, (int)launch.thread);
}}
"""


@pytest.mark.skipif(
    sys.platform != "linux" or not (shutil.which(COMPILER) and shutil.which(QEMU)),
    reason=f"it needs {COMPILER} and {QEMU}",
)
def test_a_kernel_runs_and_faults(tmp_path):
    target = parse_target(TARGET)
    # llvmlite assembles only for this machine, so the C compiler gets the switch.
    source = native.source(OTHER)
    switch = re.search(r'define internal void @switch.*?sideeffect "(.*?)".*?\n}', source, re.DOTALL)
    (tmp_path / "switch.s").write_text(".globl switch\nswitch:\n" + switch[1].replace("\\0A", "\n") + "\n")
    source = source.replace(switch[0], "declare void @switch(ptr, ptr)")
    (tmp_path / "own.o").write_bytes(compile_object(source, target, 2)[0])
    (tmp_path / "kernel.o").write_bytes(object_of(instrument(KERNEL).text, target, 1))
    (tmp_path / "main.c").write_text(PROGRAM)
    subprocess.run([COMPILER, "-static", "main.c", "switch.s", "own.o", "kernel.o"], cwd=tmp_path, check=True)
    printed = subprocess.run([QEMU, "a.out"], cwd=tmp_path, check=True, capture_output=True).stdout
    expected = [100 * t + (63 - (t ^ 1)) for t in range(64)]
    assert list(map(int, printed.split())) == [*expected, layout.Fault.OUT_OF_BOUNDS, 63]


def test_a_kernel_can_lie_at_any_distance_from_the_emulators_own_code():
    code = assembly(instrument(KERNEL).text, parse_target("cpu:haswell"))
    assert set(re.findall(r"tw_launch(\S*)\(%rip\)", code)) == {"@GOTPCREL"}
