"""Puts a launch's fault into words."""

from collections.abc import Sequence

from tilewright.runtime.emulator import layout
from tilewright.runtime.emulator.layout import Access, Fault, Launch
from tilewright.runtime.emulator.regions import Memory

_VERBS = {Access.READ: "reads", Access.WRITE: "writes", Access.ATOMIC: "updates", Access.COPY: "copies to"}


def describe(launch: Launch, memory: Memory, sites: Sequence[str]) -> str:
    place = f"{_block(launch, launch.block)}, {_thread(launch, launch.thread)}"
    if launch.fault == Fault.DIVERGED:
        return f"{place}: {_divergence(launch, sites)}"
    return f"{place}: {_cause(launch, memory)}\n  at {sites[launch.site]}"


def _divergence(launch: Launch, sites: Sequence[str]) -> str:
    here, there, other = sites[launch.site], sites[launch.other_site], _thread(launch, launch.detail)
    rule = "divergent warp-wide instruction: all lanes of a warp"
    if not any(site and "barrier" not in sites[site] for site in (launch.site, launch.other_site)):
        rule = "divergent barrier: all threads of a block"
    again = "another " if here == there else ""
    return f"{rule} must reach the same one\n  this thread is at {here}\n  {other} is at {again}{there}"


def _cause(launch: Launch, memory: Memory) -> str:
    match launch.fault:
        case Fault.PARTIAL_MASK:
            return f"the mask {launch.detail:#010x} leaves out lanes, and only whole warps are emulated"
        case Fault.MISSING_LANE:
            return f"missing lane: this needs lane {launch.detail}, but the block ends before it"
        case Fault.TOO_MANY_COPIES:
            return f"more than {layout.MAX_COPIES} asynchronous copies that nothing has waited for"
        case Fault.IMPOSSIBLE:
            return "broken assumption: the code was compiled as if this could not happen"
    verb, index = _VERBS[Access(launch.access)], launch.address >> layout.REGION_BITS
    if index >= len(memory.regions) or launch.address < layout.SHARED_START // 2:
        return f"out of bounds: {verb} {launch.size} bytes at {launch.address:#x}, which is in no buffer"
    region = memory.regions[index]
    what = f"{verb} {launch.size} bytes at offset {launch.address - region.start} of {memory.names[index]}"
    match launch.fault:
        case Fault.OUT_OF_BOUNDS:
            return f"out of bounds: {what}, which has {region.bytes}"
        case Fault.MISALIGNED:
            return f"misaligned: {what}, at an address that is not a multiple of {launch.detail}"
        case Fault.READ_ONLY:
            return f"read-only: {what}"
        case Fault.UNWRITTEN:
            return f"unwritten: {what}, which no thread has written before the last barrier"
    return _race(launch, what)


def _race(launch: Launch, what: str) -> str:
    in_flight, rest = divmod(launch.detail, 1 << 63)
    block = (rest >> layout.THREAD_BITS + layout.TIME_BITS) - 1
    other = _thread(launch, rest % (1 << layout.THREAD_BITS))
    if in_flight:
        return f"race: {what}, where {other} has an asynchronous copy that it hasn't waited for"
    did = "wrote" if launch.fault == Fault.RACE_WITH_WRITE else "read"
    if block != launch.block:
        return f"race: {what}, which {other} of {_block(launch, block)} {did} in the same launch"
    return f"race: {what}, which {other} {did} with no barrier between"


def _block(launch: Launch, number: int) -> str:
    return f"block {_coordinates(number, launch.nctaid_x, launch.nctaid_y)}"


def _thread(launch: Launch, number: int) -> str:
    return f"thread {_coordinates(number, launch.ntid_x, launch.ntid_y)}"


def _coordinates(number: int, width: int, height: int) -> tuple[int, int, int]:
    return number % width, number // width % height, number // (width * height)
