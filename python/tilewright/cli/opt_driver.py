"""What `tilewright-opt` does once its flags are read."""

import re
import sys
import time
from argparse import Namespace
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from tilewright import passes
from tilewright.cli.expectations import discrepancies
from tilewright.cli.files import replacing
from tilewright.cli.terminal import complain, say
from tilewright.dialects.module import Module, parse
from tilewright.errors import Error
from tilewright.passes.pipelines import PIPELINES
from tilewright.passes.registry import all_passes
from tilewright.targets import parse_target

_SPLIT = re.compile(r"^[ \t]*// -----[ \t\r]*$", re.M)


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
    clock = _Clock()
    outputs, problems = [], []
    for part in _split(text) if arguments.split_input_file else [text]:
        failure = None
        try:
            outputs.append(_transform_part(part, name, arguments, clock))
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
        clock.report()
    return 1 if problems else 0


def _transform_part(text: str, name: str, arguments: Namespace, clock: "_Clock") -> str:
    locations = arguments.mlir_print_debuginfo

    def after_each(step: str, module: Module) -> None:
        clock.charge(step)
        if arguments.mlir_print_ir_after_all:
            dump = module.text(weights=False, locations=locations)
            print(f"// -----// IR Dump After {step} //----- //\n{dump}", file=sys.stderr)
            clock.charge("(printing)")

    module = parse(text, name)
    clock.charge("(parsing)")
    module = passes.run(module, arguments.pipeline, target=arguments.target, after_each=after_each)
    output = module.text(weights=True, locations=locations)
    clock.charge("(printing)")
    return output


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


class _Clock:
    """Adds up the time of each step, over all the times that it runs."""

    def __init__(self) -> None:
        self._seconds: dict[str, float] = defaultdict(float)
        self._last = time.perf_counter()

    def charge(self, step: str) -> None:
        now = time.perf_counter()
        self._seconds[step] += now - self._last
        self._last = now

    def report(self) -> None:
        total = sum(self._seconds.values())
        print("  ----Wall Time----  ----Name----", file=sys.stderr)
        for step, seconds in *self._seconds.items(), ("Total", total):
            print(f"  {seconds:8.4f} ({seconds / (total or 1):6.1%})  {step}", file=sys.stderr)
