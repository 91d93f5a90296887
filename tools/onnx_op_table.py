"""Rewrites the table of ops in docs/onnx.md from the importer's own tables."""

from collections import defaultdict
from pathlib import Path

from tilewright.frontends.onnx.functions import EXPANDED
from tilewright.frontends.onnx.ops import CONVERTERS, FAMILIES

PAGE = Path(__file__).parents[1] / "docs" / "onnx.md"
TITLE = "\n## Supported ops\n"


def table() -> str:
    rows = defaultdict(list)
    for op in sorted(CONVERTERS):
        others = "ONNX Runtime's own"
        rows[next((name for name, ops in FAMILIES.items() if op in ops), others)].append(op)
    rows["by ONNX's function bodies"] = sorted(EXPANDED)
    lines = [f"| {name} | {', '.join(f'`{op}`' for op in ops)} |" for name, ops in rows.items()]
    return "\n".join(
        ["| family | ops |", "|---|---|", *sorted(lines, key=lambda line: ("ONNX" in line, line))]
    )


def updated(text: str) -> str:
    """The table is the page's last section."""
    note = "`python tools/onnx_op_table.py` writes this table."
    return f"{text.partition(TITLE)[0]}{TITLE}\n{note}\n\n{table()}\n"


if __name__ == "__main__":
    PAGE.write_text(updated(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
