"""Times as people read them."""


def format_seconds(seconds: float) -> str:
    """Three significant digits, in the unit that suits."""
    rounded = float(f"{seconds:.3g}")
    unit, scale = ("s", 1) if rounded >= 1 else ("ms", 1e3) if rounded >= 1e-3 else ("us", 1e6)
    return f"{rounded * scale:g} {unit}"
