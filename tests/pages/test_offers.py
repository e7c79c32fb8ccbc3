"""No button is offered that would be refused."""

from html.parser import HTMLParser

import pytest
from django.contrib import messages
from django.db import transaction
from django.urls import resolve, reverse

from apps.accounts.models import Membership, Role
from apps.catalog.models import Policy
from apps.fleet.models import Node, NodePool
from apps.fleet.services import nodes
from apps.people.services import memberships
from apps.sessions.models import Session
from apps.sessions.services import billing, lifecycle, pools, sharing
from tests.pages.reading import Page, count_queries, visit
from tests.pages.work import submit
from tests.storage.scene import Scene
from tests.support.world import fresh

pytestmark = [pytest.mark.quick, pytest.mark.embedded]

# What a person would fill in on the page that a button leads to.
ANSWERS = {
    "new_job": {"command": "true"},
    "share_session": {"share": "port", "port-port": 6006, "port-whole_group": "on", "port-hours": 1},
    "ssh_and_ports": {"port": 6006},
    "session_volumes": {},
    "grow_workspace": {"workspace_gib": 30},
}
INCIDENTAL = {"session_log", "grow_workspace"}  # They are pressed too, but come and go for reasons of their own.


class Buttons(HTMLParser):
    """Each as its method, its path and what it sends."""

    def __init__(self, response):
        super().__init__()
        self.found, self._form = [], None
        self.feed(response.text[response.text.index("<main") :])

    def handle_starttag(self, tag, attrs):
        attrs = dict(attrs)
        if tag == "form":
            self._form = attrs.get("method") == "post" and (attrs.get("action", ""), {})
        elif tag == "input" and self._form and attrs["type"] == "hidden":
            self._form[1][attrs["name"]] = attrs.get("value", "")
        elif tag == "button" and self._form:
            own = {attrs["name"]: attrs.get("value", "")} if "name" in attrs else {}
            self.found.append(("post", self._form[0], self._form[1] | own))
        elif tag == "a" and ("button" in attrs.get("class", "") or attrs.get("id") == "grow-workspace"):
            self.found.append(("get", attrs["href"], {}))

    def handle_endtag(self, tag):
        self._form = None if tag == "form" else self._form


def name_of(path):
    return resolve(path.partition("?")[0]).url_name


def press(client, method, path, data):
    """To its end, and then undo it. Return what refused it, if anything did."""
    if method == "get":
        response = client.get(path)
        if response.status_code != 200:
            return f"It answered {response.status_code}."
        if response.streaming or not ('id="confirmation"' in response.text or name_of(path) in ANSWERS):
            return None
        data = Page(response).answers | ANSWERS.get(name_of(path), {})
    with transaction.atomic():
        response = client.post(path, data)
        transaction.set_rollback(True)
    client.cookies.pop("messages", None)
    if response.status_code != 302:
        return Page(response, response.status_code).text
    return [str(each) for each in messages.get_messages(response.wsgi_request) if each.level != messages.SUCCESS]


def offered(client, *paths):
    """Press every button of these pages that is about a session, and return their names."""
    buttons = {}
    for path in paths:
        for method, target, data in Buttons(client.get(path)).found:
            if "ses_" in target or "/sweeps/" in target or "/session-shares/" in target:
                buttons[target.partition("?")[0], data.get("app"), "safe_mode" in data] = method, target, data
    assert {
        target: why for method, target, data in buttons.values() if (why := press(client, method, target, data))
    } == {}
    return {name_of(target).removesuffix("_session") for target, *_ in buttons} - INCIDENTAL


def running(world, alice):
    return world.start(alice, share=0.5)


def paused(world, alice):
    return world.ask("pause", running(world, alice))


def queued(world, alice):
    world.start(world.person("hog"), count=2)
    return world.create(alice, count=1)


def starting(world, alice):
    return world.create(alice, count=1)


def pausing(world, alice):
    lifecycle.pause(session := running(world, alice), actor=alice)
    return session


def parked(world, alice):
    world.park_here()
    return world.park(running(world, alice))


def terminated(world, alice):
    return world.ask("terminate", running(world, alice))


def with_a_job(world, alice):
    return submit(world, alice).session


def throwaway(world, alice):
    return submit(world, alice, array="1-2%1").jobs.get(state="running").session


def given_notice(world, alice):
    billing.pause_with_notice(session := running(world, alice), actor=world.admin)
    return session


def then(begin, change):
    def both(world, alice):
        session = begin(world, alice)
        change(world, alice)
        return session

    both.__name__ = f"{begin.__name__}_{change.__name__}"
    return both


