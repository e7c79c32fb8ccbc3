"""Parking on the local runtime. The helper is a thread of the run's relay, and the warden checks it from outside."""

import os
import sys
import zlib
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from apps.runtimes import activity
from apps.runtimes.breaches import MIB
from apps.runtimes.local import cards, folders, processes, usage
from apps.runtimes.local.limits import cgroups
from apps.runtimes.local.limits.caps import LimitFiles
from apps.runtimes.local.run_folder import RunFolder, State
from apps.runtimes.local.sandbox import asking
from apps.runtimes.parking import orders, self_test
from apps.runtimes.parking.protocol import CardMemory, NodeSupport, ParkStatus, SelfTest, Stage
from apps.runtimes.protocol import GpuGrant, Rejected, Unavailable, Workload, WorkloadRef, WorkspaceRef

if TYPE_CHECKING:
    from apps.runtimes.local.runtime import LocalRuntime

OLDEST_DRIVER = 570


class LocalParking(orders.Orders):
    """Implements `Parking`. `apart` makes a runtime of its own for the self-test, whose job is no run."""

    def __init__(
        self,
        root: Path,
        *,
        node: str,
        inventory: Callable[[], cards.Inventory],
        find_run: Callable[[WorkloadRef], RunFolder],
        exclusively: Callable[[], AbstractContextManager[None]],
        run_python: Callable[[tuple[str, ...], bytes], bytes],
        apart: Callable[[Path], "LocalRuntime"],
    ) -> None:
        self._folder = root / "self-test"
        self._node = node
        self._inventory = inventory
        self._find_run = find_run
        self._exclusively = exclusively
        self._run_python = run_python
        self._apart = apart

    def support(self) -> dict[str, NodeSupport]:
        inventory = self._inventory()
        major = inventory.driver_version.partition(".")[0]
        obstacle = ""
        if major.isdecimal() and int(major) < OLDEST_DRIVER:
            obstacle = (
                f"Parking takes NVIDIA's driver {OLDEST_DRIVER} or later, and this is {inventory.driver_version}."
            )
        return {self._node: NodeSupport(inventory.driver_version, obstacle)} if inventory.devices else {}

    def self_test(self, node: str, card: GpuGrant, *, image: str) -> SelfTest | None:
        if not cards.real_uuids(card.uuids):
            return SelfTest(has_passed=True)  # A simulated card has no driver to try, and holds nothing.
        runtime = self._apart(self._folder)
        # Its name is in its helper's address, which without a sandbox all installations on the machine share.
        name = f"self_test_{zlib.crc32(os.fsencode(self._folder)):x}"
        ref = WorkloadRef(WorkspaceRef("", name), name)
        spec = self_test.spec_for(ref, node, card, "", python=sys.executable, address=orders.address_of(name))
        if (verdict := self_test.advance(runtime, spec)) and runtime.inspect(ref) is None:
            with suppress(OSError):
                folders.delete(self._folder)
        return verdict

    def restore(self, ref: WorkloadRef, *, turn: int) -> ParkStatus:
        self._tell_warden(ref, turn, is_parked=False)
        return super().restore(ref, turn=turn)

    def set_memory_limit(self, ref: WorkloadRef, memory_mib: int) -> bool:
        run, state, has_helper = self._running(ref)
        files, limit = LimitFiles(run.path), memory_mib * MIB
        with self._exclusively():
            if not ((caps := files.read_caps()) and has_helper):
                raise Rejected(orders.NO_HELPER)
            if limit < caps.memory_bytes:
                used = usage.host_use(processes.survivors(ref.run_id, state), app_pid=None).memory_bytes
                if (used or 0) > limit:
                    return False
            if not cgroups.set_memory_limit(files.read_cgroups(), limit):
                return False
            files.set_memory(limit)
        return True

    def card_memory(self, workload: Workload) -> dict[str, CardMemory]:
        if not cards.real_uuids(workload.card_uuids):
            sizes = {card.uuid: card.memory_mib for card in cards.simulated_inventory().devices}
            return {uuid: CardMemory(sizes[uuid], 0, 0) for uuid in workload.card_uuids}
        _, state, _ = self._running(workload.ref)
        return usage.card_memory(processes.survivors(workload.run_id, state), workload.card_uuids)

    def _ask(self, ref: WorkloadRef, *, turn: int = 0, **question: object) -> ParkStatus:
        status = super()._ask(ref, turn=turn, **question)
        if status.stage is Stage.PARKED:
            self._tell_warden(ref, status.turn, is_parked=True)
        return status

    def _tell_warden(self, ref: WorkloadRef, turn: int, *, is_parked: bool) -> None:
        files = LimitFiles(self._find_run(ref).path)
        with self._exclusively(), suppress(FileNotFoundError):
            if turn >= files.read_parking()[0]:
                files.write_parking(turn, is_parked=is_parked)

    def _helpers_address(self, ref: WorkloadRef) -> str | None:
        _, _, has_helper = self._running(ref)
        return orders.address_of(ref.run_id) if has_helper else None

    def _run_inside(self, ref: WorkloadRef, stdin: bytes) -> bytes:
        run, state, _ = self._running(ref)
        if state.init_pid:
            return asking.ask(run.activity_socket, stdin)
        return self._run_python(activity.PYTHON_ARGUMENTS, stdin)

    def _running(self, ref: WorkloadRef) -> tuple[RunFolder, State, bool]:
        """Also say whether it has a helper."""
        run = self._find_run(ref)
        with suppress(OSError):
            if (state := run.read_state()) and (state.url or state.started_at) and not state.ended_at:
                return run, state, run.read_launch().cards is not None
        raise Unavailable("The session is not running.")
