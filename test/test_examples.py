"""The examples check their own results."""

import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"
SCRIPTS = [path for path in sorted(EXAMPLES.glob("*.py")) if '"__main__"' in path.read_text("utf-8")]
# This one needs a model, and test_decoding.py runs it on one.
SCRIPTS = [path for path in SCRIPTS if path.name != "generate.py"]


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda path: path.name)
def test_example(script, tmp_path):
    done = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout
