import os
from contextlib import suppress


class Lines:
    """The reading end of a pipe, which never makes its reader wait."""

    def __init__(self, descriptor: int) -> None:
        os.set_blocking(descriptor, False)
        self._descriptor = descriptor
        self._unfinished = b""
        self.has_ended = False

    def read(self) -> list[bytes]:
        with suppress(BlockingIOError):
            while piece := os.read(self._descriptor, 65536):
                self._unfinished += piece
            self.has_ended = True
        *lines, self._unfinished = self._unfinished.split(b"\n")
        return lines

    def close(self) -> None:
        os.close(self._descriptor)
