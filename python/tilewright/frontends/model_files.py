"""Reading a model's file, and naming it in errors."""

from pathlib import Path

from tilewright.dialects.diagnostics import LocatedError


def source_name(path: Path | None) -> str:
    """MLIR's locations only take UTF-8, which a path need not be."""
    return "" if path is None else str(path).encode(errors="replace").decode()


def read_file(path: Path, role: str) -> bytes:
    try:
        return path.read_bytes()
    except (OSError, ValueError) as error:
        reason = error.strerror if isinstance(error, OSError) else error
        raise LocatedError(source_name(path), f"can't read the {role}: {reason}") from None
