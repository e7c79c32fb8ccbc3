import math
import time


class Deadline:
    """Paces a loop: quickly at first, when an answer is likeliest, and then gently."""

    def __init__(self, seconds: float | None) -> None:
        self._end = math.inf if seconds is None else time.monotonic() + seconds
        self.hurry()

    @property
    def seconds_left(self) -> float:
        return max(self._end - time.monotonic(), 0)

    def hurry(self) -> None:
        self._pause_seconds = 0.25

    def pause(self) -> bool:
        """Sleep before the next try. False if the time is up."""
        if not (left := self.seconds_left):
            return False
        time.sleep(min(self._pause_seconds, left))
        self._pause_seconds = min(self._pause_seconds * 1.3, 3)
        return True
