"""A hold on the NVIDIA driver, which may be missing now and installed later."""

import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import pynvml

logger = logging.getLogger(__name__)

Answer = TypeVar("Answer")

# After one of these, every call fails until NVML is opened again.
GONE = (pynvml.NVMLError_Uninitialized, pynvml.NVMLError_DriverNotLoaded, pynvml.NVMLError_LibRmVersionMismatch)


class Driver:
    """NVML counts its users, so each thread has one of these to itself."""

    def __init__(self, purpose: str) -> None:
        self._purpose = purpose
        self._is_open = False
        self._problem = ""

    def open(self) -> None:
        if not self._is_open:
            pynvml.nvmlInit()
            self._is_open = True

    def note_success(self) -> None:
        if self._problem:
            self._problem = ""
            logger.info("The NVIDIA driver now gives %s.", self._purpose)

    def close(self, error: Exception) -> None:
        if str(error) != self._problem:
            self._problem = str(error)
            logger.info("Carrying on without %s: %s.", self._purpose, error)
        if self._is_open:
            self._is_open = False
            with suppress(pynvml.NVMLError):
                pynvml.nvmlShutdown()


def optional(call: Callable[..., Answer], *arguments: Any) -> Answer | None:
    """None if this card or driver cannot say. A lost card or driver still raises."""
    try:
        return call(*arguments)
    except (pynvml.NVMLError_GpuIsLost, *GONE):
        raise
    except (pynvml.NVMLError, pynvml.NVMLLibraryMismatchError):  # The second is a call that an old driver lacks.
        return None
