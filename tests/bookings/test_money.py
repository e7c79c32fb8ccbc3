"""What a booking holds and costs."""

from datetime import timedelta

import pytest

from apps.accounts.models import Membership
from apps.catalog.models import Offering
from apps.credits import services as credits
from apps.credits.models import Transfer
from apps.credits.services import delegation
from apps.reports.services.budgets import set_budget
from apps.sessions.invariants import all_breaches
from tests.bookings.helpers import ask, at, book, cancel, live_until, notices, refusal, skip_to, sweep
from tests.support.world import fresh, micros, state, wallet

pytestmark = pytest.mark.embedded


def money(user):
    return wallet(user).balance_micros / 1e6, wallet(user).held_micros / 1e6


def test_it_holds_the_most_that_it_can_cost_and_unused_time_costs_the_set_part(world, alice):
    booking = book(world, alice, "10:00", "11:00", day=0, count=2)
    assert money(alice) == (100, 4 + 2)  # And what a session needs in order to start.
    Offering.objects.update(hourly_rate_micros=micros(40))
    world.limit(unused_booking_percent=100)
    skip_to(world, at("09:59", 0))
    assert (state(booking), money(alice), len(notices(alice, "is about to begin"))) == ("open", (100, 4), 1)
    Offering.objects.update(hourly_rate_micros=micros(4))

    live_until(world, at("10:15", 0))
    session = world.start(alice, count=1)
    live_until(world, at("10:45", 0))
    world.ask("pause", session)
    live_until(world, at("11:05", 0))

    shown = world.api(alice).get(f"/api/v1/bookings/{booking.pk}").data
    assert (shown["state"], shown["used_gpu_hours"], shown["unused_gpu_hours"]) == ("finished", 0.5, 1.5)
    assert (float(shown["cost"]), shown["held"], money(alice)) == (3, None, (100 - 3 - 2, 0))
    bill = world.signed_in(alice).get("/reports/me/bill.csv")
    assert [line.split(",")[2:4] for line in bill.getvalue().decode().splitlines() if "bkg_" in line] == [
        ["booking", "3.000000"]
    ]
    total = world.api(alice).get("/api/v1/reports/me").data["total"]
    assert [float(total[name]) for name in ("credits", "booking_credits", "storage_credits")] == [5, 3, 0]


def test_whoever_can_just_afford_a_booking_can_start_in_it_and_spend_all_their_credit_there(world):
    poor = world.person("poor", balance=3)
    assert refusal(ask(world, poor, "09:00", "10:30", day=0)) == (402, "insufficient_credit")
    booking = book(world, poor, "09:00", "10:00", day=0)

    session = world.start(poor, count=1)
    live_until(world, at("09:40", 0))

    assert (state(session), fresh(booking).cost_micros) == ("running", 0)


def test_a_no_show_is_released_on_the_minute_and_pays_only_until_then(world, alice, bob):
    booking = book(world, alice, "09:00", "15:00", day=0, count=2)
    waiting = world.create(bob, count=1)

    live_until(world, at("09:28", 0), step=timedelta(minutes=4))
    assert (state(booking), state(waiting)) == ("open", "queued")
    live_until(world, at("09:32", 0), step=timedelta(minutes=4))

    assert (state(booking), state(waiting), money(alice)) == ("released", "running", (98, 0))
    assert "It cost 2.00 credits" in notices(alice, "was released")[0].body


def test_time_in_which_nobody_could_have_come_is_free_and_no_reason_for_a_release(world, alice):
    booking = book(world, alice, "09:00", "12:00", day=0)

    world.outage(minutes=45)
    world.run_task("poll_clusters")
    sweep(world)
    world.lab.unreachable = True
    live_until(world, at("10:20", 0))
    world.lab.unreachable = False
    set_budget(world.group, amount_micros=0, mode="block", actor=world.admin)
    live_until(world, at("10:55", 0))

    assert (state(booking), fresh(booking).cost_micros) == ("open", 0)
    assert refusal(ask(world, alice)) == (402, "over_budget")


def test_cancelling_early_is_free_and_late_costs_what_staying_away_would(world, alice, lead):
    early, late, by_lead = (book(world, alice, "10:00", "14:00", day=0, share=0.5) for _ in range(3))

    assert cancel(world, alice, early).data["state"] == "cancelled"
    world.advance(minutes=1)
    for _ in range(2):  # A second click changes nothing.
        assert cancel(world, alice, late).status_code == 200
    cancel(world, lead, by_lead)

    assert [fresh(each).cost_micros for each in (early, late, by_lead)] == [0, micros(0.5), 0]
    assert money(alice) == (99.5, 0)
    assert "Cancelled by lead@example.org" in notices(alice, "was cancelled")[0].body


def test_giving_the_rest_back_after_using_it_is_free_and_the_session_goes_on(world, alice):
    booking = book(world, alice, "09:00", "15:00", day=0)
    session = world.start(alice, count=1)
    world.advance(minutes=3)

    assert float(cancel(world, alice, booking).data["cost"]) == 0
    assert state(session) == "running"


def test_a_groups_credit_pays_only_for_its_own_bookings_and_goes_back_when_its_holder_leaves(world, bob):
    carol, robotics = world.person("carol", balance=0), bob.working_groups().get()
    Membership.objects.create(user=carol, group=robotics)
    delegation.fund(world.group, micros(50), actor=world.admin)
    delegation.grant_to(world.group, [carol.pk], micros(50), actor=world.admin)

    refused = ask(world, carol, group=robotics.pk, only_me=True)
    assert refusal(refused) == (402, "insufficient_credit")
    assert "from other groups pay only for work in those groups" in refused.json()["error"]["message"]
    booking = book(world, carol, "09:00", "12:00", day=0, count=2, group=world.group.pk, only_me=True)
    world.grant(carol, 10)
    assert state(world.create(carol, count=1, group=robotics)) == "queued"  # Nor do its cards serve another group.
    live_until(world, at("09:15", 0))
    Membership.objects.filter(user=carol, group=world.group).delete()
    sweep(world)
    world.run_task("watch_credits")

    assert (state(booking), Transfer.objects.get(reference=booking.pk).group_id) == ("cancelled", world.group.pk)
    assert credits.wallet_of(world.group).balance_micros == micros(49)


def test_a_charge_belongs_to_one_month(world, alice):
    world.limit(no_show_seconds=0)
    booking = book(world, alice, starts_at="2030-03-31T23:48", ends_at="2030-04-01T00:06")
    skip_to(world, at("23:45", 21))

    live_until(world, at("00:10", 22), step=timedelta(minutes=4))

    charges = Transfer.objects.charges().filter(reference=booking.pk).order_by("pk")
    assert [(each.period_start.month, each.amount_micros) for each in charges] == [(3, micros(0.4)), (4, micros(0.2))]


def test_check_ledger_notices_a_booking_that_is_out_of_line(world, alice, bob):

    first, second = book(world, alice), book(world, bob)
    rows = type(first).objects.filter(pk=first.pk)
    faults = {
        "booked twice": {"places": second.places},
        "but the ledger has 0": {"charged_micros": 1},
        "holds 5.00, not 4.00": {"starting_micros": 0},
        "which does not stand": {"state": "cancelled", "ended_at": first.created_at},
    }
    for words, changes in faults.items():
        rows.update(**changes)
        assert any(words in breach for breach in all_breaches()), all_breaches()
        rows.update(**{name: getattr(first, name) for name in changes})
