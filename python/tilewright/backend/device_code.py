"""From a kernel's device LLVM IR to PTX."""

import functools
import importlib.util
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

import llvmlite.binding as llvm

from tilewright.errors import Error
from tilewright.runtime.object_code import optimise, parse
from tilewright.targets.gpu import Gpu

# A driver refuses PTX that is newer than itself, so each chip gets an old version that knows it.
_PTX_VERSIONS = {"sm_100": 86, "sm_120": 87}
_OLDEST_PTX = 80


def compile_device(llvm_ir: str, gpu: Gpu, is_emulated: bool = False) -> tuple[str, str]:
    """Return PTX, and the optimised IR that it is made from, in which libdevice's functions are calls.

    The emulator runs that IR, so for it they may stay calls in the PTX too.
    """
    machine = _machine(gpu.chip)
    with llvm.create_context() as context, parse(llvm_ir, machine, context) as module:
        optimise(module, machine, 3)
        optimised = str(module)
        wanted = [f.name for f in module.functions if f.is_declaration and f.name.startswith("__nv_")]
        if wanted and (path := next(filter(Path.is_file, _libdevice_places()), None)):
            _link_libdevice(module, context, path, wanted)
            optimise(module, machine, 3)
        elif wanted and not is_emulated:
            raise Error(
                f"{wanted[0].removeprefix('__nv_')} on a GPU needs NVIDIA's libdevice, which isn't "
                "installed; pip install 'tilewright[cuda]', or set CUDA_HOME to a CUDA toolkit"
            )
        return str(machine.emit_assembly(module)), optimised


def _link_libdevice(module: llvm.ModuleRef, context: llvm.ContextRef, path: Path, wanted: list[str]) -> None:
    library = llvm.parse_bitcode(path.read_bytes(), context)
    library.triple, library.data_layout = module.triple, module.data_layout
    for function in library.functions:
        if not function.is_declaration:
            function.linkage = "linkonce_odr"  # So that only what is called is linked.
    ours = {f.name for f in module.functions if not f.is_declaration}
    module.link_in(library)
    for function in module.functions:
        if not function.is_declaration and function.name not in ours:
            function.linkage = "internal"
        elif function.is_declaration and function.name in wanted:
            raise Error(f"{path} has no {function.name}")


def _libdevice_places() -> Iterator[Path]:
    name = "nvvm/libdevice/libdevice.10.bc"
    wheels = importlib.util.find_spec("nvidia")
    for folder in (wheels and wheels.submodule_search_locations) or ():
        yield from sorted(Path(folder).glob(f"*/{name}"), reverse=True)
    nvcc = shutil.which("nvcc")
    toolkits = [os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH")]
    yield from (Path(toolkit, name) for toolkit in toolkits if toolkit)
    if nvcc:
        yield Path(nvcc).resolve().parents[1] / name
    yield from sorted(Path("/usr/local").glob(f"cuda*/{name}"), reverse=True)


@functools.cache
def _machine(chip: str) -> llvm.TargetMachine:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    llvm.set_option("tilewright", "-nvptx-short-ptr")  # An address in shared memory takes one register.
    return llvm.Target.from_triple("nvptx64-nvidia-cuda").create_target_machine(
        cpu=chip, features=f"+ptx{_PTX_VERSIONS.get(chip, _OLDEST_PTX)}", opt=3, codemodel="default"
    )
