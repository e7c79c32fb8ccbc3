"""Limits that leads and org_admins set."""

import math
import random

import pytest
from django.utils import timezone

from apps.accounts.models import Group, Membership, Organization, Role
from apps.catalog.models import RESTRICTABLE, Boost, Policy, Restriction
from apps.catalog.policies import Rulebook, limits_for
from apps.catalog.services.restrictions import copy_to, restrict
from apps.core.errors import Refusal
from apps.fleet.models import Node, NodePool
from apps.reports.services.moves import update_group
from apps.sessions.services import pools
from tests.bookings.helpers import ask, book
from tests.support.fake_cluster import node
from tests.support.world import START, fresh, state

LIMITS = "/api/v1/limits"
embedded = pytest.mark.embedded


@pytest.fixture
def lead(world):
    return world.person("lead", role=Role.GROUP_ADMIN)


@pytest.fixture
def dean(world):
    return world.person("dean", role=Role.ORG_ADMIN)


def refused(world, user, **options):
    with pytest.raises(Refusal) as caught:
        world.create(user, **options)
    return caught.value.message


def error_of(answer):
    return answer.json()["error"]["message"]


def room(limits, name):
    """How much a limit allows, as the code that enforces it reads it."""
    value = getattr(limits, name)
    if value is None:
        return 72 if name == "max_booked_hours" else math.inf
    return math.inf if value == 0 and name.endswith(("timeout_seconds", "runtime_seconds")) else value


def test_whatever_is_stored_and_in_whatever_order_the_strictest_applies(world, alice, lead):
    chance, group, organization = random.Random(23), world.group, world.organization
    subjects = [{"scope": "global"}, {"scope": "organization", "organization": organization}]
    subjects += [{"scope": "group", "group": group}, {"scope": "user", "user": alice}]
    levels = [{"organization": organization, "set_by": "org_admin"}, {"group": group, "set_by": "org_admin"}]
    levels += [{"group": group, "set_by": "group_admin"}]
    elsewhere = world.new_group("Speech")

    def values():
        return {name: chance.choice([None, None, 0, 1, 71, 73, 600, 900]) for name in RESTRICTABLE}

    for _ in range(25):
        for model in (Policy, Restriction, Boost):
            model.objects.all().delete()
        policies = [Policy(**each, **values(), priority=chance.randint(-5, 5)) for each in subjects]
        Policy.objects.bulk_create(chance.sample(policies, chance.randint(0, 4)))
        Boost.objects.create(user=alice, expires_at=START.replace(month=4), extra_gpu_milli=chance.choice([0, 900]))
        unrestricted = Rulebook.for_everyone()
        rows = [Restriction(**each, **values()) for each in chance.sample(levels, chance.randint(1, 3))]
        Restriction.objects.bulk_create(rows)
        rules = Rulebook.for_everyone()

        for person, binding in [(alice, rows), (lead, [row for row in rows if row.set_by == "org_admin"])]:
            before, after = unrestricted.limits_for(person, group), rules.limits_for(person, group)
            assert after == limits_for(person, group)
            for name, value in vars(before).items():
                if name in RESTRICTABLE:
                    stored = [room(row, name) for row in binding if getattr(row, name) is not None]
                    assert room(after, name) == min([room(before, name), *stored]), name
                else:
                    assert getattr(after, name) == value
        assert rules.limits_for(alice, elsewhere) == unrestricted.limits_for(alice, elsewhere)


@embedded
def test_a_leads_limit_counts_only_the_groups_work_and_its_refusal_names_them(
    world, alice, lead, django_assert_num_queries
):
    research = world.new_group("Research", world.organization)
    Membership.objects.create(user=alice, group=research)
    assert world.api(lead).post(LIMITS, {"group": world.group.pk, "max_gpus": "0.25"}).json()["set_by"] == "group_admin"

    world.start(alice, count=1, group=research)
    world.start(alice, share=0.25, group=world.group)
    assert refused(world, alice, share=0.25, group=world.group) == (
        "Your limit for GPUs in Vision is 0.25, with 0.25 in use, and this needs 0.25. "
        "Pause another session first, or ask the leads of Vision to raise the limit."
    )
    world.start(lead, share=0.5)
    with django_assert_num_queries(2):  # As for policies and boosts alone.
        limits_for(alice, world.group)

    lead.memberships.update(expires_at=timezone.now())
    assert limits_for(lead, world.group).max_gpu_milli == 250


