"""A class's seats and its people's workspaces, on storage that ties a workspace to its node."""

from collections import Counter

import pytest

from apps.sessions.bookings.homes import unseated
from apps.sessions.models import Session
from tests.bookings.helpers import at, book, cards_of, cards_under, skip_to
from tests.support.fake_cluster import node
from tests.support.world import fresh, state


@pytest.fixture
def nodes(world):
    world.lab.node_local_storage = True
    world.set_nodes(*(node(f"node{number}", cards=1) for number in range(1, 5)))
    return dict(world.cluster.nodes.values_list("pk", "name"))


def work_at_home(world, name):
    session = world.start(world.person(name), share=0.5)
    world.run_task("locate_workspace", session.pk)
    return world.ask("pause", session)


def test_students_who_first_start_at_home_one_by_one_can_all_take_a_seat(world, lead, nodes):
    booking = book(world, lead, "20:00", "21:00", day=0, share=0.5, seats=4, group=world.group.pk)

    sessions = [work_at_home(world, name) for name in ("ada", "ben", "cat", "dan")]

    assert Counter(each.workspace_nodes[0] for each in sessions) == {nodes[pk]: 2 for pk in booking.node_ids}
    skip_to(world, at("19:55", 0))
    assert all(cards_under(world.ask("resume", each)) <= cards_of(booking) for each in sessions)


@pytest.mark.embedded
def test_a_first_start_never_waits_for_the_seats_nodes_and_the_seats_then_follow_it(world, lead, bob, nodes):
    booking = book(world, lead, day=2, share=0.5, seats=2, group=world.group.pk)
    hogs = {each.runs.get().node_id: each for each in (world.start(bob, count=1) for _ in nodes)}
    (spare,) = sorted(nodes.keys() - booking.node_ids)[:1]
    world.ask("pause", hogs[spare])

    session = work_at_home(world, "ada")
    world.run_task("tidy_classes")

    assert session.workspace_nodes == [nodes[spare]]
    assert (spare in fresh(booking).node_ids, len(places := fresh(booking).places)) == (True, 2)
    world.run_task("tidy_classes")
    assert fresh(booking).places == places


@pytest.mark.embedded
def test_seats_stay_if_others_have_booked_the_node_with_the_files(world, lead, bob, nodes):
    booking = book(world, lead, share=0.5, seats=2, group=world.group.pk)
    theirs = book(world, bob)
    Session.objects.filter(pk=work_at_home(world, "ada").pk).update(workspace_nodes=[nodes[min(theirs.node_ids)]])

    world.run_task("tidy_classes")

    assert (fresh(booking).places, fresh(theirs).places) == (booking.places, theirs.places)


@pytest.mark.embedded
def test_those_with_the_least_choice_are_seated_first():
    homes = {frozenset("ab"): 1, frozenset("a"): 2}

    assert [unseated(homes, Counter(seats)) for seats in ("aab", "aaa", "abb", "ccc")] == [0, 0, 1, 3]


@pytest.mark.embedded
def test_a_leads_calendar_counts_cards_whose_work_can_be_parked_from_an_hour_ahead(world, lead, alice, bob):
    world.set_nodes(node("node1", cards=1))
    world.park_here()
    assert state(world.start(bob, count=1)) == "running"

    def first_free(user):
        (model,) = world.api(user).get("/api/v1/bookings/calendar?days=1").json()["results"]
        return next(each["starts_at"][11:16] for each in model["times"] if each["whole_cards_free"])

    assert (first_free(lead), first_free(alice)) == ("10:00", "21:00")
