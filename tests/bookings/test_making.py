"""What can be booked, by whom, and who learns of it."""

from datetime import timedelta

import pytest
from django.utils import timezone

from apps.accounts.models import Organization, Role
from apps.fleet.models import Node, NodePool
from apps.sessions.bookings.models import Booking
from tests.bookings.helpers import ask, at, book, cancel, cards_of, refusal
from tests.support.fake_cluster import node
from tests.support.world import micros, wallet

pytestmark = pytest.mark.embedded


def test_two_bookings_never_overlap_and_the_refusal_has_the_nearest_free_slot(world, alice, bob):
    book(world, bob, "10:00", "12:00", count=2, name="Secret project")

    later, earlier = ask(world, alice, "11:00", "12:00"), ask(world, alice, "09:30", "10:30")

    assert refusal(later) == refusal(earlier) == (409, "slot_taken")
    nearest = [each.json()["error"]["details"]["nearest"] for each in (later, earlier)]
    assert [each["starts_at"] for each in nearest] == ["2030-03-11T12:00:00+00:00", "2030-03-11T09:00:00+00:00"]
    assert not any(word in later.content.decode() for word in ("Secret", "bob", "Robotics"))
    assert (wallet(alice).held_micros, Booking.objects.count()) == (0, 1)
    for slot in nearest:
        book(world, alice, **slot)


def test_shares_fill_one_card_first_and_several_cards_are_on_one_node(world, alice, bob):
    world.set_nodes(node("node1", cards=2), node("node2", cards=1))
    halves = [book(world, alice, share=0.5), book(world, bob, share=0.5)]

    assert cards_of(halves[0]) == cards_of(halves[1])
    assert refusal(ask(world, alice, count=3)) == (422, "no_such_hardware")
    assert refusal(ask(world, alice, seats=4)) == (422, "no_such_hardware")
    assert len(cards_of(book(world, alice, seats=2))) == 2


def test_weeks_keep_to_the_organizations_clock_and_their_cards_across_summer_time(world, lead):
    Organization.objects.update(time_zone="Europe/Berlin")
    times = {"starts_at": "2030-03-19T10:00", "ends_at": "2030-03-19T12:00"}

    first = book(world, lead, **times, group=world.group.pk, weeks=4, skip=["2030-04-09"])

    weeks = list(Booking.objects.filter(series=first.pk).order_by("starts_at"))
    assert [f"{each.starts_at:%d %H}-{each.ends_at:%H}" for each in weeks] == ["19 09-11", "26 09-11", "02 08-10"]
    assert weeks[2].slot == "Tue 2 Apr 2030, 10:00 to 12:00 CEST"
    assert len({frozenset(cards_of(each)) for each in weeks}) == 1
    assert cancel(world, lead, weeks[1], following=True).status_code == 200
    assert list(Booking.objects.upcoming()) == [first]


@pytest.mark.parametrize(
    ("start", "end", "second_week"),
    [
        ("2030-03-24T02:30", "2030-03-24T03:00", "31 01:30 for 0:30:00"),  # Clocks skip its start.
        ("2030-03-23T20:00", "2030-03-24T08:00", "30 19:00 for 11:00:00"),  # The night is an hour shorter.
        ("2030-10-20T02:00", "2030-10-20T04:00", "27 00:00 for 3:00:00"),  # Clocks show its start twice.
    ],
)
def test_a_week_in_which_clocks_change(world, alice, start, end, second_week):
    Organization.objects.update(time_zone="Europe/Berlin")
    world.limit(max_booking_days_ahead=366)

    book(world, alice, starts_at=start, ends_at=end, weeks=2)

    second = Booking.objects.latest("starts_at")
    assert f"{second.starts_at:%d %H:%M} for {second.ends_at - second.starts_at}" == second_week


def test_a_series_is_booked_whole_or_not_at_all_and_names_the_weeks_that_are_taken(world, alice, bob):
    book(world, bob, day=8, count=2)

    answer = ask(world, alice, weeks=3)

    assert (refusal(answer), answer.json()["error"]["details"]["taken"]) == ((409, "slot_taken"), ["2030-03-18"])
    assert not alice.bookings.exists()
    quote = ask(world, alice, weeks=3, skip=["2030-03-18"], path="/quote").data
    assert (len(quote["slots"]), float(quote["hold"]), alice.bookings.count()) == (2, 10, 0)


