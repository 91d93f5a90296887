"""The report of `tilewright profile`, as a table and as a Chrome trace."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np

from tilewright.backend.tracing import Site
from tilewright.durations import format_seconds
from tilewright.runtime.memory import Array

_HEADINGS = ("share", "time", "calls", "GFLOP/s", "GB/s", "of roofline")
_WIDTHS = (6, 8, 6, 8, 7, 12)
_LISTED_NODES = 4


@dataclass(frozen=True)
class Roofline:
    """Operations and bytes a second."""

    flops: float
    bandwidth: float

    def __str__(self) -> str:
        return f"{self.flops / 1e9:.1f} GFLOP/s in float32, {self.bandwidth / 1e9:.1f} GB/s from memory"


@dataclass(frozen=True)
class Row:
    """All the launches of one kernel in a call."""

    sites: list[Site]
    calls: float
    seconds: float
    flops: float
    bytes: float


def rows(sites: Sequence[Site], runs: Sequence[Array]) -> list[Row]:
    """The slowest first. Each figure is the median of the runs."""
    groups: dict[str, list[Site]] = {}
    for site in sites:
        groups.setdefault(site.name, []).append(site)
    numbers = {name: k for k, name in enumerate(groups)}
    group_of = np.array([numbers[site.name] for site in sites], np.int64)

    def totals(run: Array) -> list[Array]:
        columns = None, (run["end"] - run["start"]) / 1e9, run["flops"], run["bytes"]
        return [np.bincount(group_of[run["site"]], column, len(groups)) for column in columns]

    medians = np.median([totals(run) for run in runs], axis=0).T
    found = [Row(members, *figures) for members, figures in zip(groups.values(), medians, strict=True)]
    return sorted((row for row in found if row.calls), key=lambda row: -row.seconds)


def table(kernels: Sequence[Row], roofline: Roofline) -> Iterator[str]:
    total = Row(
        [], *(sum(getattr(k, name) for k in kernels) for name in ("calls", "seconds", "flops", "bytes"))
    )
    yield _line(_HEADINGS, "kernel and its buffers, then its source nodes")
    for row in kernels:
        first = row.sites[0]
        yield _line(_figures(row, total, roofline), f"{first.name} {' '.join(_buffers(first))}")
        if nodes := [node for site in row.sites for node in site.nodes]:
            more = f" and {len(nodes) - _LISTED_NODES} more" if len(nodes) > _LISTED_NODES else ""
            yield _line([""] * len(_WIDTHS), f"  {', '.join(nodes[:_LISTED_NODES])}{more}")
    if kernels:
        yield _line(_figures(total, total, roofline), "all kernels")


def _figures(row: Row, total: Row, roofline: Roofline) -> list[str]:
    seconds = max(row.seconds, 1e-9)  # A coarse clock may not see a kernel at all.
    least, bound = max((row.flops / roofline.flops, "flops"), (row.bytes / roofline.bandwidth, "memory"))
    return [
        f"{seconds / max(total.seconds, seconds):.1%}",
        format_seconds(seconds),
        f"{row.calls:,.0f}",
        f"{row.flops / seconds / 1e9:.1f}" if row.flops else "-",
        f"{row.bytes / seconds / 1e9:.1f}",
        f"{least / seconds:.0%} {bound:<6}",
    ]


def _line(cells: Sequence[str], text: str) -> str:
    return " ".join(cell.rjust(width) for cell, width in zip(cells, _WIDTHS, strict=True)) + f"  {text}"


def _buffers(site: Site) -> list[str]:
    return [str(buffer).replace(" ", "") for buffer in site.buffers]


def write_trace(file: BinaryIO, sites: Sequence[Site], run: Array) -> None:
    """One call, in the Trace Event format that chrome://tracing and Perfetto open."""
    origin = int(run["start"][0]) if len(run) else 0
    events = [
        {
            "name": sites[site].name,
            "ph": "X",
            "pid": 1,
            "tid": 1,
            "ts": (start - origin) / 1e3,
            "dur": (end - start) / 1e3,
            "args": {
                "nodes": sites[site].nodes,
                "buffers": _buffers(sites[site]),
                "flops": flops,
                "bytes": moved,
            },
        }
        for site, flops, moved, start, end in run.tolist()
    ]
    file.write(json.dumps({"traceEvents": events}).encode())
