"""The admin's first page."""

import re
from datetime import timedelta
from html import unescape

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from apps.accounts.models import Group, Role
from apps.catalog.models import Offering
from apps.clusters.services import maintenance
from apps.core.models import Restore
from apps.credits.models import CreditRequest
from apps.fleet.models import Device, Node
from apps.fleet.services import nodes
from apps.health.services import fencing, watches
from apps.monitoring.delivery.models import MetricAccess
from apps.monitoring.models import LedgerCheck
from apps.monitoring.services import task_records
from apps.operations.doctor import background, rounds, stores
from apps.operations.models import Checkup
from apps.operations.overview import page as overview
from apps.operations.services import checkups
from apps.runtimes.protocol import Check, Verdict
from apps.sessions.models import Run, Session
from tests.support.fake_cluster import node

IN_DOUBT = ["sessions", "jobs", "terminated", "deleted_volumes", "drains"]

embedded = pytest.mark.embedded


@pytest.fixture
def session(world, alice):
    """On a site that is set up and well."""
    session = world.start(alice, share=0.5)
    world.run_task("run_doctor")
    return session


def read():
    """As if a worker had just run a sweep. The world calls tasks without one."""
    task_records.record("watch_changes", seconds=0, has_succeeded=True)
    return overview.read()


def titles():
    return [concern.title for concern in read().concerns]


def ask_for_credit(requester, group, **fields):
    return CreditRequest.objects.create(requester=requester, group=group, amount_micros=1, reason="Thesis", **fields)


@embedded
def test_all_is_well_only_while_doctors_findings_are_fresh(world, session, django_capture_on_commit_callbacks):
    browser = world.signed_in(world.admin)
    assert titles() == []
    assert "All is well" in browser.get("/admin/").text

    world.advance(minutes=31, step=timedelta(minutes=31))
    assert titles() == ["Doctor's findings are out of date"]
    Checkup.objects.all().delete()
    with django_capture_on_commit_callbacks(execute=True):
        page = browser.get("/admin/").text
    assert ("All is well" in page, "has not checked this site yet" in page) == (False, True)

    world.deliver()
    assert read().headline == "All is well"


@embedded
def test_doctors_findings_are_shown_with_their_age_and_a_cluster_is_named_once(world, session):
    world.doctor_finds = [
        Check("Disk", Verdict.OK, "Ample."),
        Check("Mail", Verdict.WARNING, "Set `<b>` it."),
        Check("Cluster lab: HAMi", Verdict.FAILED, "Missing."),
    ]
    world.run_task("run_doctor")
    world.advance(minutes=5)
    browser = world.signed_in(world.admin)

    assert (read().headline, titles()) == ("1 fault, 1 warning", ["Cluster lab: HAMi", "Mail"])
    assert world.cluster.pk in read().concerns[0].path
    assert "Set <code>&lt;b&gt;</code> it. (Doctor, 5 min ago)" in browser.get("/admin/").text
    assert "Ample." in browser.get(read().concerns[1].path).text

    world.lab.unreachable = True
    world.advance(minutes=2)
    assert [title for title in titles() if "lab" in title] == ["Cluster lab is not connected"]
    assert read().concerns[0].details.endswith("Its last report is 2 min old.")
    assert (read().capacity[0].free, read().capacity[0].closed) == (0, 2)


@embedded
def test_a_worker_keeps_what_doctor_finds_and_does_not_wait_for_itself(transactional_db, monkeypatch):
    monkeypatch.setattr(stores, "database", list)
    monkeypatch.setattr(background, "worker_and_beat", lambda **_: [Check("Worker", Verdict.FAILED, "Busy.")])
    checkups.run()

    kept = {check.name for check in Checkup.objects.get().checks}
    assert {"Secret key", "Mail", "Clusters"} <= kept
    assert {check.name for check in rounds.examine(seconds=12)} - kept == {"Worker"}


@embedded
def test_dead_workers_are_a_fault_whatever_doctor_last_found(world, session):
    assert titles() == []
    world.outage(seconds=61)
    assert "Background work is not running" in [concern.title for concern in overview.read().concerns]


@embedded
def test_a_planned_drain_is_listed_and_its_node_shows_whose_work_is_there(world, session):
    world.set_nodes(node("node1", cards=2), node("other", cards=1))
    node1, browser = Node.objects.get(name="node1"), world.signed_in(world.admin)
    page = browser.get(f"/admin/fleet/node/{node1.pk}/change/").text
    assert f">{session.name}</a> ({session.owner.email})" in page
    [to_act] = re.findall(r'href="([^"]+)">Cordon it', page)
    assert re.findall(r'name="_selected_action" value="(\w+)"', browser.get(to_act).text) == [node1.pk]
    asked = browser.post(to_act, {"action": "drain", "_selected_action": node1.pk})
    assert "In UTC. Empty is in one minute." in asked.text

    maintenance.drain(node1, at=timezone.now() + timedelta(days=2), actor=None)
    [concern] = read().concerns
    assert (concern.title, concern.details) == ("1 node is to be drained", "node1")
    assert re.findall(r'field-standing">([^<]+)', browser.get(concern.path).text) == ["ready, to be drained"]


