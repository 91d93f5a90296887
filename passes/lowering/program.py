"""What a planned module runs: the functions that main reaches, their launches and their checks."""

from mlir import ir

from tilewright import symbolic as sym
from tilewright.dialects.functions import callee_name, is_graph_function
from tilewright.dialects.graph import checks, constants, structure
from tilewright.dialects.module import Module, functions, main_function
from tilewright.dialects.walk import body, nested, operations
from tilewright.passes.lowering.aliases import main_symbols


def called_functions(module: Module) -> list[ir.Operation]:
    """The graph functions that main can reach. That includes main only if something calls it."""
    defined, found, pending = functions(module), {}, [main_function(module)]
    while pending:
        for op in operations(body(pending.pop())):
            for name in structure.referenced_functions(op):
                if name in defined and name not in found and is_graph_function(defined[name]):
                    found[name] = defined[name]
                    pending.append(defined[name])
    return list(found.values())


def host_ops(module: Module, *names: str) -> list[ir.Operation]:
    return [
        op
        for function in dict.fromkeys([main_function(module), *called_functions(module)])
        for op in nested(function, *names)
    ]


def table_entries(module: Module) -> list[ir.Operation]:
    return host_ops(module, *constants.NAMES, "graph.launch_extern")


def launches(module: Module) -> list[ir.Operation]:
    return host_ops(module, "graph.launch")


def launched_kernels(module: Module) -> dict[str, ir.Operation]:
    defined = functions(module)
    return {callee_name(op): defined[callee_name(op)] for op in launches(module)}


def fallible_kernels(module: Module) -> set[str]:
    return {name for name, kernel in launched_kernels(module).items() if nested(kernel, "loop.out_of_range")}


def checked_by_caller(main: ir.Operation) -> list[ir.Operation]:
    """The requirements that the caller checks before it allocates the results."""
    symbols, found = set(main_symbols(main)), []
    for op in nested(main, "graph.require"):
        requirement = checks.requirement_of(op)
        found += [op] if sym.symbol_names(requirement.left, requirement.right) <= symbols else []
    return found
