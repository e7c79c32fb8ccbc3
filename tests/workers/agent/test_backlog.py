from datetime import UTC, datetime, timedelta

import pytest

from apps.runtimes.health import XidEvent
from apps.runtimes.live import MAX_SAMPLES_PER_POST, Sample
from workers.agent.backlog import MAX_REPEATS, MAX_XIDS_PER_POST, SampleBacklog, XidBacklog

pytestmark = pytest.mark.embedded


def at(second):
    return datetime(2030, 1, 1, tzinfo=UTC) + timedelta(seconds=second)


def fill(backlog, seconds, *, runs):
    for second in seconds:
        backlog.add([Sample(f"run_{run}", at(second)) for run in range(runs)])
    return backlog.peek(wait_seconds=0)


def test_samples_wait_for_a_minute_at_most():
    assert [sample.at for sample in fill(SampleBacklog(), range(500), runs=1)] == list(map(at, range(440, 500)))


def test_a_full_node_keeps_its_newest_samples():
    waiting = fill(SampleBacklog(), range(60), runs=50)
    assert (len(waiting), waiting[0].at, waiting[-1].at) == (MAX_SAMPLES_PER_POST, at(40), at(59))


def test_samples_taken_during_a_request_are_not_removed_with_those_that_it_carried():
    backlog = SampleBacklog()
    sent = fill(backlog, range(60), runs=1)
    fill(backlog, range(60, 63), runs=1)
    backlog.remove(sent)
    assert [sample.at for sample in backlog.peek(wait_seconds=0)] == [at(60), at(61), at(62)]


def test_a_storm_of_harmless_xids_neither_pushes_out_a_fatal_one_nor_holds_it_back():
    backlog, fatal = XidBacklog(), XidEvent("GPU-0", 79, at(500))
    for second in range(1000):
        for card in range(8):
            backlog.add(XidEvent(f"GPU-{card}", 13, at(second)))
        if second == 500:
            backlog.add(fatal)

    first = backlog.peek()
    backlog.remove(first)
    rest = backlog.peek()
    backlog.remove(rest)
    assert fatal in first
    assert (len(first), len(first + rest), backlog.peek()) == (MAX_XIDS_PER_POST, 8 * MAX_REPEATS + 1, [])
    assert {at(0), at(999)} <= {event.at for event in first + rest}
