from gsharectl.errors import Exit, Failure


def gpu(asked: float | str) -> dict[str, float]:
    """The amount in the API's terms. Empty is no GPU."""
    from fractions import Fraction

    try:
        amount = Fraction(str(asked))  # As text, or 0.29 would be rounded down to 0.289.
    except (ValueError, ZeroDivisionError):
        amount = Fraction(-1)
    if 0 < amount < 1:
        return {"share": int(amount * 1000) / 1000}
    if amount < 0 or amount.denominator != 1:
        raise Failure(Exit.USAGE, f"{asked!r} is neither a share of one card (1/4, 0.25) nor whole cards (2).")
    return {"count": int(amount)} if amount else {}
