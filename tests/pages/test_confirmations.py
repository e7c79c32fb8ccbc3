"""What a confirmation says is what then happens."""

import pytest
from django.urls import reverse

from apps.accounts.models import Role
from apps.catalog.models import Offering
from apps.clusters.services import maintenance
from apps.fleet.models import Node, NodePool
from apps.fleet.services import nodes
from apps.sessions.models import Job
from apps.sessions.services import lifecycle, pools
from tests.pages.reading import Page, visit
from tests.pages.work import submit
from tests.support.fake_cluster import node
from tests.support.forms import act
from tests.support.world import fresh, micros, state

pytestmark = [pytest.mark.quick, pytest.mark.embedded]


def question(client, verb, row):
    return visit(client, reverse(f"{verb}_{row._meta.model_name}", args=[row.pk]), follow=True)


def confirm(world, client, verb, row):
    page = Page(client.post(reverse(f"{verb}_{row._meta.model_name}", args=[row.pk]), follow=True))
    world.settle()
    world.run_task("release_jobs")
    return page


def dedicate(world, closed):
    pools.assign(closed, NodePool.objects.create(name="Pool", group=world.new_group("Others")), actor=None)


@pytest.mark.parametrize(
    ("close", "why"),
    [
        (lambda world, closed: nodes.cordon(closed, actor=None), "node1 takes no new sessions just now."),
        (dedicate, "node1 is now dedicated to another group."),
    ],
)
def test_a_restart_on_a_closed_node_is_refused_or_says_that_it_moves(world, alice, client, close, why):
    session = world.start(alice, count=1)
    close(world, Node.objects.get())
    assert f"restart-{session.pk}" not in visit(client, session.get_absolute_url()).values_of("id")
    for page in (question(client, "restart", session), confirm(world, client, "restart", session)):
        assert f"{why} No other node has room for it" in page
    assert (state(session), session.runs.count()) == ("running", 1)

    world.set_nodes(node("node1", cards=2), node("node2", cards=1))
    page = question(client, "restart", session)
    assert f"It gives up its place. {why}" in page
    assert "same hardware" not in page
    confirm(world, client, "restart", session)
    assert (state(session), world.lab.pod_of(session).spec.node) == ("running", "node2")


@pytest.mark.parametrize("spot", [False, True])
def test_a_restart_on_a_full_node_keeps_its_cards_at_the_price_that_it_names(world, alice, client, spot):
    session = world.start(alice, count=2, spot=spot)
    Offering.objects.update(hourly_rate_micros=micros(10))
    page = question(client, "restart", session)
    confirm(world, client, "restart", session)
    price = fresh(session).price.hourly_micros / 1e6
    assert f"on the same hardware, at today’s price of {price:.2f} credits/h" in page
    assert (state(session), session.runs.count()) == ("running", 2)


def test_pausing_on_a_node_that_is_now_anothers_says_that_there_is_no_way_back(world, alice, client):
    session = world.start(alice)
    assert "resuming may mean a wait" in question(client, "pause", session)
    dedicate(world, Node.objects.get())
    assert "It could not be resumed. Every node" in question(client, "pause", session)


def test_an_owner_is_told_if_the_node_closes_while_the_restart_is_under_way(world, alice):
    session = world.start(alice)
    lifecycle.restart(session, actor=alice)
    nodes.cordon(Node.objects.get(), actor=None)
    world.settle()
    assert alice.notifications.get().title == "“work” could not restart where it was"


def test_terminating_promises_a_restore_only_where_there_will_be_one(world, alice, client):
    ran = world.start(alice, count=2)
    never_started = world.create(alice, count=1)
    for session in (never_started, ran):
        is_promised = "it can be restored" in question(client, "terminate", session)
        confirm(world, client, "terminate", session)
        assert is_promised == fresh(session).can_restore == (session == ran)


@pytest.mark.parametrize("verb", ["pause", "terminate"])
def test_the_jobs_that_are_named_are_the_jobs_that_are_cancelled(world, alice, client, verb):
    first = submit(world, alice, name="first")
    submit(world, alice, name="grid", array="1-2", session=first.session_id)
    submit(world, alice, name="report", after=[first.pk])
    lead = world.signed_in(world.person("lead", role=Role.GROUP_ADMIN))

    page, leads = question(client, verb, first.session), question(lead, verb, first.session)
    assert "3 jobs are cancelled: “first”, what is left of the sweep “grid”." in page
    assert "What was to run afterwards is cancelled too: 1 job." in page
    assert "3 jobs are cancelled." in leads
    assert "grid" not in leads
    confirm(world, client, verb, first.session)
    assert Job.objects.filter(state="cancelled").count() == 4


def test_a_job_that_waits_for_a_pause_survives_one_but_not_a_termination(world, alice, client):
    awaited, session = submit(world, alice), world.ask("pause", world.start(alice))
    held = submit(world, alice, name="later", session=session.pk, after=[awaited.pk])
    world.ask("resume", session)
    assert "1 job is waiting to run in it" in question(client, "pause", session)
    confirm(world, client, "pause", session)
    assert state(held) == "queued"
    assert "1 job is cancelled: “later”." in question(client, "terminate", session)
    confirm(world, client, "terminate", session)
    assert state(held) == "cancelled"


def test_an_admin_who_pauses_one_job_of_a_sweep_reads_that_the_rest_stop_and_its_files_go(world, alice):
    sweep, browser = submit(world, alice, array="1-3%1"), world.signed_in(world.admin)
    throwaway = sweep.jobs.get(state="running").session
    page = act(browser, "gpu_sessions_session", "pause", throwaway.pk)
    assert "2 jobs are cancelled while still waiting" in page
    assert "Its workspace is erased" in page
    assert state(throwaway) == "running"

    act(browser, "gpu_sessions_session", "pause", throwaway.pk, reviewed="yes")
    world.settle()
    assert ([job.state for job in sweep.jobs.all()], state(throwaway)) == (["cancelled"] * 3, "terminated")


@pytest.mark.parametrize("discard", [False, True])
def test_stopping_a_job_says_whether_its_session_goes_with_it(world, alice, client, discard):
    job = submit(world, alice, discard_workspace=discard)
    page = question(client, "cancel", job)
    confirm(world, client, "cancel", job)
    assert ("Its session is terminated" in page, "Files and logs are kept" in page) == (discard, not discard)
    assert state(job.session) == ("terminated" if discard else "paused")


def test_a_session_that_is_paused_on_its_way_off_a_node_no_longer_says_that_it_resumes(world, alice, client):
    session = world.start(alice)
    world.lab.slow_to_stop = True
    maintenance.drain(Node.objects.get(), actor=None)
    world.advance(minutes=1)
    assert "resumes by itself" in fresh(session).reason
    world.lab.slow_to_stop = False
    confirm(world, client, "pause", session)
    world.advance(minutes=1)
    assert (state(session), fresh(session).reason) == ("paused", "Paused by its owner.")
