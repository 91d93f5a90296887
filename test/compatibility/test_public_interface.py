"""The public names, their arguments and the flags are those of the snapshot."""

import runpy
from pathlib import Path


def test_the_snapshot_is_todays_interface():
    tool = runpy.run_path(str(Path(__file__).parents[2] / "tools/public_interface.py"))
    promised, found = set(tool["SNAPSHOT"].read_text(encoding="utf-8").splitlines()), set(tool["lines"]())
    assert promised - found == set(), "these must keep working; if they do, run tools/public_interface.py"
    assert found - promised == set(), "if these are meant to be public, run tools/public_interface.py"
