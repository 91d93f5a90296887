"""Runs the RUN lines of test/**/*.mlir: `lit test`, or `lit -v test/passes/some.mlir`."""

import os
import sysconfig
from pathlib import Path

import lit.formats

root = Path(__file__).resolve().parent
output = root / "build" / "lit"

config.name = "tilewright"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir"]
config.excludes = [entry.name for entry in root.iterdir() if entry.name.startswith(".")] + ["build"]
config.test_source_root = str(root)
config.test_exec_root = str(output)

config.environment["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), config.environment["PATH"]])
config.environment["PYTHONPATH"] = os.environ.get("PYTHONPATH", "")
config.environment["TILEWRIGHT_CACHE"] = str(output / "cache")

config.substitutions += [
    (r"\bFileCheck\b", "filecheck"),
    # lit's own `not` would also pass a tool that aborts or is missing.
    (r"\bnot(?= +tilewright)", """sh -c '"$@"; status=$?; [ $status -ge 1 ] && [ $status -lt 126 ]' not"""),
]
