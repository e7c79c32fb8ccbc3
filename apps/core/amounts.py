"""Amounts are stored as integers, since SQLite would keep a decimal as a float."""

from decimal import Decimal

MICROS_PER_CREDIT = 1_000_000
_HUNDREDTH = MICROS_PER_CREDIT // 100
MILLI = 1000
MIB_PER_GIB = 1024
_SIZE_UNITS = ("KiB", "MiB", "GiB", "TiB")


def credits_decimal(micros: int) -> str:
    """Spell an amount for programs, always with six places: "12.500000"."""
    return f"{Decimal(micros).scaleb(-6):f}"


def format_credits(micros: int) -> str:
    """Spell a price or a statement's line, never rounded: "1,200.50", "0.000278"."""
    whole, fraction = f"{Decimal(micros).scaleb(-6):,f}".split(".")
    return f"{whole}.{fraction.rstrip('0'):0<2}"


def format_rough_credits(micros: int) -> str:
    """Spell a balance or a cost: cut to hundredths, or to two digits if it is less. It never promises too much."""
    step = 10 ** max(len(str(abs(micros))) - 2, 0) if abs(micros) < _HUNDREDTH else _HUNDREDTH
    return format_credits(micros - micros % step)


def format_milli(milli: int) -> str:
    return f"{Decimal(milli).scaleb(-3).normalize():f}"


def format_size(size_bytes: int) -> str:
    power = min(max(size_bytes.bit_length() - 1, 0) // 10, len(_SIZE_UNITS))
    return f"{size_bytes / 1024**power:.1f} {_SIZE_UNITS[power - 1]}" if power else f"{size_bytes} B"


def format_memory(mib: int) -> str:
    if mib < MIB_PER_GIB:
        return f"{mib} MiB"
    return f"{mib / MIB_PER_GIB:.1f}".removesuffix(".0") + " GiB"
