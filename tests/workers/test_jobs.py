import tempfile
import threading
import time
from types import SimpleNamespace

import pytest

from tests.support.waiting import wait_for
from tests.workers.running import at_work
from workers.common import jobs, liveness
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


class InAnOutage:
    """One job keeps failing until it is made to hang, and another has nothing to do."""

    def __init__(self):
        self._jobs = Jobs("program", first_retry_seconds=0.01, longest_retry_seconds=0.01)
        self.may_go_on, self.hangs, self._stopped = threading.Event(), threading.Event(), threading.Event()
        self.may_go_on.set()

    def run(self):
        self._jobs.run([self._ask, self._idle], vital=[self._ask])

    def stop(self):
        self._jobs.stop()
        self._stopped.set()
        self.may_go_on.set()

    def _ask(self):
        if not self.may_go_on.is_set():
            self.hangs.set()
            self.may_go_on.wait()
        raise ControlPlaneAway("It hung up.")

    def _idle(self):
        self._stopped.wait()
        yield


def test_probes_see_life_in_an_outage_but_not_while_a_vital_job_hangs(tmp_path, monkeypatch):
    skipped, looks, alive = [], [], tmp_path / "gshare-alive"

    def monotonic():
        looks.append(1)
        return time.monotonic() + sum(skipped)

    def let_it_look():
        before = len(looks)
        wait_for(lambda: len(looks) > before + 3)

    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(liveness, "PERIOD_SECONDS", 0.01)
    monkeypatch.setattr(jobs, "time", SimpleNamespace(monotonic=monotonic))
    with at_work(program := InAnOutage()):
        wait_for(alive.exists)
        program.may_go_on.clear()
        wait_for(program.hangs.is_set)
        skipped.append(jobs.STUCK_AFTER_SECONDS + 1)
        let_it_look()
        alive.unlink()
        let_it_look()
        assert not alive.exists()

        program.may_go_on.set()
        wait_for(alive.exists)