@embedded
def test_an_organizations_limit_counts_all_its_groups_in_one_pass_over_the_queue(world, alice, dean):
    research = world.new_group("Research", world.organization)
    Membership.objects.create(user=alice, group=research)
    blocker = world.start(world.person("bob"), count=2)
    world.api(dean).post(LIMITS, {"organization": world.organization.pk, "max_concurrent_sessions": 1})
    waiting = [world.create(alice, count=1, group=group) for group in (world.group, research)]

    world.ask("terminate", blocker)

    assert [state(each) for each in waiting].count("running") == 1
    assert "ask the admins of University" in refused(world, alice, group=research)


@embedded
def test_a_lead_cannot_loosen_anything(world, alice, lead, dean):
    world.limit(max_gpu_milli=2000, idle_timeout_seconds=3600)
    group, api = {"group": world.group.pk}, world.api(lead)
    theirs = world.api(dean).post(LIMITS, group | {"max_gpus": "1"}).json()
    for fields, message in [
        ({"max_gpus": "1.5"}, "The limit is already 1 card, set by the admins of University."),
        ({"idle_timeout_seconds": 3601}, "The limit is already 1 h, set by a super_admin."),
        ({"idle_timeout_seconds": 0}, "greater than or equal to 300"),
        ({"max_booked_hours": 73}, "The limit is already 72"),
        ({"priority": 10}, "There is no such field."),
        ({"max_paused_seconds": 600}, "There is no such field."),
        ({"set_by": "org_admin", "max_gpus": None}, "You cannot set limits in Vision as its org_admin."),
    ]:
        assert message in error_of(api.post(LIMITS, group | fields, format="json"))
    assert api.delete(f"{LIMITS}/{theirs['id']}").status_code == 403
    assert world.signed_in(lead).post(f"/manage/{world.group.pk}/limits/?as=org_admin").status_code == 403
    assert Restriction.objects.count() == 1

    own = api.post(LIMITS, group | {"max_gpus": "0.5", "idle_timeout_seconds": 1800}).json()
    assert api.patch(f"{LIMITS}/{own['id']}", {"set_by": "org_admin"}).status_code == 400
    world.limit(idle_timeout_seconds=600)
    assert api.patch(f"{LIMITS}/{own['id']}", {"max_gpus": None}, format="json").status_code == 200
    assert world.api(alice).get(f"{LIMITS}/in-force?scope={world.group.pk}").json()["limits"] == [
        {"name": "max_gpus", "limit": "1.000", "set_by": "org_admin", "scope": world.group.pk},
        {"name": "idle_timeout_seconds", "limit": "600", "set_by": "super_admin", "scope": None},
        {"name": "max_booked_hours", "limit": "72", "set_by": "super_admin", "scope": None},
    ]


@embedded
def test_the_page_takes_peoples_units_and_a_shorter_runtime_ends_what_runs(world, alice, lead):
    world.limit(max_gpu_milli=8000)
    session, browser, path = world.start(alice), world.signed_in(lead), f"/manage/{world.group.pk}/limits/"
    typed = {"max_gpu_milli": "0.25", "max_runtime_seconds": "30", "max_memory_mib": "2.5"}

    too_many = browser.post(path, typed | {"max_gpu_milli": "9"})
    assert "The limit is already 8 cards, set by a super_admin." in too_many.text
    assert 'value="2.5"' in too_many.text
    page = browser.post(path, typed, follow=True).text

    limits = limits_for(alice, world.group)
    assert (limits.max_gpu_milli, limits.max_runtime_seconds, limits.max_memory_mib) == (250, 1800, 2560)
    assert all(words in page for words in ["0.25 cards", "30 min", "2.5 GiB", "Set by the leads of Vision"])
    world.advance(minutes=35)
    assert state(session) == "paused"


