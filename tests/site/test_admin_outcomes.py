"""What the admin says has happened, or why it cannot."""

import re
from datetime import timedelta
from html import unescape

import pytest
from django.apps import apps
from django.contrib import admin
from django.db import models
from django.test import RequestFactory
from django.urls import reverse
from django.utils import timezone

from apps.accounts.models import Group, Membership, User
from apps.accounts.services import issue_token
from apps.audit import in_use
from apps.audit.models import AuditEntry
from apps.catalog.models import Image, Policy, Preset
from apps.credits.models import SYSTEM_WALLET_ID
from apps.fleet.models import Node, NodePool
from apps.sessions.services import lifecycle
from apps.sessions.states import MOVING_CAUSES, ParkCause, StopCause
from tests.pages.reading import Page
from tests.support.forms import OpenForm, act
from tests.support.world import fresh, wallet

pytestmark = pytest.mark.embedded


@pytest.fixture
def browser(world):
    return world.signed_in(world.admin)


def path_of(row, view):
    return reverse(f"admin:{row._meta.app_label}_{row._meta.model_name}_{view}", args=[row.pk])


def said(page):
    return [(level, unescape(text)) for level, text in re.findall(r'<li class="(success|warning|error)">([^<]*)', page)]


def do(browser, row, action, *others, **form):
    table, ids = f"{row._meta.app_label}_{row._meta.model_name}", [each.pk for each in (row, *others)]
    return said(act(browser, table, action, *ids, answered="yes", reviewed="yes", post="yes", **form))


def test_a_confirmation_is_headed_by_the_action_that_it_confirms(browser):
    asked = act(browser, "fleet_node", "drain", Node.objects.get().pk)
    assert ("<h1>Drain</h1>" in asked, 'class="default" value="Drain"' in asked) == (True, True)


def test_the_button_that_cancels_bookings_differs_from_the_link_that_goes_back(browser):
    asked = act(browser, "bookings_booking", "cancel", "bkg_gone")
    assert 'class="default" value="Cancel these bookings"' in asked


def test_a_refused_deletion_names_what_is_in_the_way_and_how_to_clear_it(world, browser, alice):
    pool = NodePool.objects.create(name="Pilot", group=world.group)
    response = browser.get(path_of(world.group, "delete"))
    page = Page(response)

    assert re.search(r"1 membership: alice@example.org as member.*1 node pool: Pilot", page.text)
    assert "Remove these people. Dedicate the pool to someone else, or delete it. Then it can" in page.text
    assert any("/fleet/nodepool/npl" in link for link in page.values_of("href"))
    assert 'value="Delete"' not in response.text

    pool.delete()
    Membership.objects.all().delete()
    deleted = browser.post(path_of(world.group, "delete"), {"post": "yes"}, follow=True)
    assert ([level for level, _ in said(deleted.text)], Group.objects.count()) == (["success"], 0)


def test_nobody_is_sent_to_clear_the_way_when_history_stays_in_it(world, browser, alice):
    world.start(alice, name="thesis")
    page = Page(browser.get(path_of(world.group, "delete"))).text
    assert ("1 session: thesis" in page, "its bills stay whole" in page, "Then it can" in page) == (True, True, False)


def test_what_is_never_deleted_says_what_to_do_instead(world, browser, alice):
    session = world.start(alice)
    for row, advice in [
        (alice, "Disable the account instead."),
        (world.cluster, "Deregister it instead"),
        (Policy.objects.get(), "Empty its fields"),
        (session, "Terminate it instead"),
        (session.runs.get(), "gShare keeps this record itself"),
        (wallet(alice), "Deduct its credits instead."),
    ]:
        for response in (browser.get(path_of(row, "delete")), browser.post(path_of(row, "delete"), {"post": "yes"})):
            assert (response.status_code, advice in response.text, "permission" in response.text) == (403, True, False)
        assert fresh(row)


def test_deleting_several_deletes_those_that_can_be_and_explains_the_rest(world, browser, alice):
    world.start(alice, name="thesis")
    spare = Preset.objects.create(name="Spare", cpu_millis=1, memory_mib=128)
    asked = act(browser, "catalog_preset", "delete_selected", world.preset.pk, spare.pk)
    assert re.search(r"Small.* is still in use.*thesis.*Stop offering.*Only this will be.*Spare", asked, re.DOTALL)

    success, (level, refusal) = do(browser, world.preset, "delete_selected", spare)
    assert (success, level, "1 session (thesis)" in refusal) == (("success", "Deleted 1 preset."), "error", True)
    assert list(Preset.objects.all()) == [world.preset]
    assert "always a global policy" in do(browser, Policy.objects.get(), "delete_selected")[0][1]


def test_a_persons_own_image_can_be_deleted_while_a_session_has_it(world, browser, alice):
    session = world.start(alice)
    Image.objects.update(owner=alice, is_default=False)
    assert 'value="Delete"' in browser.get(path_of(session.image, "delete")).text
    assert do(browser, session.image, "delete_selected") == [("success", "Deleted 1 image.")]


def test_whatever_can_be_in_a_deletions_way_has_advice(world):
    request = RequestFactory().get("/")
    request.user = world.admin
    for label in [*in_use._CLEARED_BY, *in_use._INSTEAD, *in_use._NOUNS]:
        assert apps.get_model(label)._meta.label == label
    for model, page in admin.site._registry.items():
        relations = [each for each in model._meta.get_fields(include_hidden=True) if each.auto_created]
        users = {each.related_model for each in relations if getattr(each, "on_delete", None) is models.PROTECT}
        if page.has_delete_permission(request) and {each._meta.label for each in users} - in_use._CLEARED_BY.keys():
            assert model._meta.label in in_use._INSTEAD


