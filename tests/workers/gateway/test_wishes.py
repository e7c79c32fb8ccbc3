"""A cell's wish for its cards, from a real helper through a real gateway to the control plane."""

import socket
from functools import partial

import pytest

from apps.runtimes.parking import cells_script, orders
from apps.runtimes.parking.helper_script import Helper
from apps.runtimes.parking.processes_script import Driver, Processes
from apps.runtimes.relay_script import Relay
from apps.sessions.services import visits
from tests.support.waiting import wait_for
from tests.workers.gateway import scene as scenes

pytestmark = pytest.mark.embedded


@pytest.fixture
def nudges(monkeypatch):
    sent = []
    monkeypatch.setattr(visits, "nudge", lambda *task: sent.append(task))
    return sent


def test_a_waiting_cell_is_heard_whether_it_came_before_the_visitor_or_after(scene, alice, nudges, monkeypatch):
    helper = Helper(Processes(Driver("", {}), cards=[], share_mib=None))
    monkeypatch.setattr(scenes, "Relay", partial(Relay, tell_wishes=helper.tell_wishes))
    session = scene.start(alice, count=1)
    run_id = session.runs.get().pk
    helper.start(address := orders.address_of(run_id))
    with socket.socket(socket.AF_UNIX) as order:
        order.connect(address)
        order.sendall(b'{"ask": "park", "turn": 1, "most_mib": 0, "seconds": 60}\n')
        assert b'"parked"' in order.recv(1024)

    with cells_script.ask_to_run(address):
        scene.visit(session)
        wait_for(lambda: nudges)
    with cells_script.ask_to_run(address):
        wait_for(lambda: len(nudges) == 2)

    assert set(nudges) == {("follow_parking", run_id)}


def test_a_gateway_is_heard_only_about_a_run_that_it_has_let_somebody_into(scene, session, nudges):
    run_id = session.runs.get().pk

    visits.hint_at_wish(scene.cluster, run_id)
    scene.visit(session)
    visits.hint_at_wish(None, run_id)
    assert nudges == []

    visits.hint_at_wish(scene.cluster, run_id)
    assert nudges == [("follow_parking", run_id)]
