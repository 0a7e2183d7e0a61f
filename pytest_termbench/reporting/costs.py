"""What an attempt costs on average, which can be compared between runs of different sizes."""

from pytest_termbench.values.summary import Result


def per_attempt(total: float | None, result: Result) -> float | None:
    """Divide what a variant spent by its scored attempts. Return None if either is unknown."""
    scored = sum(result.counts.values()) - result.counts["error"]
    return total / scored if total is not None and scored else None


def dollars(cost: float | None) -> str:
    """Write a cost to the cent, or to three digits, so that cheap models can be compared. Unknown is not free."""
    if cost is None:
        return "unknown"
    if cost >= 1:
        return f"${cost:,.2f}"
    whole, _, digits = f"{float(f'{cost:.3g}'):.12f}".rstrip("0").partition(".")
    return f"${whole}.{digits:0<2}" if cost else "$0"
