"""What each kind of measurement says about a run. No data is never idleness."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from enum import StrEnum
from typing import NamedTuple

from apps.metrics.readings import CardReading, Reading
from apps.runtimes.series import MAX_SAMPLE_AGE
from apps.runtimes.usage import Activity

# A display or a monitoring tool keeps an unused card below this. What is known to be a run's own counts from 1%.
IDLE_PERCENT = 5  # The one threshold: reports and monitoring call a card idle below it too.
NOISE_PERCENT = 1  # The threshold when there is only the card's figure to go by.
# JupyterLab and VS Code stay well below this with a tab open.
BUSY_CPU_CORES = 0.1
BUSY_BYTES_A_MINUTE = 2**20  # Above a program that only polls or logs, and below any useful transfer.


class Verdict(StrEnum):
    """Where they disagree, the first wins."""

    BUSY = "busy"
    UNKNOWN = "unknown"
    IDLE = "idle"


class Sign(NamedTuple):
    verdict: Verdict
    detail: str


NO_DATA = Sign(Verdict.UNKNOWN, "No data")
NO_SOURCE = Sign(Verdict.UNKNOWN, "Nothing measures this cluster's cards")
UNATTRIBUTED = Sign(Verdict.UNKNOWN, "Its card is in use, and nothing says by whom")
NO_ANSWER = Sign(Verdict.UNKNOWN, "No answer")
GPU_PROGRAM = Sign(Verdict.IDLE, "No kernel or command is running, but another program has the GPU open")


def combined(signs: Iterable[Sign | None]) -> Verdict:
    found = {sign.verdict for sign in signs if sign}
    return next((verdict for verdict in Verdict if verdict in found), Verdict.UNKNOWN)


def gpu_sign(reading: Reading, *, since: datetime) -> Sign | None:
    """None for a run without a GPU. One busy card is enough."""
    # A launch shows only in the next scrape, and a card's figure can trail the work that it tells of.
    signs = [_card_sign(card, since - MAX_SAMPLE_AGE) for card in reading.cards]
    verdict = combined(signs)
    return next((sign for sign in signs if sign.verdict is verdict), None)


def cpu_sign(reading: Reading, *, cpu_millis: int) -> Sign:
    if reading.cpu_cores is None:
        return NO_DATA
    threshold = min(BUSY_CPU_CORES, 0.8 * cpu_millis / 1000)  # The smallest presets could never reach it.
    return Sign(
        Verdict.BUSY if reading.cpu_cores >= threshold else Verdict.IDLE, f"{reading.cpu_cores:.2f} CPUs in use"
    )


def is_transfer(moved_bytes: int, within: timedelta) -> bool:
    return moved_bytes >= BUSY_BYTES_A_MINUTE * max(within / timedelta(minutes=1), 1)


def apps_sign(activity: Activity | None, *, is_transferring: bool = False) -> Sign:
    if activity is None:
        return NO_ANSWER
    if activity.busy_kernels:
        return Sign(Verdict.BUSY, "A kernel is busy")
    if activity.running_commands:
        return Sign(Verdict.BUSY, "A command is running in a terminal")
    if is_transferring:
        return Sign(Verdict.BUSY, "A background program is reading or writing data")
    return GPU_PROGRAM if activity.gpu_programs else Sign(Verdict.IDLE, "No kernel or command is running")


def own_use_sign(percent: float | None) -> Sign | None:
    """Any use that is known to be the run's own is work. None proves nothing."""
    return Sign(Verdict.BUSY, f"Using {percent:.0f}% of a card") if percent else None


def _card_sign(card: CardReading, since: datetime) -> Sign:
    if in_use := own_use_sign(card.own_percent):
        return in_use
    if card.launched_at and card.launched_at > since:
        return Sign(Verdict.BUSY, "Running short kernels")
    if card.card_percent is None:
        return NO_DATA
    unused = Sign(Verdict.IDLE, "CUDA is not loaded" if card.has_loaded_cuda is False else "Not in use")
    if card.card_percent < (NOISE_PERCENT if card.own_percent is None else IDLE_PERCENT):
        return unused
    if not card.is_shared:  # HAMi's figure for a pod can be wrong, and there is nobody else.
        return Sign(Verdict.BUSY, f"Its card is {card.card_percent:.0f}% busy")
    return unused if card.own_percent is not None and _is_others_load(card, since) else UNATTRIBUTED


def _is_others_load(card: CardReading, since: datetime) -> bool:
    if card.has_loaded_cuda is False:
        return True
    if card.others_percent:  # Two exporters never agree exactly.
        return card.others_percent >= (card.card_percent or 0) / 2
    return card.others_launched_at is not None and card.others_launched_at > since  # They have only just stopped.