def test_an_action_is_a_success_once_and_says_so_when_there_is_nothing_to_do(world, browser, alice):
    world.park_here()
    session, noticed = world.start(alice, count=1), world.start(alice)
    node, card = Node.objects.get(), world.a100.devices.get(reserved_slots=0)
    for row, action, form in [
        (card, "fence", {}),
        (card, "return_to_service", {}),
        (session, "park", {}),
        (session, "pause", {}),
        (session, "terminate", {}),
        (session, "restore", {}),
        (noticed, "pause_with_notice", {}),
        (node, "cordon", {}),
        (node, "uncordon", {}),
        (node, "assign", {"pool": NodePool.objects.create(name="Pilot").pk}),
        (world.preset, "disable", {}),
        (world.preset, "enable", {}),
        (issue_token(alice, name="laptop", actor=alice)[0], "revoke", {}),
        (alice, "disable", {}),
    ]:
        assert [level for level, _ in do(browser, row, action, **form)] == ["success"], action
        world.settle()
        [(level, text)] = do(browser, row, action, **form)
        assert (level, text.startswith("There was nothing to do for")) == ("warning", True), action


def test_changing_where_a_session_is_heading_counts_as_done(world, browser, alice):
    world.park_here()
    parking, moving = world.start(alice, count=1), world.start(alice)
    do(browser, parking, "park")
    parking.runs.update(park_cause=ParkCause.IDLE)
    lifecycle.pause(moving, actor=alice)
    moving.runs.update(stop_cause=min(MOVING_CAUSES))

    for session, action in [(parking, "park"), (moving, "pause")]:
        assert [do(browser, session, action)[0][0] for _ in range(2)] == ["success", "warning"]


@pytest.mark.parametrize("cause", [min(MOVING_CAUSES), StopCause.REQUESTED])
def test_a_pause_that_only_cancels_jobs_counts_as_done(world, browser, alice, cause):
    session = world.ask("pause", world.start(alice))
    world.api(alice).post("/api/v1/jobs", {"command": ["sleep", "600"], "session": session.pk})
    world.settle()
    lifecycle.stop(fresh(session), "It has to stop.", actor=None)
    session.runs.unsettled().update(stop_cause=cause)

    assert [do(browser, session, "pause")[0][0] for _ in range(2)] == ["success", "warning"]
    assert session.jobs.get().is_called_off


def test_the_count_is_of_the_rows_that_changed(world, browser):
    fenced, healthy = world.a100.devices.all()
    do(browser, fenced, "fence")
    assert do(browser, fenced, "return_to_service", healthy) == [
        ("success", "Returned 1 card."),
        ("warning", f"There was nothing to do for {healthy}. Only what is out of service can be returned."),
    ]


def test_credits_for_no_wallet_are_refused(browser):
    page = act(browser, "credits_wallet", "grant", SYSTEM_WALLET_ID, answered="yes", amount="5", key="once")
    assert [level for level, _ in said(page)] == ["error"]


def test_an_empty_form_replaces_no_credential(world, browser):
    page = act(browser, "fleet_cluster", "reconnect", world.cluster.pk, answered="yes")
    assert (said(page), "Give a kubeconfig, an API server or both." in page) == ([], True)


def test_checking_a_cluster_says_what_was_found(world, browser):
    [(level, text)] = do(browser, world.cluster, "probe")
    assert (level != "error", text.startswith("Checked lab.")) == (True, True)
    world.lab.unreachable = True
    [(level, text)] = do(browser, world.cluster, "probe")
    assert (level, text.startswith("Checked lab.")) == ("error", True)


def test_a_form_that_changes_nothing_says_so(world, browser, alice):
    entries = AuditEntry.objects.count()
    for row in (alice, world.group, world.preset, world.cluster, Policy.objects.get()):
        assert OpenForm(browser, path_of(row, "change"), having="as_shown").save() is None
        assert [level for level, _ in said(browser.get("/admin/tables/").text)] == ["warning"], row
    assert AuditEntry.objects.count() == entries

    OpenForm(browser, path_of(alice, "change"), having="as_shown").save(name="Alice")
    assert [level for level, _ in said(browser.get("/admin/tables/").text)] == ["success"]
    assert User.objects.get(name="Alice") == alice


@pytest.mark.parametrize(
    ("cordoned", "hours_to_drain", "done"),
    [
        (False, 200, "Called off the drain of"),
        (True, 1, "Uncordoned and called off the drain of"),
        (True, -1, "Uncordoned"),
    ],
)
def test_calling_off_a_drain_says_so(world, browser, cordoned, hours_to_drain, done):
    drain_at = timezone.now() + timedelta(hours=hours_to_drain)
    Node.objects.update(cordoned=cordoned, drain_at=drain_at, drain_mode=Node.DrainMode.values[0])
    assert do(browser, Node.objects.get(), "uncordon") == [("success", f"{done} 1 node.")]


def test_a_list_counts_its_rows_and_offers_to_show_all_only_if_it_hides_some(world, browser):
    path = reverse("admin:fleet_node_changelist")
    whole = Page(browser.get(path))
    assert ("1 node" in whole, "Show all" in whole) == (True, False)
    for narrowed in ({"q": "nothing"}, {"cordoned__exact": 1}):
        assert re.search(r"0 results \(Show all\).* 0 nodes", Page(browser.get(path, narrowed)).text)
    log = Page(browser.get(reverse("admin:audit_auditentry_changelist")))
    assert f"{AuditEntry.objects.count()} audit entries" in log
