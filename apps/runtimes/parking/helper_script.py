"""The helper inside a run that has cards. It takes orders to park and to restore, and knows who waits for the cards.

It listens on a socket that only the run can reach. A question is one line of JSON, and so is its answer. Whatever runs
there can ask it too, or call the driver itself, so nothing outside relies on what it says.

This file is sent with the pod and runs in the image's Python: standard library only, 3.8 or later.
"""

from __future__ import annotations

import json
import os
import socket
import struct
import sys
import threading
import time
from contextlib import suppress
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING or __package__:
    from apps.runtimes.parking.processes_script import Declined, Processes, Ruined
# In a pod, that file has been run in this one's namespace.

GUARD_SECONDS = 0.2
REST_SECONDS = 60  # Until the process that calls the driver is ended, in a run that is not parked.
HEARTBEAT_SECONDS = 20
MAX_LINE_BYTES = 16 * 1024
WAITING = "This session is parked. This cell has asked for its GPU back, and runs as soon as it has it."


class Helper:
    def __init__(self, processes: Processes) -> None:
        self._processes = processes
        self._using_processes = threading.Lock()
        self._changed = threading.Condition()
        self._order: dict[str, Any] = {"ask": "restore", "turn": 0}
        self._done_turn = 0
        self._is_parked = False
        self._reason = self._failure = self._explanation = ""
        self._waiting_cells = 0
        self._wishes = 0
        self._cell_at: float | None = None

    def start(self, address: str) -> None:
        listener = socket.socket(socket.AF_UNIX)
        listener.bind(address)
        listener.listen(64)
        threading.Thread(target=self._work, daemon=True).start()
        threading.Thread(target=self._serve, args=[listener], daemon=True).start()

    def tell_wishes(self, gateway: socket.socket) -> None:
        """Send "!" whenever something begins to wait for the cards, and "." to find out that the gateway has gone."""
        with self._changed:
            told = -1 if self._is_wanted() else self._wishes
        while True:
            with self._changed:
                is_new = self._changed.wait_for(lambda: self._wishes != told, HEARTBEAT_SECONDS)  # noqa: B023
                told = self._wishes
            gateway.sendall(b"!" if is_new else b".")

    def _stage(self) -> str:
        if self._failure:
            return "failed"
        if self._done_turn < self._order["turn"]:
            return "parking" if self._order["ask"] == "park" else "restoring"
        return "parked" if self._is_parked else "resident"

    def _is_wanted(self) -> bool:
        return self._stage() != "resident" and bool(self._waiting_cells or self._processes.has_newcomers())

    def _work(self) -> None:
        while True:
            with self._changed:
                seconds = GUARD_SECONDS if self._is_parked else REST_SECONDS
                has_order = self._changed.wait_for(lambda: self._done_turn < self._order["turn"], seconds)
                order = self._order
            with self._using_processes:
                if has_order:
                    self._carry_out(order)
                elif self._is_parked:
                    self._guard()
                else:
                    self._processes.rest()

    def _carry_out(self, order: dict[str, Any]) -> None:
        is_parked, reason, failure = self._is_parked, "", self._failure
        try:
            if not failure and order["ask"] == "park" and not is_parked:
                self._processes.park(order["most_mib"])
                is_parked = True
            elif not failure and order["ask"] == "restore" and is_parked:
                self._processes.restore()
                is_parked = False
        except Declined as why:
            reason = str(why)
        except Exception as why:  # Whatever it is, the order must come to an end.
            failure = str(why) if isinstance(why, Ruined) else f"gShare's helper failed: {why!r}."
        with self._changed:
            self._is_parked, self._reason, self._failure, self._done_turn = is_parked, reason, failure, order["turn"]
            self._explanation = self._explanation if is_parked else ""
            self._changed.notify_all()

    def _guard(self) -> None:
        had_newcomers = self._processes.has_newcomers()
        with suppress(Exception):  # The next look must still happen.
            self._processes.guard()
        if not had_newcomers and self._processes.has_newcomers():
            with self._changed:
                self._wishes += 1
                self._changed.notify_all()

    def _serve(self, listener: socket.socket) -> None:
        while True:
            try:
                threading.Thread(target=self._answer, args=[listener.accept()[0]], daemon=True).start()
            except (OSError, RuntimeError):  # The run is out of files or threads, which may pass.
                time.sleep(0.1)

    def _answer(self, asker: socket.socket) -> None:
        with asker, suppress(OSError, ValueError, TypeError, KeyError), asker.makefile("rb") as lines:
            if not _is_own_user(asker):
                return
            asker.settimeout(HEARTBEAT_SECONDS)
            question = json.loads(lines.readline(MAX_LINE_BYTES))
            if question["ask"] == "wait":
                self._keep_waiting(asker)
                return
            if question["ask"] in ("park", "restore"):
                self._take(question)
            elif question["ask"] == "explain":
                with self._changed:
                    self._explanation = "" if self._stage() == "resident" else str(question["reason"])
                    self._changed.notify_all()
            _send(asker, self._status(with_estimate=question["ask"] == "status"))

    def _take(self, order: dict[str, Any]) -> None:
        with self._changed:
            if order["turn"] > self._order["turn"]:
                self._order = order
                self._changed.notify_all()
            self._changed.wait_for(lambda: self._done_turn == self._order["turn"], order["seconds"])

    def _status(self, *, with_estimate: bool) -> dict[str, object]:
        with self._changed:
            stage, reason, mib = self._stage(), self._failure or self._reason, self._processes.parked_mib()
            status = {"stage": stage, "turn": self._order["turn"], "is_wanted": self._is_wanted()}
            cell_age = None if self._cell_at is None else time.monotonic() - self._cell_at
        if stage in ("parking", "restoring"):
            reason = ""
        elif stage == "resident" and with_estimate:
            with self._using_processes:
                if self._order["turn"] == status["turn"]:
                    mib, reason = self._estimate()
        return {**status, "reason": reason, "mib": mib, "cell_age": cell_age}

    def _estimate(self) -> tuple[list[int], str]:
        """What stands in the way now. Why an earlier park was declined need not hold any more."""
        try:
            return self._processes.estimate_mib(), ""
        except Declined as why:
            return [], str(why)

    def _keep_waiting(self, cell: socket.socket) -> None:
        """Send the sentences to show, and an empty one once the cell may run."""
        with self._changed:
            waits = self._stage() != "resident"
            self._waiting_cells += waits
            self._wishes += waits
            self._cell_at = self._cell_at if waits else time.monotonic()
            self._changed.notify_all()
        try:
            if waits:
                _send(cell, shown := WAITING)
            while waits and not _has_hung_up(cell):
                with self._changed:
                    if self._stage() == "resident":
                        break
                    if (sentence := self._failure or self._explanation or shown) == shown:
                        self._changed.wait(GUARD_SECONDS)
                        continue
                _send(cell, shown := sentence)
            _send(cell, "")
        finally:
            with self._changed:
                self._waiting_cells -= waits


def _send(connection: socket.socket, answer: object) -> None:
    connection.sendall(json.dumps(answer).encode() + b"\n")


def _has_hung_up(connection: socket.socket) -> bool:
    connection.settimeout(0)
    try:
        return not connection.recv(1)
    except BlockingIOError:
        return False
    finally:
        connection.settimeout(HEARTBEAT_SECONDS)


def _is_own_user(asker: socket.socket) -> bool:
    """Without a sandbox, every account on the machine can reach a socket that has no file."""
    if sys.platform != "linux":
        return True
    return bool(struct.unpack("3i", asker.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[1] == os.getuid())
