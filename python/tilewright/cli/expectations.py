"""The `// expected-error {{text}}` comments that `--verify-diagnostics` checks."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from tilewright.dialects.diagnostics import LocatedError
from tilewright.errors import Error

_MENTION = re.compile(r"//\s*expected-(error|warning|remark|note)")
_COMMENT = re.compile(r"//\s*expected-error\s*(?:@(?P<where>[+-]\d+|above|below))?\s*\{\{(?P<text>.*)\}\}")


@dataclass(frozen=True)
class _Expectation:
    line: int
    text: str

    def is_met_by(self, error: Error | None) -> bool:
        return isinstance(error, LocatedError) and error.line == self.line and self.text in error.reason


def discrepancies(text: str, name: str, failure: Error | None) -> list[str]:
    """How `failure`, the error that the IR in `text` gave, if any, differs from what its comments expect."""
    expectations = list(_read_comments(text.split("\n"), name))
    problems = [
        f'{name}:{expected.line}: expected error "{expected.text}" was not produced'
        for expected in expectations
        if not expected.is_met_by(failure)
    ]
    if failure is not None and len(problems) == len(expectations):
        problems.insert(0, f"unexpected error: {failure}")
    return problems


def _read_comments(lines: list[str], name: str) -> Iterator[_Expectation]:
    commented = {number: line for number, line in enumerate(lines, 1) if _MENTION.search(line)}
    for number, line in commented.items():
        # A misspelt expectation must not pass for an ordinary comment.
        if (match := _COMMENT.search(line)) is None:
            form = "// expected-error [@+N | @-N | @above | @below] {{text}}"
            raise Error(f"{name}:{number}: can't read this expectation; the form is {form}")
        if step := {"above": -1, "below": 1}.get(match["where"]):
            while number in commented:
                number += step
        else:
            number += int(match["where"] or 0)
        yield _Expectation(number, match["text"])
