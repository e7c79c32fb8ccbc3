"""Parking through the API, the pages and the admin, and everything else that has to know of a parked session."""

from datetime import timedelta

import pytest
from django.core.management import call_command
from django.utils import timezone

from apps.catalog.models import Preset
from apps.clusters.services import maintenance
from apps.fleet.models import Node
from apps.operations.doctor import clusters
from apps.people.services.lifecycle import update_person
from apps.reports.spending import idle_cost
from apps.runtimes.parking.protocol import SelfTest
from apps.sessions.burn import Burn
from apps.sessions.models import Run, Visit
from apps.sessions.usage.services import live
from tests.support.fake_cluster import node
from tests.support.world import START, fresh, micros, state

pytestmark = pytest.mark.embedded

HOUR = timedelta(hours=1)


def test_the_api_parks_and_resumes_and_says_what_it_costs(world, alice):
    Preset.objects.update(hourly_rate_micros=micros(0.5))
    api, session = world.api(alice), world.start(alice, count=1)
    path = f"/api/v1/sessions/{session.pk}"
    assert api.get(f"{path}/parking").json()["obstacle"] == ""
    assert api.post(f"{path}/connect").status_code == 200
    world.advance(hours=1, step=HOUR)

    assert [api.post(f"{path}/park").json()["state"] for _ in range(2)] == ["parking", "parking"]
    world.settle()
    assert api.get(f"{path}?wait=10").json()["state"] == "parked"
    assert api.get(f"{path}/parking").json() == {
        "obstacle": "",
        "last_refusal": "",
        "parked_for": "requested",
        "parked_at": "2030-03-10T10:00:01Z",
        "host_memory_mib": 2304,
        "hourly_rate": "0.500000",
        "pause_at": "2030-03-11T10:00:01Z",
        "cards_by": "2030-03-10T10:00:01Z",
        "cards_reason": "Its cards are free, so it can have them back at once.",
    }
    assert (Visit.objects.allowed().count(), api.post(f"{path}/connect").status_code) == (1, 200)
    assert "Pause it first" in api.post(f"{path}/resume", {"gpu": None}, format="json").json()["error"]["message"]
    world.advance(hours=2, step=HOUR)

    assert api.post(f"{path}/resume").json()["state"] == "resuming"
    world.advance(seconds=1)
    world.advance(hours=1, step=HOUR)
    found, [run] = api.get(path).json(), api.get(f"{path}/runs").json()["results"]
    assert (found["state"], found["running_seconds"], found["cost"]) == ("running", 7200, "10.000138")
    assert run["stretches"][1] == {"start": "2030-03-10T12:00:02Z", "end": "2030-03-10T13:00:02Z"}


def test_where_it_cannot_be_parked_everyone_can_read_why(world, alice, capsys):
    world.lab.parking.verdicts["node1"] = SelfTest(has_passed=False, reason="The driver is too old.")
    world.park_here(driver="550")
    why, session = "Parking does not work on node1. The driver is too old.", world.start(alice, count=1)

    refused = world.api(alice).post(f"/api/v1/sessions/{session.pk}/park")
    assert (refused.status_code, refused.json()["error"]["code"]) == (409, "cannot_park")
    assert why in refused.json()["error"]["message"]
    page = world.signed_in(alice).get(session.get_absolute_url()).text
    assert (why in page, f"park-{session.pk}" in page) == (True, False)

    assert world.api(world.admin).get("/api/v1/nodes").json()["results"][0]["parking_problem"] == why
    assert why in [check.message for check in clusters.probe(fresh(world.cluster))]
    call_command("node", "parking", "node1")
    call_command("node", "parking", "node1", "--test")
    assert capsys.readouterr().out.splitlines() == [
        why,
        "Parking has not been tested on node1 with its present driver.",
    ]


def test_the_page_parks_it_and_offers_both_its_apps_and_the_way_back(world, alice, bob):
    browser, session = world.signed_in(alice), world.start(alice, count=1)
    url = session.get_absolute_url()
    assert f'id="park-{session.pk}"' in browser.get(url).text

    browser.post(f"{url}park/")
    world.settle()
    for page in (browser.get(url).text, browser.get("/").text):
        assert (f'id="resume-{session.pk}"' in page, "Open JupyterLab" in page) == (True, True)
    assert "Meanwhile it costs nothing." in browser.get(url).text

    world.start(bob, count=1)
    browser.post(f"{url}resume/")
    page = browser.get(url).text
    assert ("Stop waiting" in page, "Other work is using its cards" in page) == (True, True)


def test_an_admin_parks_from_the_list_and_sees_the_run(world, alice):
    browser, session = world.signed_in(world.admin), world.start(alice, count=1)
    browser.post("/admin/gpu_sessions/session/", {"action": "park", "_selected_action": [session.pk]})
    world.advance(seconds=1)
    world.advance(hours=1, step=HOUR)
    assert state(session) == "parked"
    assert "1 h" in browser.get(f"/admin/gpu_sessions/run/{session.runs.get().pk}/change/").text


def test_a_drain_pauses_a_parked_session_and_moves_only_one_that_waits(world, alice, bob):
    resting, waiting = (world.park(world.start(alice, count=1)) for _ in range(2))
    world.start(bob, count=1)
    world.ask("resume", waiting)
    world.set_nodes(node("node1", cards=1), node("node2", cards=3))

    maintenance.drain(Node.objects.get(name="node1"), actor=None)
    assert (fresh(resting).reason[:13], fresh(waiting).reason[:12]) == ("It will pause", "It will move")
    world.advance(minutes=2, step=timedelta(minutes=1))

    assert (state(resting), state(waiting)) == ("paused", "running")


def test_a_drain_that_terminates_leaves_a_parked_session_its_files(world, alice):
    session = world.park(world.start(alice, count=1))
    maintenance.drain(Node.objects.get(), mode="terminate", actor=None)
    world.advance(minutes=2, step=timedelta(minutes=1))
    assert (state(session), fresh(session).purge_due_at) == ("paused", None)


def test_disabling_its_owner_pauses_it(world, alice):
    session = world.park(world.start(alice, count=1))
    update_person(alice, {"is_active": False}, actor=world.admin)
    world.settle()
    assert state(session) == "paused"


def test_reports_and_budgets_leave_parked_time_out(world, alice):
    session = world.start(alice, count=1)
    world.advance(hours=1, step=HOUR)
    world.park(session)
    world.advance(minutes=150, step=3 * HOUR)
    assert Burn.of(Run.objects.unsettled()) == Burn(unposted_micros=0, hourly_micros=0)

    world.ask("resume", session)
    world.advance(minutes=15, step=HOUR)
    assert Burn.of(Run.objects.unsettled()) == Burn(unposted_micros=micros(1), hourly_micros=micros(4))
    time = idle_cost.of_sessions(world.group, since=START)[session.pk]
    assert (time.hours, time.micros, time.unmeasured_hours) == (1.25, micros(5), 1.25)


def test_the_agent_is_not_told_of_a_parked_runs_cards(world, alice):
    world.park(world.start(alice, count=1))
    [run] = live.take_from_agent(world.cluster, node="node1", sent_at=timezone.now(), samples=[])
    assert run.card_uuids == []