def removed(world, alice):
    memberships.remove_member(Membership.objects.get(user=alice), actor=world.admin)


def over_quota(world, alice):
    Policy.objects.update(max_gpu_milli=100, max_storage_gib=1)


def cordoned(world, alice):
    nodes.cordon(Node.objects.get(), actor=None)


def shut_out(world, alice):
    Session.objects.update(workspace_nodes=["node1"])
    pools.assign(Node.objects.get(), NodePool.objects.create(name="P", group=world.new_group("Others")), actor=None)


STOPS = {"pause", "terminate"}
KEPT = {"files", "share"}
OPEN = {"connect", "ssh_and_ports", *KEPT}
AT_REST = {"terminate", "resize", "session_volumes"}

# How it comes about, what its owner is offered, and what an admin is, where that is something new.
SITUATIONS = [
    (running, {*OPEN, *STOPS, "restart"}, STOPS),
    (queued, {*KEPT, *STOPS, "resize"}, STOPS),
    (starting, {*KEPT, *STOPS}, None),
    (pausing, {*KEPT, "terminate"}, {"terminate"}),
    (paused, {*KEPT, *AT_REST, "resume", "new_job"}, {"terminate"}),
    (parked, {*OPEN, *STOPS, "resume"}, STOPS),
    (terminated, {"files", "restore"}, {"restore"}),
    (with_a_job, {*KEPT, *STOPS, "ssh_and_ports", "new_job"}, None),
    (throwaway, {*KEPT, *STOPS, "ssh_and_ports"}, STOPS),
    (given_notice, {*OPEN, *STOPS}, None),
    (then(running, cordoned), {*OPEN, *STOPS}, None),
    (then(running, removed), {"files", *STOPS}, None),
    (then(paused, removed), {"files", "terminate"}, None),
    (then(paused, shut_out), {"share", *AT_REST}, None),
    (then(parked, over_quota), {*OPEN, *STOPS}, None),
    (then(terminated, over_quota), {"files"}, set()),
]


@pytest.mark.parametrize(("begin", "owners", "admins"), SITUATIONS, ids=[each.__name__ for each, *_ in SITUATIONS])
def test_every_button_that_is_offered_works(world, alice, client, begin, owners, admins):
    page = begin(world, alice).get_absolute_url()
    tab = "/?show=terminated" if "terminated" in begin.__name__ else "/"
    assert offered(client, page, tab) == owners
    if admins is not None:
        lead = world.signed_in(world.person("lead", role=Role.GROUP_ADMIN))
        assert offered(lead, page, reverse("manage_sessions", args=[world.group.pk])) == admins


def test_so_do_those_of_a_guest_of_a_session_and_of_the_admins_above_its_group(world, alice):
    world.park_here()
    session, colleague = running(world, alice), world.person("colleague")
    for port in (0, 6006):
        sharing.share(session, port=port, whole_group=True, actor=alice)
    assert offered(world.signed_in(colleague), "/") == {"connect", "open_shared_port"}
    for admin in (world.admin, world.person("dean", role=Role.ORG_ADMIN)):
        assert offered(world.signed_in(admin), session.get_absolute_url()) == {*STOPS, "park"}


def test_a_sweep_offers_a_retry_only_while_one_would_be_taken(world, alice, client):
    session = paused(world, alice)
    sweep = submit(world, alice, array="1-2", session=session.pk)
    world.ask("pause", session)
    world.run_task("release_jobs")
    assert offered(client, sweep.get_absolute_url()) == {"download_sweep_table", "retry_sweep"}
    world.ask("terminate", session)
    assert "It cannot be retried now. A session that is terminated" in visit(client, sweep.get_absolute_url())


def test_a_former_member_reads_why_and_how_to_get_the_files_even_from_a_stale_page(world, alice, client):
    session = then(paused, removed)(world, alice)
    page = Page(client.post(reverse("resume_session", args=[session.pk]), follow=True))
    assert "Only members of Vision can run sessions in it." in page
    assert "You can no longer work in Vision" in page
    assert "Its files are kept, and you can download them under Files" in page


def test_a_list_says_why_a_session_cannot_resume_with_no_query_for_each(world, alice, client):
    scene = Scene(world)
    volume = scene.personal(alice)
    world.ask("pause", scene.start(alice, volume, share=0.5))
    with_one = count_queries(client, "/")
    for _ in range(3):
        world.ask("pause", scene.start(alice, fresh(volume), share=0.5))
    assert count_queries(client, "/") == with_one
    over_quota(world, alice)
    assert visit(client, "/").text.count("It cannot resume now. Your limit for GPUs") == 4
