"""What a compile found in its tuning database."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Lookups:
    """The names of the kernels that the database had a schedule for, and of the rest."""

    hits: tuple[str, ...]
    misses: tuple[str, ...]

    def __str__(self) -> str:
        hits, misses = len(self.hits), len(self.misses)
        return f"{hits} hit{'s' * (hits != 1)}, {misses} miss{'es' * (misses != 1)}"
