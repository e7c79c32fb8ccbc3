"""gShare's end of the helper in each run, for either runtime. `helper_script.py` is the run's."""

import json
import sys
from abc import ABC, abstractmethod

from apps.runtimes.parking.protocol import HOST_MARGIN_MIB, ParkStatus, Stage
from apps.runtimes.protocol import Unavailable, WorkloadRef

SETTLE_SECONDS = 4
MAX_SENTENCE_LENGTH = 300
NO_HELPER = "It has no GPU, or it began before gShare could park. After a pause it can be."
NO_PYTHON = "Its image has no python3 of version 3.8 or later."
_MOST_MIB, _MOST_CARDS, _MOST_TURNS, _MOST_SECONDS = 2**20, 64, 2**31, 2**31
# Sent in as `activity_script` is, since only from inside the run can the helper be reached.
_ASK = """
import socket, sys
def main(address, question):
    with socket.socket(socket.AF_UNIX) as helper:
        helper.connect(address)
        helper.sendall(question.encode() + b"\\n")
        sys.stdout.buffer.write(helper.makefile("rb").readline())
"""


def address_of(run_id: str) -> str:
    """On Linux it has no file, so it needs no room and cannot be deleted."""
    return f"\0gshare-parking-{run_id}" if sys.platform == "linux" else f"/tmp/gshare-parking-{run_id}"  # noqa: S108


class Orders(ABC):
    """The part of `Parking` that goes to the helper."""

    def status(self, ref: WorkloadRef) -> ParkStatus:
        return self._ask(ref, ask="status")

    def park(self, ref: WorkloadRef, *, turn: int, host_mib: int) -> ParkStatus:
        return self._ask(ref, ask="park", turn=turn, most_mib=host_mib - HOST_MARGIN_MIB, seconds=SETTLE_SECONDS)

    def restore(self, ref: WorkloadRef, *, turn: int) -> ParkStatus:
        return self._ask(ref, ask="restore", turn=turn, seconds=SETTLE_SECONDS)

    def explain_wait(self, ref: WorkloadRef, reason: str) -> None:
        self._ask(ref, ask="explain", reason=reason[:MAX_SENTENCE_LENGTH])

    @abstractmethod
    def _helpers_address(self, ref: WorkloadRef) -> str | None:
        """None if the run has no helper. It raises if the run is not running."""

    @abstractmethod
    def _run_inside(self, ref: WorkloadRef, stdin: bytes) -> bytes | None:
        """Return what Python prints in the run, with `activity.PYTHON_ARGUMENTS` and this input. None without one."""

    def _ask(self, ref: WorkloadRef, *, turn: int = 0, **question: object) -> ParkStatus:
        if (address := self._helpers_address(ref)) is None:
            return ParkStatus(Stage.RESIDENT, turn, reason=NO_HELPER)
        arguments = {"address": address, "question": json.dumps({**question, "turn": turn})}
        output = self._run_inside(ref, f"{json.dumps([_ASK, arguments])}\n".encode())
        return ParkStatus(Stage.RESIDENT, turn, reason=NO_PYTHON) if output is None else parse(output)


def parse(output: bytes) -> ParkStatus:
    """The helper runs among a person's own programs, so nothing about its answer is taken for granted."""
    try:
        found = json.loads(output)
        by_card = [min(max(int(mib), 0), _MOST_MIB) for mib in found["mib"][:_MOST_CARDS]]
        cell_age = found.get("cell_age")
        return ParkStatus(
            Stage(found["stage"]),
            turn=int(found["turn"]) % _MOST_TURNS,
            gpu_mib=sum(by_card),
            card_mib=max(by_card, default=0),
            reason=printable(found["reason"]),
            is_wanted=bool(found["is_wanted"]),
            cell_age_seconds=None if cell_age is None else min(max(int(cell_age), 0), _MOST_SECONDS),
        )
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError):
        raise Unavailable("The session's helper for parking did not answer.") from None


def printable(sentence: object) -> str:
    return "".join(filter(str.isprintable, str(sentence)[:MAX_SENTENCE_LENGTH]))
