"""Keeps the tests out of the user's kernel cache."""

import os
import tempfile

import pytest


def pytest_configure(config: pytest.Config) -> None:
    if hasattr(config, "workerinput"):
        return  # An xdist worker inherits the folder, so that a kernel compiles once a run.
    folder = tempfile.TemporaryDirectory(prefix="tilewright-cache-")
    config.add_cleanup(folder.cleanup)
    os.environ["TILEWRIGHT_CACHE"] = folder.name


@pytest.fixture(scope="module")
def capped():
    from support.capped import Capped  # Not before the cache's folder is set.

    yield (worker := Capped())
    worker.close()
