"""Listening for the driver's Xid events."""

import ctypes
import time
from contextlib import suppress
from typing import Any, NamedTuple

import pynvml

from workers.agent.driver import GONE, Driver


class Xid(NamedTuple):
    card_uuid: str
    code: int


class XidListener:
    def __init__(self, *, retry_seconds: float) -> None:
        self._retry_seconds = retry_seconds
        self._driver = Driver("Xids")
        self._events: Any = None
        self._uuids: dict[int | None, str] = {}  # By handle, because a lost card no longer gives its own.
        self._enrol_at = 0.0

    @property
    def is_listening(self) -> bool:
        return bool(self._uuids)

    def wait(self, seconds: float) -> Xid | None:
        """Return the next event, or None once this long has passed."""
        try:
            if time.monotonic() >= self._enrol_at:
                self._enrol_cards()
            if self.is_listening:
                event = pynvml.nvmlEventSetWait_v2(self._events, round(seconds * 1000))
                if uuid := self._uuids.get(_address(event.device)):
                    return Xid(uuid, event.eventData)
        except pynvml.NVMLError_Timeout:
            return None
        except pynvml.NVMLError as error:
            # One card's trouble fails the wait too, and the other cards' events must not be thrown away for it.
            if isinstance(error, GONE) or not self.is_listening:
                self._close(error)
        time.sleep(seconds)
        return None

    def _enrol_cards(self) -> None:
        """Done again now and then, for a driver or a card that was away."""
        self._enrol_at = time.monotonic() + self._retry_seconds
        self._driver.open()
        if self._events is None:
            self._events = pynvml.nvmlEventSetCreate()
        failure = None
        for index in range(pynvml.nvmlDeviceGetCount()):
            try:
                self._enrol(pynvml.nvmlDeviceGetHandleByIndex(index))
            except pynvml.NVMLError as error:
                failure = error
        if failure and not self.is_listening:
            raise failure
        self._driver.note_success()

    def _enrol(self, handle: Any) -> None:
        if _address(handle) not in self._uuids:
            uuid = pynvml.nvmlDeviceGetUUID(handle)
            pynvml.nvmlDeviceRegisterEvents(handle, pynvml.nvmlEventTypeXidCriticalError, self._events)
            self._uuids[_address(handle)] = uuid

    def _close(self, error: Exception) -> None:
        if self._events is not None:
            with suppress(pynvml.NVMLError):
                pynvml.nvmlEventSetFree(self._events)
        self._events, self._uuids = None, {}
        self._driver.close(error)


def _address(handle: Any) -> int | None:
    return ctypes.cast(handle, ctypes.c_void_p).value
