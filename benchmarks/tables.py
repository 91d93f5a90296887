"""How benchmarks report: Markdown tables on stdout, and the bars that they miss on stderr."""

import sys


def print_heading(*titles):
    print_row(*titles)
    print_row("---", *["---:"] * (len(titles) - 1))


def print_row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def status_of(misses):
    for miss in misses:
        print(f"missed: {miss}", file=sys.stderr)
    return 1 if misses else 0
