"""A function for the CPU in place of each intrinsic that a CPU lacks, or that touches memory.

A rule matches a name, and gives the lines of a body whose parameters are %a0, %a1 and so on.
"""

import ctypes
import ctypes.util
import functools
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from tilewright.runtime.emulator.ir_text import bytes_of, split_commas, unsupported, vector_parts
from tilewright.runtime.emulator.native import word


@dataclass(frozen=True)
class Signature:
    result: str
    parameters: list[str]


Rule = Callable[..., Iterator[str]]
_RULES: list[tuple[re.Pattern[str], Rule]] = []

# These functions' stand-ins take one more parameter: the alignment of each pointer, as an i64.
TAKES_ALIGNMENTS = re.compile(r"llvm\.(masked\.|mem(cpy|move|set))")


def needs_stand_in(name: str) -> bool:
    return not name.startswith("llvm.") or bool(
        re.match(r"llvm\.(nvvm\.|assume|trap)", name) or TAKES_ALIGNMENTS.match(name)
    )


def stand_in(name: str, signature: Signature, declared: set[str]) -> str:
    """Define @"emulated.NAME". Declarations that it needs are added to `declared`."""
    for pattern, rule in _RULES:
        if found := pattern.fullmatch(name):
            lines = list(rule(signature, *found.groups()))
            declared.update(line for line in lines if line.startswith("declare "))
            body = "\n  ".join(line for line in lines if not line.startswith("declare "))
            if signature.result == "void":
                body += "\n  ret void"
            parameters = ", ".join(f"{type_} %a{i}" for i, type_ in enumerate(signature.parameters))
            return f'define internal {signature.result} @"emulated.{name}"({parameters}) {{\n  {body}\n}}'
    raise unsupported(name)


def _rule(pattern: str) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        _RULES.append((re.compile(pattern), rule))
        return rule

    return register


def _return_all(signature: Signature, values: list[str]) -> Iterator[str]:
    if not signature.result.startswith("{"):
        yield f"ret {signature.result} {values[0]}"
        return
    so_far = "poison"
    for i, type_ in enumerate(split_commas(signature.result[1:-1])):
        yield f"%result{i} = insertvalue {signature.result} {so_far}, {type_} {values[i]}, {i}"
        so_far = f"%result{i}"
    yield f"ret {signature.result} {so_far}"


@_rule(r"llvm\.nvvm\.read\.ptx\.sreg\.(n?)(tid|ctaid)\.([xyz])")
def _index(_: Signature, extent: str, unit: str, axis: str) -> Iterator[str]:
    yield f"%extent = load i32, ptr {word(f'n{unit}_{axis}')}"
    if extent:
        yield "ret i32 %extent"
        return
    yield f"%rest0 = load i32, ptr {word('thread' if unit == 'tid' else 'block')}"
    faster = "xyz"[: "xyz".index(axis)]
    for i, other in enumerate(faster):
        yield f"%extent{i} = load i32, ptr {word(f'n{unit}_{other}')}"
        yield f"%rest{i + 1} = udiv i32 %rest{i}, %extent{i}"
    yield from (f"%index = urem i32 %rest{len(faster)}, %extent", "ret i32 %index")


@_rule(r"llvm\.nvvm\.read\.ptx\.sreg\.laneid")
def _lane(_: Signature) -> Iterator[str]:
    yield from (f"%thread = load i32, ptr {word('thread')}", "%lane = and i32 %thread, 31", "ret i32 %lane")


@_rule(r"llvm\.nvvm\.barrier\.cta\.sync\.aligned\.all")
def _barrier(_: Signature) -> Iterator[str]:
    yield "call void @tw_barrier()"


@_rule(r"llvm\.nvvm\.bar\.warp\.sync")
def _sync_warp(_: Signature) -> Iterator[str]:
    yield "call void @tw_sync_warp(i32 %a0)"


@_rule(r"llvm\.nvvm\.shfl\.sync\.(up|down|bfly|idx)\.[if]32p?")
def _shuffle(signature: Signature, mode: str) -> Iterator[str]:
    type_, number = signature.parameters[1], ("up", "down", "bfly", "idx").index(mode)
    yield f"%bits = bitcast {type_} %a1 to i32"
    yield f"%both = call {{ i32, i1 }} @tw_shuffle(i32 {number}, i32 %a0, i32 %bits, i32 %a2, i32 %a3)"
    yield from (f"%part{i} = extractvalue {{ i32, i1 }} %both, {i}" for i in range(2))
    yield f"%value = bitcast i32 %part0 to {type_}"
    yield from _return_all(signature, ["%value", "%part1"])


@_rule(r"llvm\.nvvm\.ldmatrix\.sync\.aligned\.m8n8\.x([124])(\.trans)?\.b16\.p3")
def _load_matrices(signature: Signature, count: str, transposed: str | None) -> Iterator[str]:
    yield f"%board = call ptr @tw_load_matrices(ptr %a0, i32 {count})"
    for i in range(int(count)):
        yield f"%m{i} = call i32 @tw_fragment(ptr %board, i32 {i}, i1 {int(bool(transposed))})"
    yield from _return_all(signature, [f"%m{i}" for i in range(int(count))])


@_rule(r"llvm\.nvvm\.mma\.m16n8k16\.row\.col\.(f32\.f32|bf16)")
def _multiply(signature: Signature, types: str) -> Iterator[str]:
    pair = "<2 x bfloat>" if types == "bf16" else "<2 x half>"
    for i, (row, column) in enumerate([(0, 0), (8, 0), (0, 8), (8, 8), (16, 0), (16, 8)]):
        yield f"%narrow{i} = bitcast {signature.parameters[i]} %a{i} to {pair}"
        yield f"%wide{i} = fpext {pair} %narrow{i} to <2 x float>"
        yield f"call void @tw_put_fragment(i32 {row}, i32 {column}, <2 x float> %wide{i})"
    yield "%board = call ptr @tw_exchange_fragments()"
    for i in range(4):
        yield f"%d{i} = call float @tw_multiply(ptr %board, i32 {i // 2 * 8}, i32 {i % 2}, float %a{6 + i})"
    yield from _return_all(signature, [f"%d{i}" for i in range(4)])


