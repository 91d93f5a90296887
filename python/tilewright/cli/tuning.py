"""`tilewright tune`, and what `--database` does in the other commands."""

import time
from argparse import Namespace
from collections.abc import Mapping
from dataclasses import replace

from tilewright.cli.model import Hints, Model, load_model
from tilewright.cli.terminal import say
from tilewright.database.sqlite import Database
from tilewright.errors import Error
from tilewright.tuning.tasks import extract_tasks
from tilewright.tuning.tune import tune as tune_module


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
        tune_module(model.module, arguments.target, arguments.threads, seconds, arguments.database, **options)
    except KeyboardInterrupt:
        say(f"stopped  {arguments.database} has the finished trials, and the same command goes on from them")
        raise
    say(f"saved    {arguments.database}; pass it to the other commands as --database")
    return 0


def load_for_database(arguments: Namespace, dims: Mapping[str, int], hints: Hints) -> Model:
    """A size that was tuned as a symbol stays one, or the kernels would not be those of the database."""
    records = Database(arguments.database, create=False).records() if dims else []
    # The database may be for several models, whose symbols share names.
    groups = {frozenset(record.sizes[0].keys() & dims.keys()) for record in records} - {frozenset()}
    keys = {record.key for record in records}
    for kept in sorted(groups, key=lambda names: (-len(names), sorted(names))):
        model = load_model(
            arguments.model, {name: size for name, size in dims.items() if name not in kept}, hints
        )
        tasks = extract_tasks(model.module, arguments.target, arguments.threads, weights=arguments.weights)
        if any(task.key in keys and kept <= task.sizes[0].keys() for task in tasks):
            return replace(model, sizes={**model.sizes, **{name: dims[name] for name in kept}})
    return load_model(arguments.model, dims, hints)
