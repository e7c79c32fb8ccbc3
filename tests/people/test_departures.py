"""What Remove, Leave and Disable say beforehand, and whom they are offered to."""

import pytest
from django.urls import reverse

from apps.accounts.models import Membership, Role
from apps.credits import services as credits
from apps.credits.services import grants
from apps.people.services import lifecycle
from tests.pages.reading import Page, visit
from tests.storage.scene import Scene
from tests.support.world import micros, state, wallet

pytestmark = [pytest.mark.quick, pytest.mark.embedded]


def ask_to_remove(world, client, *people):
    ids = Membership.objects.filter(user__in=people, group=world.group).values_list("pk", flat=True)
    return Page(client.post(reverse("remove_people", args=[world.group.pk]), {"member": list(ids)}, follow=True))


def test_remove_says_what_becomes_of_sessions_files_and_credit_and_the_person_is_told(world, alice):
    scene, purse = Scene(world), credits.wallet_of(world.group)
    credits.grant([purse], micros(30), actor=world.admin)
    grants.hand_out(purse, dict.fromkeys([wallet(alice), wallet(scene.student)], micros(7)), note="", actor=scene.lead)
    elsewhere = world.new_group("Speech")
    Membership.objects.create(user=alice, group=elsewhere)
    scene.personal(alice, group=world.group)
    here, there = world.start(alice, group=world.group), world.start(alice, group=elsewhere)
    client = world.signed_in(scene.lead)

    page = ask_to_remove(world, client, alice)
    assert "1 session will pause." in page
    assert "Their files are kept: 1 workspace and 1 personal volume" in page
    assert "7.00 unused credits go back to the group" in page

    client.post(reverse("remove_people", args=[world.group.pk]), page.answers)
    world.advance(minutes=1)
    world.advance(minutes=1)
    world.run_task("watch_credits")
    assert (state(here), state(there), wallet(alice).balance_micros) == ("paused", "running", micros(100))
    assert "You can still download" in alice.notifications.get(title="You were removed from Vision").body


def test_the_last_admin_is_refused_before_being_asked(world, alice, lead):
    page = ask_to_remove(world, world.signed_in(lead), alice, lead)
    assert "That would leave Vision without an admin." in page
    assert "confirmation" not in page.values_of("id")


def test_disabling_is_offered_only_where_it_is_allowed_and_says_what_it_stops(world, alice, dean):
    outsider, banned = world.person("outsider"), world.person("banned")
    Membership.objects.create(user=outsider, group=world.new_group("Elsewhere"), role=Role.MEMBER)
    lifecycle.update_person(banned, {"is_active": False}, actor=world.admin)
    client = world.signed_in(dean)

    def page_of(user):
        return visit(client, reverse("edit_membership", args=[user.memberships.get(group=world.group).pk]))

    assert "Disable account" in page_of(alice)
    for user, why in [(outsider, "Only a super_admin can disable"), (banned, "A super_admin disabled this account")]:
        page = page_of(user)
        assert ("Disable account" in page, "Enable account" in page, why in page) == (False, False, True)

    session, _token = world.start(alice), world.api(alice)
    page = visit(client, path := reverse("disable_person", args=[alice.pk]))
    assert all(words in page for words in ("1 session will pause at once", "1 API token will be revoked"))
    client.post(path)
    assert (state(session), alice.tokens.filter(revoked_at=None).count()) == ("pausing", 0)


def test_deleting_a_group_is_offered_only_once_it_has_no_members(world, alice, dean):
    groups, client = [world.group, world.new_group("Empty", world.organization)], world.signed_in(dean)
    pages = [visit(client, reverse("manage_people", args=[group.pk])) for group in groups]
    assert ["Delete group" in page for page in pages] == [False, True]


@pytest.mark.parametrize("past", ["session", "credit"])
def test_deleting_a_group_is_not_offered_where_its_past_would_stop_it(world, dean, past):
    group, client = world.new_group("Over", world.organization), world.signed_in(dean)
    if past == "session":
        world.create(world.person("bob", group=group))
        group.memberships.all().delete()
    else:
        world.api(world.admin).post(f"/api/v1/credits/{group.pk}/fund", {"amount": "5"})
    assert "Delete group" not in visit(client, reverse("manage_people", args=[group.pk]))
    assert "is still used by" in client.post(reverse("delete_group", args=[group.pk]), follow=True).text
