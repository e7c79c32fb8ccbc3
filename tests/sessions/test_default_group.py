"""Where work runs when no group is named."""

import pytest

from apps.accounts.models import Membership, Role
from apps.sessions.models import Session
from tests.pages.reading import Page, submit, visit

pytestmark = pytest.mark.embedded

NEW = "/sessions/new/"


def start(world, person, **fields):
    return world.api(person).post("/api/v1/sessions", {"name": "work", **fields}).json()


def test_it_is_that_of_the_latest_session(world):
    speech = world.new_group("Speech")
    person = world.person("person", group=speech)
    start(world, person)
    Membership.objects.create(user=person, group=world.group)
    assert start(world, person)["group"] == speech.pk
    start(world, person, group=world.group.pk)
    assert start(world, person)["group"] == visit(world.signed_in(person), NEW).answers["group"] == world.group.pk


@pytest.mark.parametrize("role", [Role.MEMBER, Role.GUEST])
def test_being_added_somewhere_leaves_a_group_of_ones_own_as_it_is(world, role):
    loner = world.person("loner", role=None)
    own = start(world, loner)["group"]
    Membership.objects.create(user=loner, group=world.group, role=role)
    submit(world.signed_in(loner), NEW)
    assert start(world, loner)["group"] == start(world, loner, group="own")["group"] == own
    assert Session.objects.filter(group=own).count() == 4


def test_with_several_groups_and_no_history_the_api_and_the_form_ask(world, alice):
    speech = world.new_group("Speech")
    Membership.objects.create(user=alice, group=speech)
    error = start(world, alice)["error"]
    assert error["code"] == "group_needed"
    assert error["details"]["choices"] == [{"id": group.pk, "name": group.name} for group in (world.group, speech)]
    job = world.api(alice).post("/api/v1/jobs", {"command": ["true"]})
    assert job.json()["error"]["code"] == "group_needed"
    assert "Group: Choose one." in Page(submit(world.signed_in(alice), NEW))
    assert not Session.objects.exists()


def test_once_the_latest_group_is_lost_even_the_only_other_is_not_picked_silently(world, alice):
    start(world, alice)
    alice.memberships.update(group=world.new_group("Speech"))
    assert "latest session. Say which one this is for: Speech (grp_" in start(world, alice)["error"]["message"]
    submit(world.signed_in(alice), NEW)
    assert Session.objects.count() == 1


@pytest.mark.parametrize("how", ["api", "page"])
def test_someone_left_with_no_group_chooses_one_of_their_own(world, alice, how):
    start(world, alice)
    alice.memberships.all().delete()
    assert start(world, alice)["error"]["details"]["choices"] == [{"id": "own", "name": "A group of your own"}]
    if how == "api":
        start(world, alice, group="own")
    else:
        submit(world.signed_in(alice), NEW, group="own")
    assert Session.objects.first().group.personal_for == alice


def test_a_form_opened_before_a_removal_starts_nothing_elsewhere(world, alice):
    Membership.objects.create(user=alice, group=(speech := world.new_group("Speech")))
    client = world.signed_in(alice)
    answers = {**visit(client, NEW).answers, "group": speech.pk}
    speech.memberships.all().delete()
    assert "Select a valid choice." in Page(client.post(NEW, answers))
    assert not Session.objects.exists()
