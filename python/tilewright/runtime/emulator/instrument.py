"""Rewrites a kernel's device IR, as LLVM prints it, into IR for the CPU that has each access checked.

It works on the text, a line at a time, because llvmlite can read a module but not change it.
"""

import math
import re
from dataclasses import dataclass, field

from tilewright.runtime.emulator.intrinsics import TAKES_ALIGNMENTS, Signature, needs_stand_in, stand_in
from tilewright.runtime.emulator.ir_text import (
    NAME,
    TYPE,
    bytes_of,
    leading_type,
    room_for,
    split_commas,
    unsupported,
    vector_parts,
)
from tilewright.runtime.emulator.layout import SHARED_START
from tilewright.runtime.emulator.native import DECLARATIONS, word
from tilewright.runtime.emulator.regions import Footprint, Static, start_of

_SPACE = re.compile(r" addrspace\(\d+\)")
# Attribute groups and metadata are about the device's code, and promise what is yet to be checked.
_REMARKS = re.compile(r" #\d+|,? ![\w.]+ !\d+")
_DROPPED = re.compile(r"$|;|target |attributes |!|source_filename|.*@llvm\.(lifetime|experimental\.noalias)")
_GLOBAL = re.compile(rf"@({NAME}) = [^\[<{{]*?\b(global|constant) (.*)")
_FUNCTION = re.compile(rf"(declare|define) .*?({TYPE}) @({NAME})\((.*)\)[^()]*")
_ACCESS = re.compile(rf"(\s*(?:%{NAME} = )?(load|store|atomicrmw|cmpxchg) (?:volatile |atomic |weak )*)(.*)")
_POINTER = re.compile(
    r"(.*?)(ptr .*?)((?: syncscope\S+)?(?: (?:unordered|monotonic|acquire|release|seq_cst))?)"
)
_ALLOCA = re.compile(rf"\s*(%{NAME}) = alloca (.*)")
_CALL = re.compile(rf'(.*\bcall .*?)@({NAME})\((.*?)\)( \[ ".*\])?')


@dataclass
class Instrumented:
    """`entries` has each one's parameter types. `sites` has the instructions that a fault can name."""

    text: str = ""
    entries: dict[str, list[str]] = field(default_factory=dict)
    sites: list[str] = field(default_factory=lambda: ["the kernel's end"])
    footprint: Footprint = field(default_factory=Footprint)


def instrument(llvm_ir: str) -> Instrumented:
    return _Instrumenter(llvm_ir).result


