"""The kernels that stand in, on a GPU, for what the host function does itself on a CPU."""

import re
from typing import NamedTuple

from tilewright import symbolic as sym
from tilewright.launch_plan import Launch, LaunchPlan
from tilewright.runtime import abi
from tilewright.runtime.gpu.abi import CHECK_KERNEL, REPORT_KERNEL, WRITE_KERNEL
from tilewright.symbolic import Dim, Shape

_THREADS = 256
_NAME = re.compile(rf"@({CHECK_KERNEL}|{WRITE_KERNEL}|{REPORT_KERNEL})((?:_\d+)*)\b")
_PIECES = {1: "i8", 2: "i16", 4: "i32", 8: "i64", 16: "<4 x i32>"}


class SupportKernel(NamedTuple):
    symbol: str
    name: str
    llvm_ir: str
    plan: LaunchPlan
    input_bytes: Shape
    output_bytes: Shape


def support_kernels(host: str) -> list[SupportKernel]:
    """Those that the text of a host function calls. The numbers in a name are its maker's arguments."""
    makers = {CHECK_KERNEL: _check, WRITE_KERNEL: _write, REPORT_KERNEL: _report}
    return [
        makers[kind](kind + numbers, *map(int, numbers.split("_")[1:]))  # type: ignore[operator]
        for kind, numbers in sorted(set(_NAME.findall(host)))
    ]


def _check(symbol: str, width: int) -> SupportKernel:
    """One column of a matrix of indices must lie in [-extent, extent). The first check to fail is kept."""
    sizes = ("rows", "columns", "column", "extent", "failure")
    rows, columns = map(sym.symbol, sizes[:2])
    body = f"""
  %row = mul i64 %i, %columns
  %position = add i64 %row, %column
  %place = getelementptr i{8 * width}, ptr %indices, i64 %position
  %stored = load i{8 * width}, ptr %place, align {width}
  %index = {"bitcast" if width == 8 else "sext"} i{8 * width} %stored to i64
  %lowest = sub i64 0, %extent
  %below = icmp slt i64 %index, %lowest
  %above = icmp sge i64 %index, %extent
  %outside = or i1 %below, %above
  br i1 %outside, label %bad, label %end
bad:
  %earlier = load i64, ptr %state.failure, align 8
  %is_first = icmp eq i64 %earlier, 0
  br i1 %is_first, label %record, label %end
record:
  store i64 %index, ptr %state.first, align 8
  store i64 %extent, ptr %state.second, align 8
  store i64 %failure, ptr %state.failure, align 8"""
    text, plan = _kernel(symbol, ["indices"], sizes, rows, body)
    return SupportKernel(symbol, "check_indices", text, plan, (rows * columns * width,), ())


def _write(symbol: str, width: int, rank: int) -> SupportKernel:
    """Copies dense values, in pieces of this width, to runs that are `rank` steps apart, innermost first.

    After a kernel has failed the values mean nothing, and must not reach the caller's memory.
    """
    axes = [(f"extent{k}", f"step{k}") for k in range(rank)]
    sizes = ("bytes", "count", "start", "run", *(name for axis in axes for name in axis))
    lines, rest, offset = [], "%i", "%start"
    for k, (extent, step) in enumerate([("%run", "1"), *((f"%{a}", f"%{b}") for a, b in axes)]):
        if k < rank:
            lines += [f"%digit{k} = urem i64 {rest}, {extent}", f"%rest{k} = udiv i64 {rest}, {extent}"]
        digit = f"%digit{k}" if k < rank else rest
        lines += [f"%move{k} = mul i64 {digit}, {step}", f"%offset{k} = add i64 {offset}, %move{k}"]
        rest, offset = f"%rest{k}", f"%offset{k}"
    piece, finding = _PIECES[width], "\n  ".join(lines)
    body = f"""
  %failure = load i64, ptr %state.failure, align 8
  %is_sound = icmp eq i64 %failure, 0
  br i1 %is_sound, label %copy, label %end
copy:
  {finding}
  %from = getelementptr {piece}, ptr %source, i64 %i
  %to = getelementptr {piece}, ptr %target, i64 {offset}
  %piece = load {piece}, ptr %from, align {width}
  store {piece} %piece, ptr %to, align {width}"""
    text, plan = _kernel(symbol, ["source", "target"], sizes, count := sym.symbol("count"), body)
    return SupportKernel(symbol, "write", text, plan, (count * width,), (sym.symbol("bytes"),))


def _report(symbol: str) -> SupportKernel:
    """Copies the state to memory that the host can see, which takes a graph less time than a transfer."""
    body = """
  %from = getelementptr i64, ptr %state, i64 %i
  %to = getelementptr i64, ptr %report, i64 %i
  %word = load i64, ptr %from, align 8
  store i64 %word, ptr %to, align 8"""
    text, plan = _kernel(symbol, ["report"], (), abi.STATE_WORDS, body)
    return SupportKernel(symbol, "report", text, plan, (), (abi.STATE_BYTES,))


def _kernel(
    symbol: str, buffers: list[str], sizes: tuple[str, ...], count: Dim, body: str
) -> tuple[str, LaunchPlan]:
    """The body runs for each `%i` below the count, which is a number or one of the sizes."""
    pointers, words = [f"ptr %{name}" for name in (*buffers, "scratch")], [f"i64 %{name}" for name in sizes]
    text = f"""
define ptx_kernel void @{symbol}({", ".join([*pointers, *words])}, ptr %state) {{
  %block = call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()
  %thread = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %block.wide = zext i32 %block to i64
  %thread.wide = zext i32 %thread to i64
  %before = mul i64 %block.wide, {_THREADS}
  %i = add i64 %before, %thread.wide
  %state.failure = getelementptr i64, ptr %state, i64 {abi.FAILURE}
  %state.first = getelementptr i64, ptr %state, i64 {abi.FIRST_DETAIL}
  %state.second = getelementptr i64, ptr %state, i64 {abi.SECOND_DETAIL}
  %has_work = icmp ult i64 %i, {count if isinstance(count, int) else f"%{count}"}
  br i1 %has_work, label %work, label %end
work:{body}
  br label %end
end:
  ret void
}}
"""
    launch = Launch(symbol, (sym.ceildiv(count, _THREADS), 1, 1), (_THREADS, 1, 1), 0)
    return text, LaunchPlan(sizes, 0, (launch,))
