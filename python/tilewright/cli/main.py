"""`tilewright`: compiles a model, then runs, times, tunes or saves it."""

import argparse
import contextlib
import math
import time
from collections.abc import Sequence
from pathlib import Path

from tilewright.cli.terminal import Parser, exit_status, say
from tilewright.errors import Error


def main(argv: Sequence[str] | None = None) -> int:
    return exit_status(lambda: _dispatch(argv))


def _dispatch(argv: Sequence[str] | None) -> int:
    parser = _parser()
    arguments = parser.parse_args(argv, argparse.Namespace(started=time.monotonic()))
    # The imports are here so that --help doesn't wait for MLIR and ONNX.
    if arguments.version:
        from importlib.metadata import version

        say(f"tilewright {version('tilewright')}")
        return 0
    if arguments.command is None:
        parser.error("name a command: run, bench, profile, tune, compile or cache")
    _expect_nothing_overwritten(arguments)
    from tilewright.cli import commands

    return int(getattr(commands, arguments.command)(arguments))


def _expect_nothing_overwritten(arguments: argparse.Namespace) -> None:
    """Only `compile` may write over its model, and only with that model: a .tw file."""
    given = vars(arguments)
    for output in filter(None, map(given.get, ("output", "report"))):
        for role in "model", "database":
            is_saved_again = (arguments.command, role, output.suffix) == ("compile", "model", ".tw")
            source = given.get(role)
            if (
                source
                and source.is_file()
                and output.is_file()
                and output.samefile(source)
                and not is_saved_again
            ):
                raise Error(f"{output}: that is the {role}; write to another file")


def _parser() -> argparse.ArgumentParser:
    parser = Parser(prog="tilewright", description="Compile a model to native code.", allow_abbrev=False)
    parser.add_argument("--version", action="store_true", help="show the version and exit")
    commands = parser.add_subparsers(dest="command", title="commands", metavar="COMMAND")

    def add_command(name: str, summary: str, takes_inputs: bool = True) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        _add_model_arguments(command)
        _add_compile_arguments(command)
        if takes_inputs:
            _add_input_argument(command)
        return command

    run = add_command("run", "Compile a model, run it and summarise its outputs.")
    run.add_argument(
        "-o",
        dest="output",
        metavar="FILE",
        type=Path,
        help="save the outputs: .npy for one, .npz for any number",
    )
    run.add_argument(
        "--check",
        action="store_true",
        help="compare with ONNX Runtime, or without it ONNX's reference evaluator; exit 1 on a mismatch",
    )
    add_command("bench", "Compile a model and time it for a few seconds.")
    profile = add_command(
        "profile", "Time each kernel of a model, and compare it with this machine's limits."
    )
    profile.add_argument(
        "-o",
        "--trace",
        dest="output",
        metavar="FILE",
        type=Path,
        help="save one call as a Chrome trace (JSON)",
    )
    summary = "Search for faster schedules of a model's kernels, and keep them in a database."
    tune = commands.add_parser("tune", help=summary, description=summary, allow_abbrev=False)
    _add_model_arguments(tune)
    _add_tune_arguments(tune)
    save = add_command("compile", "Compile a model to a file that runs without the compiler.", False)
    save.add_argument(
        "-o",
        dest="output",
        metavar="FILE",
        type=Path,
        required=True,
        help="a .tw file for tw.load, or a .so file for a shared library, which gets a C header beside it",
    )
    summary = "Show where compiled kernels are kept, and how much room they take."
    cache = commands.add_parser("cache", help=summary, description=summary, allow_abbrev=False)
    cache.add_argument("--clear", action="store_true", help="delete them first")
    return parser


def _add_model_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "model",
        metavar="MODEL",
        nargs="?",
        type=Path,
        help="a model's file, textual IR or a compiled .tw file (default: a small built-in network)",
    )
    parser.add_argument(
        "--target",
        default="cpu",
        help="cpu (this one, the default), cpu:<LLVM CPU name>, cuda (this one), cuda:sm_NN or cuda-emulated",
    )
    parser.add_argument(
        "--threads", metavar="N", type=int, help="default: the CPUs that this process may use"
    )
    parser.add_argument(
        "--shape",
        dest="shapes",
        metavar="NAME=N,N...",
        type=_shape,
        action="append",
        default=[],
        help="the shape of a TensorFlow or MXNet input; a size may be a name, which stays symbolic",
    )
    parser.add_argument(
        "--weights",
        choices=("float16", "bfloat16", "int8", "int4"),
        help="store the matrices of products and embeddings in fewer bits, which changes the results",
    )


def _add_tune_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--seconds", metavar="N", type=_seconds, default=60.0, help="the time to take in all (default: 60)")
    add("--database", metavar="FILE", type=Path, default=Path("tuning.db"), help="default: tuning.db")
    add(
        "--dim",
        dest="dims",
        metavar="NAME=N[,N...]",
        type=_samples,
        action="append",
        default=[],
        help="one size fixes a symbol; with several it stays a symbol, and is measured at each",
    )
    add("--report", metavar="FILE", type=Path, help="write an HTML page of the progress and the schedules")
    add("--seed", metavar="N", type=int, help="for the search's random choices")
    add("--ray", metavar="ADDRESS", help="build and measure on this Ray cluster, as HOST:PORT or auto")


def _add_compile_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--database", metavar="FILE", type=Path, help="use what `tilewright tune` found")
    parser.add_argument(
        "--dim",
        dest="dims",
        metavar="NAME=N",
        type=_dimension,
        action="append",
        default=[],
        help="fix a symbolic size (a run uses that of an --input, or 1 for a batch axis and 32 for others)",
    )


def _add_input_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--input",
        dest="inputs",
        metavar="NAME=FILE",
        type=_input_file,
        action="append",
        default=[],
        help="read an input from a .npy or .npz file, or with no NAME all of a .npz "
        "(default: seeded random, and 0 or 1 for integers)",
    )


def _dimension(text: str) -> tuple[str, int]:
    name, _, size = text.rpartition("=")
    if not (name and size.isdecimal()):
        raise argparse.ArgumentTypeError(f'expected a name and a size, as in batch=4, not "{text}"')
    return name, int(size)


def _samples(text: str) -> tuple[str, tuple[int, ...]]:
    name, _, sizes = text.rpartition("=")
    if not (name and all(size.isdecimal() for size in sizes.split(","))):
        raise argparse.ArgumentTypeError(f'expected a name and sizes, as in seq=16,128, not "{text}"')
    return name, tuple(map(int, sizes.split(",")))


def _shape(text: str) -> tuple[str, tuple[int | str, ...]]:
    name, _, sizes = text.rpartition("=")
    if not name:
        raise argparse.ArgumentTypeError(
            f'expected a name and sizes, as in data=batch,3,224,224, not "{text}"'
        )
    return name, tuple(int(size) if size.isdecimal() else size for size in sizes.split(",") if sizes)


def _seconds(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 < float(text) < math.inf:
            return float(text)
    raise argparse.ArgumentTypeError(f'expected a positive number, not "{text}"')


def _input_file(text: str) -> tuple[str | None, Path]:
    if "=" not in text and text.lower().endswith(".npz"):
        return None, Path(text)
    name, _, file = text.partition("=")
    if not (name and file):
        raise argparse.ArgumentTypeError(f'expected a name and a file, as in image=cat.npy, not "{text}"')
    return name, Path(file)
