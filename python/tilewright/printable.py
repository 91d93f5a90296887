"""Text for people to read."""


def printable(text: str) -> str:
    """Names come from files, and a terminal would obey the control characters in them."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