@_rule(r"llvm\.nvvm\.cp\.async\.c[ag]\.shared\.global\.(4|8|16)(\.s)?")
def _copy_async(_: Signature, size: str, partial: str | None) -> Iterator[str]:
    yield f"%given = zext i32 {'%a2' if partial else size} to i64"
    yield f"call void @tw_copy_async(ptr %a0, ptr %a1, i64 {size}, i64 %given)"


@_rule(r"llvm\.nvvm\.cp\.async\.(commit\.group|wait\.group|wait\.all)")
def _order_copies(_: Signature, what: str) -> Iterator[str]:
    if what != "wait.group":
        yield "call void @tw_commit_copies()"
    if what != "commit.group":
        yield f"%pending = zext i32 {'%a0' if what == 'wait.group' else 0} to i64"
        yield "call void @tw_wait_for_copies(i64 %pending)"


@_rule(r"llvm\.(assume|trap)")
def _assume(_: Signature, what: str) -> Iterator[str]:
    yield f"call void @tw_assume(i1 {'%a0' if what == 'assume' else 'false'})"


@_rule(r"llvm\.mem(cpy|move|set)\..*")
def _block_of_memory(signature: Signature, what: str) -> Iterator[str]:
    length = signature.parameters[2]
    yield f"%size = {'bitcast' if length == 'i64' else 'zext'} {length} %a2 to i64"
    yield from ("%any = icmp ne i64 %size, 0", "br i1 %any, label %run, label %done", "run:")
    if what != "set":
        yield "%from = call ptr @tw_read(ptr %a1, i64 %size, i64 %a5)"
    yield "%to = call ptr @tw_write(ptr %a0, i64 %size, i64 %a4)"
    if what == "set":
        yield "call void @llvm.memset.p0.i64(ptr %to, i8 %a1, i64 %size, i1 false)"
    else:
        yield "call void @llvm.memmove.p0.p0.i64(ptr %to, ptr %from, i64 %size, i1 false)"
    yield from ("br label %done", "done:")


@_rule(r"llvm\.masked\.(load|gather|store|scatter)\..*")
def _masked(signature: Signature, what: str) -> Iterator[str]:
    loads = what in ("load", "gather")
    vector = signature.parameters[2 if loads else 0]
    data, where, mask = ("%a2", "%a0", "%a1") if loads else ("%a0", "%a1", "%a2")
    count, element = vector_parts(vector)
    size = bytes_of(element)
    yield from (f"%values = alloca {vector}", f"store {vector} {data}, ptr %values", "br label %start")
    yield from ("start:", "br label %lane", "lane:", "%i = phi i32 [0, %start], [%next, %skip]")
    yield f"%on = extractelement <{count} x i1> {mask}, i32 %i"
    yield from ("br i1 %on, label %access, label %skip", "access:")
    if what in ("load", "store"):
        yield f"%pointer = getelementptr {element}, ptr {where}, i32 %i"
    else:
        yield f"%pointer = extractelement <{count} x ptr> {where}, i32 %i"
    yield f"%align = call i64 @llvm.umin.i64(i64 %a3, i64 {size})"
    yield f"%real = call ptr @tw_{'read' if loads else 'write'}(ptr %pointer, i64 {size}, i64 %align)"
    yield f"%slot = getelementptr {element}, ptr %values, i32 %i"
    yield f"%value = load {element}, ptr {'%real' if loads else '%slot'}, align 1"
    yield f"store {element} %value, ptr {'%slot' if loads else '%real'}, align 1"
    yield from ("br label %skip", "skip:", "%next = add i32 %i, 1", f"%more = icmp ult i32 %next, {count}")
    yield from ("br i1 %more, label %lane, label %done", "done:")
    if loads:
        yield from (f"%result = load {vector}, ptr %values", f"ret {vector} %result")


@_rule(r"(?:llvm\.nvvm\.|__nv_)(ex2|lg2|sqrt|rsqrt|rcp|div)(?:\.approx.*|\.full.*|f?)")
def _approximate(signature: Signature, what: str) -> Iterator[str]:
    """These are exact here, and within a few units in the last place on a GPU."""
    type_, value = signature.result, "%a0"
    if function := {"ex2": "exp2", "lg2": "log2", "sqrt": "sqrt", "rsqrt": "sqrt"}.get(what):
        yield f"%exact = call {type_} @llvm.{function}({type_} %a0)"
        value = "%exact"
    if what in ("rsqrt", "rcp", "div"):
        yield f"%quotient = fdiv {type_} {'%a0, %a1' if what == 'div' else f'1.0, {value}'}"
        value = "%quotient"
    yield f"ret {type_} {value}"


@_rule(r"__nv_(?:fast_)?(\w+)")
def _libdevice(signature: Signature, name: str) -> Iterator[str]:
    if "ptr" in signature.parameters or not hasattr(_libm(), name):
        raise unsupported(f"libdevice's {name}")
    arguments = ", ".join(f"{type_} %a{i}" for i, type_ in enumerate(signature.parameters))
    yield f"declare {signature.result} @{name}({', '.join(signature.parameters)})"
    yield from (f"%result = call {signature.result} @{name}({arguments})", f"ret {signature.result} %result")


@functools.cache
def _libm() -> ctypes.CDLL:
    return ctypes.CDLL(ctypes.util.find_library("m"))
