"""Gives each result of a kernel or an external function an allocation, which the call then writes to."""

from mlir import ir

from tilewright import symbolic as sym
from tilewright.dialects.diagnostics import error_at
from tilewright.dialects.functions import callee_name, is_graph_function
from tilewright.dialects.graph import checks, structure
from tilewright.dialects.graph.declare import Requirement
from tilewright.dialects.graph.variants import WHEN
from tilewright.dialects.loop.analysis import kernel_symbols
from tilewright.dialects.loop.ops import has_blocks, is_lowered
from tilewright.dialects.module import Module, functions
from tilewright.dialects.types import type_of
from tilewright.dialects.value_types import signature_of, value_type
from tilewright.dialects.walk import nested
from tilewright.passes.lowering.early_writes import move_writes_up
from tilewright.passes.lowering.variants import mark_conditions, share_memory
from tilewright.passes.lowering.write_in_place import keep_old_contents, write_directly
from tilewright.passes.registry import register
from tilewright.symbolic import Dim, Expr
from tilewright.value_types import TupleType, sizes_of, unify


@register("explicit-memory")
def explicit_memory(module: Module) -> None:
    """Turn destination-passing calls into allocations and launches."""
    defined = functions(module)
    for function in filter(is_graph_function, defined.values()):
        move_writes_up(function)
        mark_conditions(function)
        for call in nested(function, "func.call", "graph.call_dps", "graph.call_extern"):
            with ir.InsertionPoint(call), call.location:
                if call.name == "graph.call_extern":
                    _launch_extern(call)
                else:
                    _launch(call, defined.get(callee_name(call)))
        share_memory(function)
        keep_old_contents(function)
        write_directly(function, defined)


def _allocate(call: ir.Operation) -> list[ir.Value]:
    """Also put the allocations in the place of the call's results."""
    buffers = []
    for result in call.results:
        found = value_type(result)
        parts = [
            structure.build("alloc", each)
            for each in (found.fields if isinstance(found, TupleType) else [found])
        ]
        result.replace_all_uses_with(
            structure.make_tuple(parts) if isinstance(found, TupleType) else parts[0]
        )
        buffers += parts
    return buffers


def _launch_extern(call: ir.Operation) -> None:
    inputs = structure.elements(call.operands[0])
    buffers = structure.make_tuple([*inputs, *_allocate(call)])
    launch = structure.build(
        "launch_extern", None, buffers, name=call.attributes["name"].value, inputs=len(inputs)
    )
    if structure.IMPURE in call.attributes:
        launch.attributes[structure.IMPURE] = ir.UnitAttr.get()
    call.erase()


def _launch(call: ir.Operation, kernel: ir.Operation | None) -> None:
    if kernel is None or not (has_blocks(kernel) or is_lowered(kernel)):
        raise error_at(
            call.location, f"@{callee_name(call)} is not a loop function, so a graph can't call it"
        )
    symbols = [sym.symbol(name) for name in kernel_symbols(kernel)]
    if call.name == "func.call":
        inputs, sizes = list(call.operands), dict[Expr, Dim](zip(symbols, symbols, strict=True))
    else:
        inputs = structure.elements(call.operands[0])
        sizes = _match_sizes(call, kernel, inputs)
    buffers = structure.make_tuple([*inputs, *_allocate(call)])
    launch = structure.build(
        "launch", None, buffers, callee=callee_name(call), sizes=[sizes[each] for each in symbols]
    )
    if WHEN in call.attributes:
        launch.attributes[WHEN] = call.attributes[WHEN]
    call.erase()


def _match_sizes(call: ir.Operation, kernel: ir.Operation, inputs: list[ir.Value]) -> dict[Expr, Dim]:
    """The kernel's symbols in the caller's terms, with checks of all that the kernel takes for granted."""
    signature, given = signature_of(kernel), [value_type(value) for value in inputs]
    sizes = unify(signature.params, given)
    for name in kernel_symbols(kernel):
        if sym.symbol(name) not in sizes:
            raise error_at(
                call.location, f"the loop function's size {name} is not a dimension of any of its inputs"
            )
    own, found = (
        TupleType((*signature.params, signature.result)),
        TupleType((*given, value_type(call.result))),
    )
    needed = [
        Requirement(b, "==", sym.substitute(a, sizes))
        for a, b in zip(sizes_of(own), sizes_of(found), strict=True)
    ]
    inner = [
        sym.substitute(size, sizes)
        for block in nested(kernel, "loop.block")
        for size in type_of(block.result).shape
    ]
    needed += [
        Requirement(0, "<=", size) for size in [*inner, *sizes_of(found)] if not sym.prove_nonnegative(size)
    ]
    for requirement in dict.fromkeys(needed):
        if requirement.left != requirement.right:
            checks.require(requirement)
    return sizes
