"""Text that is safe to show."""


def printable(text: str) -> str:
    """Names come from files, and a terminal would obey the control characters in them."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
