"""What `tilewright-opt` does once its flags are read."""

import re
import runpy
import sys
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from tilewright import passes
from tilewright.cli.expectations import discrepancies
from tilewright.cli.terminal import complain, say
from tilewright.dialects.module import Module, parse
from tilewright.errors import Error
from tilewright.passes import profiler
from tilewright.passes.pipelines import PIPELINES
from tilewright.passes.registry import all_passes
from tilewright.runtime.files import replacing
from tilewright.targets import parse_target

_SPLIT = re.compile(r"^[ \t]*// -----[ \t\r]*$", re.M)


def load(path: Path) -> None:
    """A mistake in the user's Python keeps its traceback."""
    if not path.is_file():
        raise Error(f"--load {path}: there is no such file")
    # As for a script, so that it can import what lies beside it.
    sys.path.append(str(path.resolve().parent))
    runpy.run_path(str(path), run_name=path.stem)


def list_passes() -> int:
    summaries = {name: ours.summary for name, ours in sorted(all_passes().items())}
    pipelines = {name: ", ".join(steps) for name, steps in PIPELINES.items()}
    width = max(map(len, summaries | pipelines))
    for heading, rows in ("Passes:", summaries), ("Pipelines:", pipelines):
        say(heading)
        for name, text in rows.items():
            say(f"  --{name:{width}}  {text}")
    say("MLIR's own passes, such as --canonicalize and --cse, run by name too.")
    return 0


def transform(arguments: Namespace) -> int:
    parse_target(arguments.target)
    all_passes()  # Imports them, which the first one shouldn't be timed for.
    name, text = _read(arguments.file)
    if arguments.mlir_timing:
        profiler.enable()
    outputs, problems = [], []
    for part in _split(text) if arguments.split_input_file else [text]:
        failure = None
        try:
            outputs.append(_transform_part(part, name, arguments))
        except Error as error:
            failure = error
        if arguments.verify_diagnostics:
            problems += discrepancies(part, name, failure)
        elif failure is not None:
            problems.append(str(failure))
    _write("// -----\n".join(outputs), arguments.output, failed=bool(problems))
    # A mistake in the flags is the same in every part.
    for problem in dict.fromkeys(problems):
        complain(problem)
    if arguments.mlir_timing:
        print(profiler.render(), file=sys.stderr)
        profiler.disable()
        profiler.clear()
    return 1 if problems else 0


def _transform_part(text: str, name: str, arguments: Namespace) -> str:
    locations = arguments.mlir_print_debuginfo

    def dump(step: str, module: Module) -> None:
        with profiler.timed("(printing)"):
            text = module.text(weights=False, locations=locations)
            print(f"// -----// IR Dump After {step} //----- //\n{text}", file=sys.stderr)

    with profiler.timed("(parsing)"):
        module = parse(text, name)
    after_each = dump if arguments.mlir_print_ir_after_all else None
    module = passes.run(module, arguments.pipeline, target=arguments.target, after_each=after_each)
    with profiler.timed("(printing)"):
        return module.text(weights=True, locations=locations)


def _read(file: str) -> tuple[str, str]:
    """The input's name in errors, and its text."""
    name, data = ("<stdin>", sys.stdin.buffer.read()) if file == "-" else (file, Path(file).read_bytes())
    name = name.encode(errors="replace").decode()
    try:
        return name, data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise Error(f"{name}: not textual IR: it is not UTF-8 text") from None


def _split(text: str) -> Iterator[str]:
    """Blank lines stand in for what came before each part, so that line numbers stay those of the file."""
    lines_before = 0
    for part in _SPLIT.split(text):
        yield "\n" * lines_before + part
        lines_before += part.count("\n")


def _write(text: str, path: Path | None, failed: bool) -> None:
    if path is None or str(path) == "-":
        sys.stdout.write(text)
        sys.stdout.flush()
    elif not failed:
        with replacing(path) as file:
            file.write(text.encode())
