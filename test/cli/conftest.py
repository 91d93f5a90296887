"""Runs a command in this process, in a folder of its own."""

from dataclasses import dataclass

import pytest


@dataclass(frozen=True)
class Outcome:
    status: int
    out: str
    err: str

    def refusal(self):
        """The message of a command that refused its input."""
        assert self.status == 1
        assert self.err.startswith("error: ")
        return self.err


@pytest.fixture
def invoke(capfd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda main, *words: Outcome(main(list(words)), *capfd.readouterr())
