"""What a compile found in its tuning database."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Lookups:
    """The names of the kernels that the database had a verdict for, and of the rest."""

    hits: tuple[str, ...]
    misses: tuple[str, ...]