@embedded
def test_bookings_and_storage_count_only_the_groups_too(world, alice):
    research = world.new_group("Research")
    Membership.objects.create(user=alice, group=research)
    restrict(world.group, "group_admin", {"max_booked_hours": 2, "max_storage_gib": 10}, actor=None)
    book(world, alice, group=research.pk)
    world.create(alice, workspace_gib=50, group=research)

    book(world, alice, day=2, group=world.group.pk)
    world.create(alice, workspace_gib=10, group=world.group)

    assert "2 GPU-hours a week in Vision" in error_of(ask(world, alice, day=3, group=world.group.pk))
    message = refused(world, alice, workspace_gib=1, group=world.group)
    assert "Your limit for storage in Vision is 10 GiB" in message
    assert "ask the leads of Vision" in message


def test_an_organization_shares_out_no_more_storage_than_it_has(world, alice, dean):
    Policy.objects.create(scope="organization", organization=world.organization, max_organization_storage_gib=100)
    speech, robots = (world.new_group(name, world.organization) for name in ("Speech", "Robots"))
    bob, api = world.person("bob", group=speech), world.api(dean)

    assert api.post(LIMITS, {"group": world.group.pk, "max_group_storage_gib": 70}).status_code == 201
    assert "Give at most 30 GiB." in error_of(api.post(LIMITS, {"group": robots.pk, "max_group_storage_gib": 31}))
    assert "University has no room for 31 GiB" in refused(world, bob, workspace_gib=31)
    for _ in range(2):
        world.create(bob, workspace_gib=15)
    world.create(alice, workspace_gib=60)
    assert "ask the admins of University" in refused(world, alice, workspace_gib=11)
    world.create(alice, workspace_gib=5)

    Policy.objects.filter(scope="organization").update(max_organization_storage_gib=96)
    assert "University has no room" in refused(world, alice, workspace_gib=2)


@embedded
def test_a_copy_has_both_kinds_of_limit_and_takes_the_share_over(world, alice):
    restrict(world.group, "group_admin", {"max_gpu_milli": 250}, actor=None)
    restrict(world.group, "org_admin", {"max_concurrent_sessions": 1, "max_group_storage_gib": 70}, actor=None)
    before, successor = limits_for(alice, world.group), world.new_group("Vision 2031", world.organization)

    copy_to(world.group, successor, actor=None)

    assert limits_for(alice, successor) == before
    assert sum(Restriction.objects.storage_shares(world.organization.pk).values()) == 70


@embedded
def test_a_pool_is_passed_on_after_a_warning_and_comes_back_with_its_owner(world, alice, dean):
    world.set_nodes(node("node1", cards=2))
    pool = NodePool.objects.create(name="Basement", organization=world.organization)
    Node.objects.update(pool=pool)
    speech, api, path = world.new_group("Speech", world.organization), world.api(dean), f"/api/v1/node-pools/{pool.pk}"
    world.ask("pause", world.start(alice, name="thesis"))
    foreign = world.new_group("Sales")
    Membership.objects.create(user=dean, group=foreign)

    assert "Choose a group of University" in error_of(api.post(f"{path}/pass-on", {"group": foreign.pk}))
    over = Group.objects.create(name="Last term", organization=world.organization, archived_at=START)
    assert "is archived" in error_of(api.post(f"{path}/pass-on", {"group": over.pk, "confirm": True}))
    warning = "Vision loses the use of the workspace of “thesis”"
    assert warning in error_of(api.post(f"{path}/pass-on", {"group": speech.pk}))
    browser, page = world.signed_in(dean), f"/manage/pools/{pool.pk}/pass-on/?group={speech.pk}"
    assert "the workspace of “thesis”" in browser.get(page).text
    assert fresh(pool).passed_to is None

    assert "1 node with 2 cards, for Speech" in browser.post(page, follow=True).text
    world.start(world.person("bob", group=speech), count=1)
    refused(world, alice, count=1)

    update_group(speech, {"organization": None}, actor=world.admin)
    assert fresh(pool).tenant_id == world.organization.pk
    assert api.post(f"{path}/pass-on", {"group": world.group.pk, "confirm": True}).json()["passed_to"] == world.group.pk
    assert pools.change(pool, {"organization": None, "group": foreign}, actor=world.admin).lost_workspaces
    assert fresh(pool).tenant_id == foreign.pk