def test_bad_input_is_refused_by_field_and_books_nothing(world, alice, bob):
    Organization.objects.update(time_zone="Europe/Berlin")
    theirs = world.start(bob)
    cases = [
        ("starts_at", {"starts_at": at("08:00", 0)}),
        ("starts_at", {"starts_at": "2030-03-31T02:30", "ends_at": "2030-03-31T05:00"}),
        ("starts_at", {"starts_at": "0001-01-01T00:00:00+14:00"}),
        ("ends_at", {"ends_at": "9999-12-31T23:59:59-12:00"}),
        ("ends_at", {"ends_at": at("09:00")}),
        ("ends_at", {"ends_at": at("10:05")}),
        ("ends_at", {"ends_at": at("10:00", 40)}),
        ("weeks", {"ends_at": at("10:00", 9), "weeks": 2}),
        ("weeks", {"weeks": 54}),
        ("skip", {"weeks": 2, "skip": ["2030-03-12"]}),
        ("skip", {"skip": ["2030-03-11"]}),
        ("seats", {"seats": 0}),
        ("group", {"group": theirs.group_id}),
        ("session", {"session": theirs.pk}),
        ("gpu", {"gpu": None}),
        ("repeat", {"repeat": "weekly"}),
    ]
    for field, body in cases:
        answer = ask(world, alice, **body)
        assert (refusal(answer), list(answer.json()["error"]["details"])) == ((400, "invalid"), [field]), body
    assert not Booking.objects.exists()


def test_by_default_a_member_cannot_book_the_fleet_for_good(world, bob):
    world.set_nodes(*(node(f"node{index}", cards=8) for index in range(2)))

    def limit(answer):
        assert refusal(answer) == (409, "booking_limit")
        return answer.json()["error"]["details"]["limit"]

    assert limit(ask(world, bob, ends_at=at("10:00", 5))) == "hours"
    assert limit(ask(world, bob, weeks=30)) == "days_ahead"
    held = book(world, bob, "10:00", "19:00", count=8)
    assert limit(ask(world, bob, day=6)) == "hours"  # The same week.
    assert limit(ask(world, bob, day=6, group=held.group_id)) == "hours"  # Only a lead has the group's hours.
    book(world, bob, day=8, count=8)
    assert limit(ask(world, bob, "11:00", "13:00", day=8)) == "gpus"
    cancel(world, bob, held)
    book(world, bob, day=6)
    bob.memberships.update(expires_at=at("11:00", 22))
    assert limit(ask(world, bob, day=22)) == "membership"
    world.limit(max_gpu_milli=1000)
    assert refusal(ask(world, bob, day=15, count=2)) == (409, "quota_exceeded")
    world.limit(max_booked_hours=0)
    assert limit(answer := ask(world, bob, day=15)) == "hours"
    assert "turned that off" in answer.json()["error"]["message"]


def test_by_default_a_lead_can_book_a_term_for_sixty_students(world, lead):
    world.set_nodes(*(node(f"node{index}", cards=8) for index in range(2)))
    world.grant(lead, 500)

    first = book(world, lead, day=2, share=0.25, seats=60, weeks=14, group=world.group.pk)

    assert (len(cards_of(first)), lead.bookings.count()) == (15, 14)
    assert wallet(lead).held_micros == micros(14 * (60 + 0.25))
    world.grant(other := world.person("other", role=Role.GROUP_ADMIN), 500)
    assert refusal(ask(world, other, "10:00", "17:00", day=3, seats=15, group=world.group.pk)) == (409, "booking_limit")


def test_nobody_books_another_teams_pool_and_a_newcomer_gets_a_group_of_their_own(world, alice, bob):
    world.set_nodes(node("node1", cards=1), node("node2", cards=1))
    Node.objects.filter(name="node2").update(pool=NodePool.objects.create(name="Vision's", group=world.group))
    newcomer = world.person("newcomer", role=None)

    assert book(world, newcomer).group == newcomer.personal_group
    assert refusal(ask(world, bob)) == (409, "slot_taken")
    assert book(world, alice).node_ids == {Node.objects.get(name="node2").pk}
    assert refusal(ask(world, world.person("guest", role=Role.GUEST), group=world.group.pk)) == (403, "forbidden")


def test_others_bookings_are_only_numbers(world, alice, lead, bob):
    own, shared = book(world, alice, share=0.5), book(world, lead, "11:00", "13:00", group=world.group.pk)
    private = book(world, lead, day=2, group=world.group.pk, only_me=True)
    world.start(bob, count=1)

    def listed(user):
        return {each["id"] for each in world.api(user).get("/api/v1/bookings?upcoming=true").data["results"]}

    assert [listed(user) for user in (bob, alice, lead)] == [
        set(),
        {own.pk, shared.pk},
        {own.pk, shared.pk, private.pk},
    ]
    assert refusal(cancel(world, alice, shared)) == (403, "forbidden")
    (model,) = world.api(bob).get("/api/v1/bookings/calendar?days=2").data["results"]
    assert [(each["starts_at"][8:16], each["free"], each["booked"]) for each in model["times"]] == [
        ("10T09:00", "1.000", "0.000"),  # What runs can be booked over only with notice.
        ("10T21:00", "2.000", "0.000"),
        ("11T10:00", "1.500", "0.500"),
        ("11T11:00", "0.500", "1.500"),
        ("11T12:00", "1.000", "1.000"),
        ("11T13:00", "2.000", "0.000"),
    ]
    assert model["times"][-1]["ends_at"][:16] == f"{timezone.now() + timedelta(days=2):%Y-%m-%dT%H:%M}"
