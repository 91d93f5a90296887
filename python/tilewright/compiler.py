"""`compile`: the whole way from a module to an executable."""

from mlir import ir

from tilewright.backend.build import build
from tilewright.backend.units import Progress, compile_unit, reporting
from tilewright.backend.weight_block import gather_weights
from tilewright.backend.workers import start_ahead
from tilewright.database.apply import apply_database
from tilewright.database.records import RecordStore
from tilewright.database.sqlite import PathLike, open_database
from tilewright.dialects.context import mlir_context
from tilewright.dialects.diagnostics import error_at, errors_at
from tilewright.dialects.functions import (
    begin_function,
    end_function,
    fresh_name,
    input_names,
    is_graph_level,
    make_private,
    result_names,
    set_names,
)
from tilewright.dialects.loop.bounds import check_bounds
from tilewright.dialects.loop.ops import has_blocks, is_lowered
from tilewright.dialects.module import Module, functions, main_function, typed_copy, verify
from tilewright.dialects.value_types import returned_types, signature_of, to_mlir
from tilewright.dialects.walk import body, operations
from tilewright.errors import Error
from tilewright.passes import pipelines
from tilewright.passes.graph.compress_weights import with_compression
from tilewright.passes.lowering.fuse import KERNEL
from tilewright.passes.manager import run_in_place
from tilewright.runtime.executable import Executable
from tilewright.runtime.thread_pool import checked_threads
from tilewright.targets import Target, parse_target

# The graph passes take as long on so many ops as a worker takes to start.
_MANY_OPS = 200


def compile(
    module: Module,
    target: str | Target = "cpu",
    threads: int | None = None,
    database: RecordStore | PathLike | None = None,
    *,
    weights: str | None = None,
    progress: Progress | None = None,
) -> Executable:
    """Compile the module's function "main" to native code. The module is left as it was.

    `threads` defaults to the CPUs that this process may use. `database` has what `tune` found for this
    target and so many threads; the result's `tuning` lists the hits and misses. `progress(done, total)` is
    called as kernels are compiled; `total` grows as more are found. With `weights`, the matrices of products
    and embeddings are stored as "float16", "bfloat16", "int8" or "int4", which changes the results.
    """
    machine, count = parse_target(target), checked_threads(threads)
    store = None if database is None else open_database(database, create=False)
    with mlir_context(), reporting(progress):
        module = lower(module, machine, weights)
        lookups = None if store is None else apply_database(module, store, machine, count)
        gather_weights(module)
        executable = build(module, machine, threads and count)
    executable.tuning = lookups
    return executable


def lower(module: Module, target: Target, weights: str | None) -> Module:
    """A copy in which the graph is down to launches of kernels that are yet to be scheduled."""
    if not isinstance(module, Module):
        raise Error(f"compile takes a Module, not {type(module).__name__}; make one with from_onnx or parse")
    optimize = pipelines.OPTIMIZE if weights is None else with_compression(pipelines.OPTIMIZE, weights)
    verify(module)
    for function in filter(has_blocks, functions(module).values()):
        check_bounds(function)
    module = typed_copy(module)
    _prepare_main(module)
    if len(body(main_function(module)).operations) >= _MANY_OPS:
        start_ahead(compile_unit)
    for name, function in functions(module).items():
        if name != "main":  # So that it goes, unless main needs it.
            make_private(function)
    run_in_place(module, optimize, target)
    run_in_place(module, pipelines.LOWER_GRAPH, target)
    return module


def _prepare_main(module: Module) -> None:
    main = main_function(module)
    with errors_at(main.location):
        inputs, results = signature_of(main).params, returned_types(main)
    if len(main.regions[0].blocks) > 1:
        raise error_at(main.location, "main must be one block: branches can't be compiled")
    if not (has_blocks(main) or is_lowered(main)):
        _expect_graph(main)
        if KERNEL in main.attributes:
            del main.attributes[KERNEL]
        return
    # A kernel on its own gets a graph function that calls it.
    name = fresh_name("kernel", functions(module))
    main.attributes["sym_name"] = ir.StringAttr.get(name)
    with ir.InsertionPoint(module.mlir.body), main.location:
        caller = begin_function("main", inputs)
        with ir.InsertionPoint(body(caller)):
            callee = {"callee": ir.FlatSymbolRefAttr.get(name)}
            call = ir.Operation.create(
                "func.call", list(map(to_mlir, results)), list(body(caller).arguments), callee
            )
        end_function(caller, list(call.results))
    set_names(caller, input_names(main), result_names(main))


def _expect_graph(main: ir.Operation) -> None:
    for op in operations(body(main)):
        if not is_graph_level(op):
            raise error_at(
                op.location, f"{op.name} can't be compiled: main must be in the graph or the loop dialect"
            )
