import pytest

from tests.workers.running import at_work
from workers.common.control_plane import ControlPlaneAway
from workers.common.jobs import Jobs

pytestmark = pytest.mark.embedded


class StoppedInTheMiddleOfARequest:
    def __init__(self):
        self._jobs = Jobs("program", first_retry_seconds=1, longest_retry_seconds=1)
        self.stop = self._jobs.stop

    def run(self):
        self._jobs.run([self._ask])

    def _ask(self):
        self.stop()
        raise ControlPlaneAway("It hung up.")


def test_a_program_that_has_stopped_does_not_promise_to_try_again(caplog):
    with at_work(StoppedInTheMiddleOfARequest()) as thread:
        thread.join()

    assert "Trying again" not in caplog.text
