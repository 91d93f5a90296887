"""Checks the names that a user gives sizes to, as with `dims=` and `--dim`."""

from collections.abc import Collection

from tilewright.errors import Error


def known_symbols(symbols: Collection[str]) -> str:
    listed = ", ".join(dict.fromkeys(symbols))
    return f"the model's symbols are {listed}" if symbols else "the model has no symbols"


def expect_dimension(name: str, symbols: Collection[str]) -> None:
    if name not in symbols:
        raise Error(f'there is no dimension "{name}"; {known_symbols(symbols)}')
