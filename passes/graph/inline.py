"""Inlining. Upstream's inliner refuses ops declared in IRDL, so this one takes its name."""

from collections import Counter

from mlir import ir

from tilewright import symbolic as sym
from tilewright.dialects.diagnostics import error_at, errors_at
from tilewright.dialects.functions import callee_name, is_graph_function, is_private
from tilewright.dialects.graph import structure
from tilewright.dialects.graph.scopes import used_symbols
from tilewright.dialects.graph.verify import verify_graph_op
from tilewright.dialects.graph.verify_structure import StructureVerifier
from tilewright.dialects.module import Module, functions
from tilewright.dialects.value_types import signature_of, value_type
from tilewright.dialects.walk import body, clone, defining_op, nested, operations, producer, replace
from tilewright.errors import Error
from tilewright.limits import check_nodes
from tilewright.passes.graph.call_graph import callees_first, recursive, references
from tilewright.passes.graph.dce import eliminate_dead_code
from tilewright.passes.graph.specialize import LOWERED, conform, requirements, specialize, substituted
from tilewright.passes.graph.to_a_normal_form import forward_elements
from tilewright.passes.registry import register
from tilewright.value_types import TupleType, sizes_of, unify

# A larger function is only inlined if it is used once. Nested calls could multiply without end.
_MAX_COPIED_OPS = 500
_CONTROL = ("graph.if", "graph.while", "graph.branch", "graph.dataflow")


@register("inline")
def inline(module: Module) -> None:
    """Replace calls of graph functions, fused kernels included, by their ops. Recursive functions stay."""
    inline_func_calls(module)
    if nested(module.mlir.operation, "graph.call"):
        _inline_graph_calls(module)
        forward_elements(module)
    eliminate_dead_code(module)


def inline_func_calls(module: Module) -> None:
    """A `func.call` shares its symbols with the callee, and can't be compiled as a call."""
    graphs = {name: function for name, function in functions(module).items() if is_graph_function(function)}
    _expect_room(graphs)
    for name, function in graphs.items():
        # Each op goes with the functions that it came through, which it must not call again.
        pending = [(op, {name}) for op in nested(function, "func.call")]
        while pending:
            op, callers = pending.pop()
            if (callee := callee_name(op)) not in graphs:
                continue
            if callee in callers:
                raise error_at(op.location, f"@{callee} calls itself, which only a graph.call can do")
            copies, results = _copy_body(graphs[callee], list(op.operands), ir.InsertionPoint(op))
            for result, returned in zip(op.results, results, strict=True):
                result.replace_all_uses_with(returned)
            op.erase()
            pending += [(call, callers | {callee}) for copy in copies for call in nested(copy, "func.call")]


def _expect_room(graphs: dict[str, ir.Operation]) -> None:
    """Calls within calls multiply, so a short module can stand for any number of ops."""
    edges = {name: list(map(callee_name, nested(each, "func.call"))) for name, each in graphs.items()}
    sizes: dict[str, int] = {}
    for name in filter(graphs.__contains__, callees_first(edges, edges, set())):
        sizes[name] = len(nested(graphs[name])) + sum(sizes.get(callee, 0) for callee in edges[name])
        with errors_at(graphs[name].location):
            check_nodes(sizes[name])


def _copy_body(
    callee: ir.Operation, arguments: list[ir.Value], place: ir.InsertionPoint
) -> tuple[list[ir.Operation], list[ir.Value]]:
    *steps, end = operations(body(callee))
    mapping = dict(zip(body(callee).arguments, arguments, strict=True))
    with place:
        return [clone(op, mapping) for op in steps], [mapping[value] for value in end.operands]


def _inline_graph_calls(module: Module) -> None:
    """From the callers down, so that a chain of calls is copied once."""
    defined, verifier = functions(module), StructureVerifier(module.mlir.operation)
    chosen = _worth_inlining(defined)
    needed = [name for name, function in defined.items() if name == "main" or not is_private(function)]
    seen = set(needed)
    while needed:
        calls = nested(function := defined[needed.pop()], "graph.call")
        while calls:
            if callee_name(call := calls.pop()) in chosen:
                calls += _try_inline(call, defined[callee_name(call)], verifier)
        needed += (
            found := [n for n in dict.fromkeys(references(function)) if n in defined and n not in seen]
        )
        seen.update(found)


def _worth_inlining(defined: dict[str, ir.Operation]) -> set[str]:
    edges = {name: [each for each in references(f) if each in defined] for name, f in defined.items()}
    uses, cyclic = Counter(name for names in edges.values() for name in names), recursive(edges)
    sizes: dict[str, int] = {}
    for name in callees_first(edges, edges, set()):
        size = len(nested(defined[name])) + sum(sizes.get(callee, 0) for callee in edges[name])
        fits = uses[name] == 1 or size <= _MAX_COPIED_OPS
        if fits and name not in cyclic and not nested(defined[name], *LOWERED):
            sizes[name] = size
    return set(sizes)


def _try_inline(call: ir.Operation, callee: ir.Operation, verifier: StructureVerifier) -> list[ir.Operation]:
    """Return the calls that came with it. Where these sizes can't work the call stays: it may never run."""
    if call.parent.name == "graph.dataflow" and nested(callee, *_CONTROL):
        return []
    with ir.InsertionPoint(call), call.location:
        aside = defining_op(structure.build("dataflow", TupleType(())))
        with ir.InsertionPoint(structure.add_region_block(aside, 0)):
            try:
                _expand(call, callee)
                for op in nested(aside, *structure.NAMES)[1:]:
                    verify_graph_op(op, verifier)
            except Error:
                aside.erase()
                return []
    calls = nested(aside, "graph.call")
    *steps, end = operations(body(aside))
    for op in steps:
        op.move_before(aside)
    replace(call, end.operands[0])
    aside.erase()
    return calls


def _expand(call: ir.Operation, callee: ir.Operation) -> None:
    """Fill the block at the insertion point with the callee's ops, in the caller's symbols."""
    params, given = signature_of(callee).params, structure.elements(call.operands[0])
    originals, sizes = nested(callee)[1:-1], unify(params, map(value_type, given))
    bound = [value for op in originals for region in op.regions for value in region.blocks[0].arguments]
    own = sym.symbol_names(*(size for value in bound for size in sizes_of(value_type(value))))
    for name in sorted(own.union(*map(used_symbols, originals))):
        if sym.symbol(name) not in sizes:
            sizes[sym.symbol(name)] = structure.fresh_symbol()
    arguments = [
        conform(value, substituted(param, sizes)) for value, param in zip(given, params, strict=True)
    ]
    copies, results = _copy_body(callee, arguments, ir.InsertionPoint.current)
    # As operands, the results follow any op that `specialize` replaces.
    holder = defining_op(structure.make_tuple(results))
    specialize([op for copy in copies for op in nested(copy)], list(map(requirements, originals)), sizes)
    results, wanted = list(holder.operands), value_type(call.result)
    holder.erase()
    result = results[0] if len(results) == 1 else structure.make_tuple(results)
    source = producer(result)
    if value_type(result) != wanted and source is not None and source.name in (*structure.CALLS, "graph.if"):
        raise Error("a check of the result would make a tail call take stack")
    structure.end_region(conform(result, wanted))
