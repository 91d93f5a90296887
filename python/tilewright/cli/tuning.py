"""`tilewright tune`, and what `--database` does in the other commands."""

import time
from argparse import Namespace
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import tilewright
from tilewright.cli.model import Hints, Model, load_model
from tilewright.cli.terminal import say
from tilewright.database.sqlite import Database
from tilewright.errors import Error


def tune(arguments: Namespace) -> int:
    samples: dict[str, tuple[int, ...]] = {}
    for name, sizes in arguments.dims:
        if samples.setdefault(name, sizes) != sizes:
            raise Error(f'--dim gives "{name}" twice; list its sizes in one, as in --dim {name}=16,128')
    fixed = {name: sizes[0] for name, sizes in samples.items() if len(sizes) == 1}
    model = load_model(arguments.model, fixed, Hints(dict(arguments.shapes)))
    say(f"model    {model.name}")
    dims = {name: sizes for name, sizes in samples.items() if len(sizes) > 1 or name in model.sizes}
    # Starting up and reading the model are part of the budget.
    seconds = max(arguments.seconds - (time.monotonic() - arguments.started), arguments.seconds / 100)
    options = {
        "dims": dims,
        "seed": arguments.seed,
        "report": arguments.report,
        "ray": arguments.ray,
        "weights": arguments.weights,
    }
    try:
        tilewright.tune(
            model.module, arguments.target, arguments.threads, seconds, arguments.database, **options
        )
    except KeyboardInterrupt:
        say(f"stopped  {arguments.database} has the finished trials, and the same command goes on from them")
        raise
    say(f"saved    {arguments.database}; pass it to the other commands as --database")
    return 0


def load_for_database(path: Path | None, dims: Mapping[str, int], hints: Hints, database: Path) -> Model:
    """A size that was tuned as a symbol stays one, or the kernels would not be those of the database."""
    records = Database(database, create=False).records() if dims else []
    tuned = {name for record in records for sizes in record.sizes for name in sizes}
    model = load_model(path, {name: size for name, size in dims.items() if name not in tuned}, hints)
    return replace(model, sizes={**model.sizes, **{name: dims[name] for name in dims.keys() & tuned}})
