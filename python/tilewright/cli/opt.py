"""`tilewright-opt`: runs passes on textual IR, with the flags of mlir-opt."""

import argparse
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from tilewright.cli.terminal import Parser, exit_status

_SWITCHES = {
    "--split-input-file": "treat each part between lines of `// -----` on its own",
    "--verify-diagnostics": "succeed if the errors are just those in `// expected-error {{text}}` comments",
    "--mlir-print-ir-after-all": "print the IR after each pass, to stderr",
    "--mlir-print-debuginfo": "print each op's location",
    "--mlir-timing": "print the time that each pass took, to stderr",
    "--list-passes": "list Tilewright's passes and pipelines",
}
_OWN_FLAGS = {*_SWITCHES, "--pass-pipeline", "--load", "--target", "--help"}


def main(argv: Sequence[str] | None = None) -> int:
    return exit_status(lambda: _dispatch(sys.argv[1:] if argv is None else argv))


def _dispatch(argv: Sequence[str]) -> int:
    arguments = _parser().parse_args(_spell_out(argv))
    # Only now, so that --help doesn't wait for MLIR.
    from tilewright.cli import opt_driver

    for path in arguments.load:
        opt_driver.load(path)
    return opt_driver.list_passes() if arguments.list_passes else opt_driver.transform(arguments)


def _parser() -> argparse.ArgumentParser:
    parser = Parser(
        prog="tilewright-opt",
        usage="%(prog)s [FILE] [--PASS[=OPTIONS] ...] [options]",
        description="Run passes on textual IR. Any other flag names a pass or a pipeline, Tilewright's or "
        "MLIR's, as in --simplify --canonicalize='max-iterations=2'. They run in the order given.",
        allow_abbrev=False,
    )
    parser.add_argument("file", metavar="FILE", nargs="?", default="-", help="the IR (default: -, for stdin)")
    parser.add_argument("-o", dest="output", metavar="FILE", type=Path, help="write here, not to stdout")
    parser.add_argument(
        "--pass-pipeline",
        dest="pipeline",
        action="append",
        default=[],
        help="passes in MLIR's syntax, as in 'builtin.module(simplify,func.func(cse))'",
    )
    parser.add_argument(
        "--load",
        metavar="FILE.py",
        type=Path,
        action="append",
        default=[],
        help="run this Python file first, so that the passes it defines can be named",
    )
    parser.add_argument(
        "--target", default="cpu", help="cpu (this one, the default), cpu:<name> or cuda:<chip>"
    )
    for flag, meaning in _SWITCHES.items():
        parser.add_argument(flag, action="store_true", help=meaning)
    return parser


def _spell_out(argv: Sequence[str]) -> list[str]:
    """Make each pass's flag a --pass-pipeline, which keeps their order. As in LLVM, one dash is enough."""
    words: list[str] = []
    for position, word in enumerate(argv):
        if word == "--":
            return [*words, *argv[position:]]
        match = re.fullmatch(r"--?(?P<name>\w[\w.-]+)(?P<value>=(?P<options>.*))?", word, re.S)
        if match is None:
            words.append(word)
        elif (flag := f"--{match['name']}") in _OWN_FLAGS:
            words.append(flag + (match["value"] or ""))
        else:
            options = f"{{{match['options']}}}" if match["options"] else ""
            words.append(f"--pass-pipeline={match['name']}{options}")
    return words
