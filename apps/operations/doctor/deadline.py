"""Running checks side by side, so that one that hangs or breaks costs only its own answer."""

import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from threading import Thread

from django.db import connections

from apps.runtimes.protocol import Check, Verdict


class Examination:
    """It begins at once. `if_silent` is the fix for a part that gives no answer in time."""

    def __init__(self, name: str, examine: Callable[[], Iterable[Check]], *, seconds: float, if_silent: str) -> None:
        self._name, self._seconds, self._if_silent = name, seconds, if_silent
        self._deadline = time.monotonic() + seconds
        self._found: Future[list[Check]] = Future()
        # Not an executor's thread, which the interpreter would wait for on its way out.
        Thread(target=self._run, args=[examine], daemon=True).start()

    def checks(self) -> list[Check]:
        try:
            return self._found.result(max(self._deadline - time.monotonic(), 0))
        except TimeoutError:
            return [Check(self._name, Verdict.FAILED, f"No answer in {self._seconds:g} s. {self._if_silent}")]

    def _run(self, examine: Callable[[], Iterable[Check]]) -> None:
        try:
            found = list(examine())
        except Exception as error:
            found = [Check(self._name, Verdict.FAILED, f"This could not be checked. {one_line(error)}")]
        finally:
            connections.close_all()
        self._found.set_result(found)


def one_line(error: Exception) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".") + "."
