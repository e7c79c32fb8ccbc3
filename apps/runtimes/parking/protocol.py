"""What a runtime does for parking. The rules of `apps.runtimes.protocol` hold here too.

Every order carries a `turn`, which the caller raises with each new one, from 1. A run takes the same turn as a repeat,
and ignores a lower one. So a restore that arrives late cannot land on cards that have been lent again.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from apps.runtimes.protocol import GpuGrant, Workload, WorkloadRef

HOST_MARGIN_MIB = 1280  # For the process that calls the driver, and for those that open a card while it is parked.
CONTEXT_MIB = 768  # What a process may hold of a card besides its share, as HAMi and the driver count differently.
IDLE_CARD_MIB = 1024  # What an empty card may show as used: the driver keeps some for itself.
SELF_TEST_MIB = 1024  # Of a card, for a few seconds.


class Stage(StrEnum):
    RESIDENT = "resident"
    PARKING = "parking"
    PARKED = "parked"
    RESTORING = "restoring"
    FAILED = "failed"  # For good. It may still hold its cards, so the run has to be removed.


@dataclass(frozen=True)
class ParkStatus:
    """The run's own word, which a person can forge. Only `CardMemory` says that cards are empty."""

    stage: Stage
    turn: int = 0  # Of the latest order that it has taken.
    gpu_mib: int = 0  # At most this much would leave its cards, or has to fit back. Of all of them together.
    card_mib: int = 0  # The same for the fullest of them.
    # A sentence. RESIDENT: why it cannot be parked. PARKED: why it was not restored. FAILED: what went wrong.
    reason: str = ""
    is_wanted: bool = False  # A cell or a new process waits for the cards.
    cell_age_seconds: int | None = None  # Since a cell last went to its kernel without having to wait.

    @property
    def host_mib(self) -> int:
        """How far its memory limit has to be raised while it is parked."""
        return self.gpu_mib + HOST_MARGIN_MIB


@dataclass(frozen=True)
class CardMemory:
    """One card, as measured from outside the run."""

    total_mib: int
    used_mib: int
    own_mib: int | None = None  # The run's part. None where only the card's total is known, as with HAMi's monitor.

    @property
    def free_mib(self) -> int:
        return max(self.total_mib - self.used_mib, 0)

    def is_vacated(self, *, others_mib: int, others: int) -> bool:
        """Whether the run has left it. The arguments are what the other workloads on it may hold, and their number."""
        if self.own_mib is not None:
            return not self.own_mib
        return self.used_mib <= IDLE_CARD_MIB + others_mib + others * CONTEXT_MIB


@dataclass(frozen=True)
class NodeSupport:
    driver: str  # Changes when the node's driver may have. A self-test holds for one value of it.
    obstacle: str = ""  # A sentence for admins, if no run can be parked there whatever a self-test would say.
    # How many cards' worth of resident and parked runs one card takes. None is any number. Parked ones keep a slot.
    scale: int | None = None


@dataclass(frozen=True)
class SelfTest:
    has_passed: bool
    reason: str = ""  # A sentence, if it has not.


class Parking(Protocol):
    def support(self) -> Mapping[str, NodeSupport]:
        """Say how each node with cards is set up for parking, by its name, in a fixed number of requests."""

    def self_test(self, node: str, card: GpuGrant, *, image: str) -> SelfTest | None:
        """Park and restore a small workload of gShare's own, which is no run and is never reported as one.

        None means that it is under way, so ask again in a few seconds. One call may take a minute. `card` names one
        card that has `SELF_TEST_MIB` to spare. A verdict is given once, and the next call begins anew.
        """

    def status(self, ref: WorkloadRef) -> ParkStatus:
        """Ask the run, or raise `Unavailable`. One that can never be parked is RESIDENT, with a reason."""

    def park(self, ref: WorkloadRef, *, turn: int, host_mib: int) -> ParkStatus:
        """Begin to park, and wait a few seconds for the outcome. Its limit has been raised by `host_mib`.

        RESIDENT at this turn means that it has declined, for the reason given, and that nothing is harmed.
        """

    def restore(self, ref: WorkloadRef, *, turn: int) -> ParkStatus:
        """Begin to restore, or to undo a park that is under way, and wait a few seconds for the outcome.

        PARKED at this turn means that it found too little room and did not try. A later turn tries again.
        """

    def explain_wait(self, ref: WorkloadRef, reason: str) -> None:
        """Show a sentence under the cells that wait for the cards, now and until the restore. Each sees it once."""

    def set_memory_limit(self, ref: WorkloadRef, memory_mib: int) -> bool:
        """Begin to raise or lower the limit, and say whether it is in force. `Rejected` means that it never will be.

        A limit is not lowered below what the run uses.
        """

    def card_memory(self, workload: Workload) -> Mapping[str, CardMemory]:
        """Measure every one of its cards now, by UUID, or raise `Unavailable`."""
