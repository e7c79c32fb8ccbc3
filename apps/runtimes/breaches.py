"""What a runtime did about a run that passed one of its limits."""

from dataclasses import dataclass
from enum import StrEnum

MIB, GIB, TIB = 2**20, 2**30, 2**40


class Limit(StrEnum):
    MEMORY = "memory"
    PROCESSES = "processes"
    CARD_MEMORY = "card_memory"
    DISK = "disk"


@dataclass(frozen=True)
class Breach:
    limit: str  # A `Limit`.
    text: str  # Whole sentences, for the run's owner.
    needed_mib: int = 0  # The least memory that might have done.
    ends_run: bool = False  # Otherwise only processes were stopped.
    number: int = 0  # A run's breaches count from 1.


def format_bytes(count: int) -> str:
    if count < GIB:
        return f"{count // MIB} MiB"
    unit, name = (GIB, "GiB") if count < TIB else (TIB, "TiB")
    return f"{count / unit:.1f}".removesuffix(".0") + f" {name}"
