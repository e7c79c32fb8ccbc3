"""Finding out whether parking works on a node, by parking a small job there. Its only state is that job."""

import json
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from importlib import resources
from typing import Protocol

from apps.runtimes.jobs import JobSpec, Output
from apps.runtimes.parking import orders, sample_script
from apps.runtimes.parking.protocol import Parking, ParkStatus, SelfTest, Stage
from apps.runtimes.protocol import (
    REQUEST_TIMEOUT_SECONDS,
    GpuGrant,
    NoMonitor,
    Phase,
    Rejected,
    Workload,
    WorkloadRef,
    WorkloadSpec,
    WorkloadStatus,
)
from apps.runtimes.relay import RelayLock

MEMORY_MIB = 1024
LIFETIME_SECONDS = 300  # It ends itself, should nobody come back for it.
STEPS_SECONDS = 50
POLL_SECONDS = 0.1
_PARK_TURN = sample_script.RESTORE_TURN - 1
_SAMPLE_MIB = sample_script.SAMPLE_BYTES // 2**20
_SOURCE = resources.files(__package__).joinpath("sample_script.py").read_text(encoding="utf-8")
_NOBODYS = RelayLock(digest="", countersign="")  # No credential has this digest.


class Workloads(Protocol):
    """Those of `Runtime`'s calls that it takes, in a place where no report finds what they make."""

    @property
    def parking(self) -> Parking: ...

    def inspect(self, ref: WorkloadRef) -> WorkloadStatus | None: ...

    def apply(self, spec: WorkloadSpec) -> None: ...

    def remove(self, ref: WorkloadRef, *, force: bool = False) -> None: ...

    def output(self, ref: WorkloadRef, *, after: str = "") -> Output: ...


class _Failed(Exception):
    """The message is for admins."""


def spec_for(ref: WorkloadRef, node: str, card: GpuGrant, image: str, *, python: str, address: str) -> WorkloadSpec:
    return WorkloadSpec(
        ref=ref,
        group_id="self-test",
        node=node,
        image=image,
        cpu_millis=100,
        memory_mib=MEMORY_MIB,
        workspace_gib=1,
        grace_seconds=1,
        create_before=datetime.now(UTC) + timedelta(seconds=STEPS_SECONDS),
        secret="unused",  # noqa: S106 - a job has no app
        relay_lock=_NOBODYS,
        gpu=card,
        job=JobSpec(
            "self-test", int(time.time()), (python, "-I", "-S", "-c", _SOURCE, json.dumps([address, *card.uuids]))
        ),
        time_limit_seconds=LIFETIME_SECONDS,
    )


def advance(workloads: Workloads, spec: WorkloadSpec) -> SelfTest | None:
    try:
        if not _exercise(workloads, spec):
            return None
        verdict = SelfTest(has_passed=True)
    except NoMonitor as failure:
        verdict = SelfTest(False, f"Nothing shows whether its cards are empty. {failure}")
    except (_Failed, Rejected) as failure:
        verdict = SelfTest(False, str(failure))
    _clear_away(workloads, spec.ref)
    return verdict


def _clear_away(workloads: Workloads, ref: WorkloadRef) -> None:
    deadline = time.monotonic() + REQUEST_TIMEOUT_SECONDS
    while workloads.inspect(ref) and time.monotonic() < deadline:
        workloads.remove(ref, force=True)
        time.sleep(POLL_SECONDS)


def _exercise(workloads: Workloads, spec: WorkloadSpec) -> bool:
    """False while the job is starting, or another caller is at it."""
    if (status := workloads.inspect(spec.ref)) is None:
        workloads.apply(spec)
        return False
    if status.unschedulable or status.pull_failure:
        raise _Failed(f"Its job cannot start. {status.pull_failure or status.reason}")
    printed = workloads.output(spec.ref).text if status.phase is not Phase.STARTING else ""
    if status.is_over:
        if sample_script.HOLDING not in printed:
            raise _Failed(_last_words(printed) or status.reason)
        _clear_away(workloads, spec.ref)  # Whoever began it has gone, so it begins anew.
        return False
    if sample_script.HOLDING not in printed or (found := workloads.parking.status(spec.ref)).turn:
        return False
    # The card that it began on, which need not be the one that this caller would choose.
    card = printed.partition(sample_script.HOLDING)[2].partition("\n")[0]
    _park_and_restore(workloads, Workload(spec.ref, spec.node, (card,)), found)
    return True


def _park_and_restore(workloads: Workloads, job: Workload, found: ParkStatus) -> None:
    ref, parking, deadline = job.ref, workloads.parking, time.monotonic() + STEPS_SECONDS

    def wait_until(is_done: Callable[[], object], failure: str) -> None:
        while not is_done():
            if time.monotonic() > deadline:
                raise _Failed(failure)
            time.sleep(POLL_SECONDS)

    def has_reached(stage: Stage, status: ParkStatus) -> bool:
        if status.stage not in (stage, Stage.PARKING, Stage.RESTORING):
            raise _Failed(status.reason)
        return status.stage is stage

    def held_mib() -> int:
        cards = parking.card_memory(job).values()
        return sum(card.used_mib if card.own_mib is None else card.own_mib for card in cards)

    if found.reason:
        raise _Failed(found.reason)
    wait_until(lambda: parking.set_memory_limit(ref, MEMORY_MIB + found.host_mib), "Its memory limit was not raised.")
    before = held_mib()
    wait_until(
        lambda: has_reached(Stage.PARKED, parking.park(ref, turn=_PARK_TURN, host_mib=found.host_mib)),
        "The driver did not finish parking.",
    )
    wait_until(lambda: held_mib() <= before - _SAMPLE_MIB, "The card's memory was not seen to be freed.")
    wait_until(
        lambda: has_reached(Stage.RESIDENT, parking.restore(ref, turn=sample_script.RESTORE_TURN)),
        "The driver did not finish restoring.",
    )
    wait_until(lambda: _has_read_back(workloads, ref), "Its job did not go on after the restore.")


def _has_read_back(workloads: Workloads, ref: WorkloadRef) -> bool:
    status, printed = workloads.inspect(ref), workloads.output(ref).text
    if sample_script.INTACT not in printed and (status is None or status.is_over):
        raise _Failed(
            _last_words(printed.partition(sample_script.HOLDING)[2].partition("\n")[2])
            or "Its job died after the restore."
        )
    return sample_script.INTACT in printed


def _last_words(printed: str) -> str:
    return orders.printable(printed.strip().rpartition("\n")[2])