@embedded
def test_several_bookings_are_no_way_round_a_groups_limit_on_gpus(world, alice):
    Membership.objects.create(user=alice, group=(research := world.new_group("Research")))
    restrict(world.group, "group_admin", {"max_gpu_milli": 250}, actor=None)
    own = {"share": 0.25, "group": world.group.pk, "only_me": True}
    book(world, alice, **own | {"group": research.pk})
    book(world, alice, "10:00", "12:00", **own)
    book(world, alice, "12:00", "13:00", **own)

    assert "would have 0.5 booked. Book less, or ask the leads" in error_of(ask(world, alice, "09:00", "11:00", **own))
    for_the_group = own | {"only_me": False, "seats": 4}
    assert "would have 1 booked. Book less" in error_of(ask(world, alice, "14:00", "15:00", **for_the_group))


@embedded
@pytest.mark.parametrize("scope", ["organization", "group", "user"])
def test_passing_on_a_pool_lets_nobody_onto_shared_nodes_who_is_kept_off_them(world, alice, dean, scope):
    world.set_nodes(node("node1", cards=2), node("node2", cards=2))
    pool = NodePool.objects.create(name="Basement", organization=world.organization)
    Node.objects.filter(name="node1").update(pool=pool)
    subject = {"organization": world.organization, "group": world.group, "user": alice}[scope]
    Policy.objects.create(scope=scope, spill_over=False, **{scope: subject})
    speech, browser = world.new_group("Speech", world.organization), world.signed_in(dean)
    page = f"/manage/pools/{pool.pk}/pass-on/?group={speech.pk}"

    assert all("off the shared nodes" in send(page, follow=True).text for send in (browser.get, browser.post))
    assert fresh(pool).passed_to is None

    Node.objects.filter(name="node2").update(pool=NodePool.objects.create(name="Attic", organization=pool.organization))
    browser.post(page)
    assert fresh(pool).passed_to == speech


@embedded
def test_the_page_says_when_parking_comes_before_the_idle_time(world, lead):
    browser, path = world.signed_in(lead), f"/manage/{world.group.pk}/limits/"
    for idle, park_after, is_sooner in [(3600, None, True), (900, None, False), (3600, 0, False)]:
        world.limit(idle_timeout_seconds=idle, park_after_seconds=park_after)
        page = browser.get(path).text
        assert ("Where parking works" in page, "parked sooner, after 15 min." in page) == (is_sooner, is_sooner)


@embedded
def test_a_group_that_moves_keeps_only_the_limits_of_its_leads(world, alice):
    restrict(world.group, "org_admin", {"max_gpu_milli": 250, "max_group_storage_gib": 70}, actor=None)
    restrict(world.group, "group_admin", {"max_concurrent_sessions": 1}, actor=None)
    update_group(world.group, {"name": "Optics"}, actor=world.admin)
    assert limits_for(alice, fresh(world.group)).max_gpu_milli == 250

    moved = update_group(world.group, {"organization": Organization.objects.create(name="Clinic")}, actor=world.admin)

    assert list(moved.restrictions.values_list("set_by", "max_concurrent_sessions")) == [("group_admin", 1)]
    assert Restriction.objects.storage_shares(moved.organization_id) == {}