class _Instrumenter:
    def __init__(self, llvm_ir: str) -> None:
        self.result = Instrumented()
        self.footprint = self.result.footprint
        self.shared_escapes = bool(re.search(r"addrspacecast \(?(<\d+ x )?ptr addrspace\(3\)", llvm_ir))
        self.addresses: dict[str, int] = {}
        self.places: list[str] = []
        self.replaced: set[str] = set()
        self.declared: set[str] = set()
        lines = [line for line in llvm_ir.splitlines() if not _DROPPED.match(line)]
        top = [self.global_(line) for line in lines if line.startswith("@")]
        lines = [_REMARKS.sub("", line) for line in lines if not line.startswith("@")]
        top += [self.declaration(line) for line in lines if line.startswith("declare ")]
        code = "\n".join(self.line(line) for line in lines if not line.startswith("declare "))
        for name, address in self.addresses.items():
            code = re.sub(rf"@{re.escape(name)}(?![-\w.$])", f"inttoptr (i64 {address} to ptr)", code)
        self.result.text = "\n".join([DECLARATIONS, *top, *sorted(self.declared), code, *self.dispatcher()])

    def global_(self, line: str) -> str:
        found = _GLOBAL.fullmatch(line)
        if found and " = external " in line and "addrspace(3)" in line:
            self.addresses[found[1]] = SHARED_START
            return ""
        if not found or found[2] != "constant" or " = external " in line:
            raise unsupported(f"a global variable: {line}")
        size = room_for(re.match(r"(\[\d+ x )*(<.*?>|\w*)\]*", found[3])[0] or found[3])  # type: ignore[index]
        index = self.footprint.add(Static(f"the constant @{found[1]}", size, is_local=False))
        self.addresses[found[1]] = start_of(index)
        self.places.append(f"call void @tw_place(i64 {index}, ptr @{found[1]})")
        return _SPACE.sub("", line)

    def declaration(self, line: str) -> str:
        name, signature = _signature(line)
        if not needs_stand_in(name):
            return _SPACE.sub("", line)
        self.replaced.add(name)
        if TAKES_ALIGNMENTS.match(name):
            signature.parameters.extend("i64" for type_ in signature.parameters[:] if "ptr" in type_)
        return stand_in(name, signature, self.declared)

    def line(self, original: str) -> str:
        line = _SPACE.sub("", original).replace("addrspacecast", "bitcast")
        if line.startswith("define "):
            if " ptx_kernel " in line:
                name, signature = _signature(line)
                self.result.entries[name] = signature.parameters
            return re.sub(r"ptx_(kernel|device) ", "", line)
        if found := _ACCESS.fullmatch(line):
            return self.access(original, *found.groups())
        if found := _ALLOCA.fullmatch(line):
            return self.local_array(original, *found.groups())
        if (found := _CALL.fullmatch(line)) and found[2] in self.replaced:
            return self.call(original, *found.groups()[:3])
        if " asm " in line:
            raise unsupported(f"inline assembly: {original}")
        if line.strip() == "unreachable":
            return f"{self.site(original)}  call void @tw_assume(i1 false)\n{line}"
        return line

    def site(self, original: str) -> str:
        self.result.sites.append(original.strip())
        return f"  store i64 {len(self.result.sites) - 1}, ptr {word('site')}\n"

    def note_write(self, pointer: str, granule: int) -> None:
        """`pointer` is the operand's text, with its address space."""
        footprint, is_shared = self.footprint, "ptr addrspace(3)" in pointer.split("(ptr")[0]
        if is_shared or self.shared_escapes:
            footprint.shared_granule = math.gcd(footprint.shared_granule, granule)
        if not is_shared:
            footprint.global_granule = math.gcd(footprint.global_granule, granule)

    def access(self, original: str, head: str, kind: str, rest: str) -> str:
        parts = split_commas(rest)
        where = 1 if kind in ("load", "store") else 0
        before, pointer, after = _POINTER.fullmatch(parts[where]).groups()  # type: ignore[union-attr]
        size, align = bytes_of(leading_type(parts[1 - where])), int(parts[-1].removeprefix("align "))
        if kind != "load":
            self.note_write(split_commas(original)[where], math.gcd(size, align))
        check = {"load": "read", "store": "write"}.get(kind, "atomic")
        real = f"%tw.real{len(self.result.sites)}"
        # A buffer's real address is aligned as its made-up one is, but only up to 256 bytes.
        parts[where], parts[-1] = f"{before}ptr {real}{after}", f"align {min(align, 16)}"
        checked = f"  {real} = call ptr @tw_{check}({pointer}, i64 {size}, i64 {align})\n"
        return self.site(original) + checked + head + ", ".join(parts)

    def local_array(self, original: str, name: str, rest: str) -> str:
        type_, *others = split_commas(rest)
        count = next((other.split()[1] for other in others if re.match(r"i\d+ ", other)), "1")
        if not count.isdigit():
            raise unsupported(f"a local array whose size isn't fixed: {original}")
        index = self.footprint.add(Static(f"the local array {name}", int(count) * room_for(type_), True))
        return f"  {name} = inttoptr i64 {start_of(index)} to ptr"

    def call(self, original: str, head: str, name: str, rest: str) -> str:
        arguments, operands = split_commas(rest), split_commas(original.partition(f"@{name}(")[2])
        if copy := re.search(r"cp\.async.*global\.(\d+)", name):
            self.note_write(operands[0], int(copy[1]))
        if TAKES_ALIGNMENTS.match(name):
            pointers = [argument for argument in arguments if "ptr" in leading_type(argument)]
            aligns = [int((re.findall(r" align (\d+)", pointer) or [1])[0]) for pointer in pointers]
            if name.startswith("llvm.mem"):
                length = arguments[2].split()[-1]
                self.note_write(operands[0], math.gcd(aligns[0], int(length) if length.isdigit() else 1))
            elif re.match(r"llvm\.masked\.(store|scatter)", name):
                element = vector_parts(leading_type(arguments[0]))[1]
                self.note_write(operands[1], math.gcd(aligns[0], bytes_of(element)))
            arguments += [f"i64 {align}" for align in aligns]
        return f'{self.site(original)}{head.replace("tail ", "")}@"emulated.{name}"({", ".join(arguments)})'

    def dispatcher(self) -> list[str]:
        entries = self.result.entries
        cases = " ".join(f"i64 {i}, label %entry{i}" for i in range(len(entries)))
        lines = ["define void @tw_enter(i64 %entry, ptr %words) {", *self.places]
        lines.append(f"switch i64 %entry, label %done [{cases}]")
        for i, (name, types) in enumerate(entries.items()):
            lines.append(f"entry{i}:")
            for j, type_ in enumerate(types):
                lines.append(f"%at{i}.{j} = getelementptr i64, ptr %words, i64 {j}")
                lines.append(f"%word{i}.{j} = load {type_}, ptr %at{i}.{j}")
            arguments = ", ".join(f"{type_} %word{i}.{j}" for j, type_ in enumerate(types))
            lines += [f'call void @"{name}"({arguments})', "br label %done"]
        return [*lines, "done:", "ret void", "}"]


def _signature(line: str) -> tuple[str, Signature]:
    found = _FUNCTION.fullmatch(_SPACE.sub("", line))
    if found is None:
        raise unsupported(line)
    return found[3].strip('"'), Signature(found[2], [leading_type(x) for x in split_commas(found[4])])
