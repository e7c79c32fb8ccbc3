"""Telling the control plane at once when something in a parked run waits for its cards.

It is only a hint: the control plane asks the run itself, and has a sweep for the hints that get lost.
"""

import asyncio
from contextlib import suppress

from apps.runtimes.admissions import Admission
from workers.gateway.control_plane import Away, ControlPlane, Denied
from workers.gateway.relays import Relays, Unreachable
from workers.gateway.visits import Visits

SILENCE_SECONDS = 60  # A run's helper speaks three times as often.
RETRY_SECONDS = 15
LEAST_SECONDS_BETWEEN_HINTS = 1  # Whatever answers in a run may be hostile.
_WISH = b"!"


class Wishes:
    """Listens to each run with cards for as long as somebody is connected to it."""

    def __init__(self, control_plane: ControlPlane, visits: Visits, relays: Relays) -> None:
        self._control_plane = control_plane
        self._visits = visits
        self._relays = relays
        self._listeners: dict[str, asyncio.Task[None]] = {}

    def listen_to(self, admission: Admission) -> None:
        if admission.has_cards and (run_id := admission.run_id) not in self._listeners:
            self._listeners[run_id] = asyncio.create_task(self._keep_listening(admission))
            self._listeners[run_id].add_done_callback(lambda _: self._listeners.pop(run_id))

    def close(self) -> None:
        for listener in self._listeners.values():
            listener.cancel()

    async def _keep_listening(self, admission: Admission) -> None:
        while True:
            try:
                await self._listen(admission)
            except (Unreachable, OSError):  # It has stopped, or began before there was a helper.
                await asyncio.sleep(RETRY_SECONDS)
            if not self._visits.has_connections(admission.run_id):
                return

    async def _listen(self, admission: Admission) -> None:
        loop = asyncio.get_running_loop()
        with await self._relays.to_wishes(admission) as helper:
            while True:
                async with asyncio.timeout(SILENCE_SECONDS):
                    if not (news := await loop.sock_recv(helper, 1024)):
                        raise ConnectionResetError
                if _WISH in news:
                    with suppress(Away, Denied):
                        await self._control_plane.hint_at_wish(admission.run_id)
                    await asyncio.sleep(LEAST_SECONDS_BETWEEN_HINTS)
                elif not self._visits.has_connections(admission.run_id):
                    return
                else:
                    await asyncio.sleep(0.05)
