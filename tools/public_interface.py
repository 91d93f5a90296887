"""Lists the public names with their arguments, and the commands with their flags.

Run it to rewrite test/compatibility/public_interface.txt after an addition. A line that is there may gain an
optional argument or a choice. Any other change to one breaks a promise.
"""

import argparse
import importlib
import inspect
from collections.abc import Iterator
from pathlib import Path

from tilewright.cli import main, opt

SNAPSHOT = Path(__file__).parents[1] / "test/compatibility/public_interface.txt"
MODULES = (
    "",
    ".graph",
    ".graph.pattern",
    ".graph.prelude",
    ".loop",
    ".onnx_backend",
    ".passes",
    ".passes.profiler",
    ".schedule",
    ".torch_backend",
    ".training",
    ".tuning",
)


def lines() -> list[str]:
    found, classes = [], {}
    for suffix in MODULES:
        module = importlib.import_module(f"tilewright{suffix}")
        for name in sorted(module.__all__):
            path, value = f"tw{suffix}.{name}", getattr(module, name)
            if not inspect.isclass(value):
                found.append(path + arguments(value))
            elif classes.setdefault(value, path) != path:
                found.append(f"{path} = {classes[value]}")
            else:
                found += members(path, value)
    return [*found, *flags(main._parser()), *flags(opt._parser())]


def members(path: str, kind: type) -> Iterator[str]:
    """What Python's own classes give is left out, as it changes with Python."""
    ours = [base for base in kind.__mro__ if base.__module__.startswith("tilewright")]
    names = {name for base in ours for name in (*vars(base), *inspect.get_annotations(base))}
    is_built = {"__init__", "__new__"} & names and not getattr(kind, "_is_protocol", False)
    yield f"class {path}{arguments(kind) if is_built else ''}"
    for name in sorted(names):
        if not name.startswith("_") or name == "__call__":
            yield f"{path}.{name}{arguments(getattr(kind, name, None))}"


def arguments(value: object) -> str:
    if not callable(value):
        return ""
    parameters = [
        each.replace(annotation=each.empty, default=shown(each.default))
        for each in inspect.signature(value).parameters.values()
        if each.name != "self"
    ]
    return str(inspect.Signature(parameters))


def shown(default: object) -> object:
    """The text of other objects may hold an address."""
    is_plain = isinstance(default, int | float | str | tuple | None)
    return default if is_plain or default is inspect.Parameter.empty else ...


def flags(parser: argparse.ArgumentParser, command: str = "") -> Iterator[str]:
    command = command or parser.prog
    for action in parser._actions:
        if isinstance(action.choices, dict):
            for name, inner in action.choices.items():
                yield from flags(inner, f"{command} {name}")
        elif action.dest != "help":
            value = "|".join(action.choices or ()) or action.metavar or "VALUE"
            words = [command, ", ".join(action.option_strings), value * (action.nargs != 0)]
            words += ["(required)" * action.required, f"(default {action.default})" * bool(action.default)]
            yield " ".join(filter(None, words))


if __name__ == "__main__":
    SNAPSHOT.write_text("\n".join(lines()) + "\n", encoding="utf-8")