def test_each_concern_leads_to_a_page_that_shows_it(world, alice, session):
    world.set_nodes(node("node1", cards=2), node("closed", cards=1), node("dead", cards=1))
    fencing.fence(watches.of_card(Device.objects.get(node__name="closed")), actor=world.admin)
    nodes.cordon(Node.objects.get(name="closed"), actor=world.admin)
    failed, waiting = world.create(alice, name="broken"), world.create(alice, name="patient", count=2)
    Node.objects.filter(name="dead").update(online=False)
    Device.objects.filter(node__name="node1", reserved_slots=0).update(healthy=False)
    Run.objects.filter(session=session).update(phase="lost")
    Session.objects.filter(pk=failed.pk).update(state="failed")
    Session.objects.filter(pk=waiting.pk).update(state_changed_at=timezone.now() - timedelta(days=2))
    ask_for_credit(alice, world.group)
    MetricAccess.objects.create(group=world.group, cluster=world.cluster, name="nosy", spec={"metricIsolation": False})
    LedgerCheck.objects.create(due_at=timezone.now(), breaches=2)
    Restore.objects.create(backup_made_at=timezone.now(), in_doubt=dict.fromkeys(IN_DOUBT, ()))
    shown_there = {
        "Confirm the restore": "Confirm the restore",
        "The ledger is not sound": "1 ledger check",
        "1 node is offline": "1 node",
        "1 device is out of service": "1 device",
        "1 card is reported as unusable": "1 card",
        "1 session is locked on a dead node": "1 run",
        "1 request for credit waits for your answer": "1 credit request",
        "1 delivery asks for every team's metrics": "1 metric delivery",
        "1 node is cordoned": "1 node",
        "1 session has failed in the last day": "1 session",
        "1 session has been queued for over a day": "1 session",
    }
    browser = world.signed_in(world.admin)

    assert titles() == list(shown_there)
    for concern in read().concerns:
        assert shown_there[concern.title] in browser.get(concern.path).text, concern.title
    for path in re.findall(r'href="(/admin/[^"]+\?[^"]+)"', browser.get("/admin/").text):
        assert browser.get(unescape(path)).status_code == 200, path  # A filter that is refused redirects.


@embedded
def test_a_request_is_the_super_admins_only_if_nobody_else_can_answer_it(world, alice, session):
    lead = world.person("lead", role=Role.GROUP_ADMIN)
    ask_for_credit(alice, world.group)
    assert titles() == []
    ask_for_credit(lead, world.group, for_group=True)
    assert titles() == ["1 request for credit waits for your answer"]
    world.person("dean", role=Role.ORG_ADMIN)
    assert titles() == []


@embedded
def test_capacity_use_and_the_queue(world, alice, session):
    waiting = world.create(alice, name="patient", count=2)
    found = read()
    [a100] = found.capacity

    assert (a100.cards, a100.reserved, a100.free, a100.closed) == (2, 0.5, 1, 0)
    assert {each.label: each.count for each in found.use.figures if each.count} == {"running": 1, "queued": 1}
    assert found.use.longest_queued == [waiting]


@embedded
def test_a_new_site_is_led_through_its_first_steps(world):
    def left():
        return [step.title for step in read().steps if not step.is_done]

    Group.objects.all().delete()
    Offering.objects.update(enabled=False)
    world.run_task("run_doctor")
    assert left() == ["Offer a model of card", "Make a group", "Add people", "Grant credits", "Try a session"]
    assert read().headline == "5 steps still to take"

    Offering.objects.update(enabled=True)
    student = world.person("student", group=world.new_group("Class"))
    assert left() == ["Try a session"]
    world.start(student)
    assert read().headline == "All is well"


@embedded
def test_its_queries_do_not_grow_with_the_site(world, alice, session):
    def grow(numbers):
        for number in numbers:
            cluster, _ = world.add_cluster(f"more{number}", node("up", cards=1), node("down", cards=1))
            cluster.nodes.filter(name="down").update(online=False)
            fencing.fence(watches.of_card(Device.objects.get(node__cluster=cluster, node__name="up")), actor=None)
            ask_for_credit(alice, world.new_group(f"group{number}"))
            world.create(alice, count=2)
        with CaptureQueriesContext(connection) as queries:
            browser.get("/admin/")
        return len(queries)

    browser = world.signed_in(world.admin)
    assert grow([0]) == grow(range(1, 7))
