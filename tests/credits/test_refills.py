from datetime import UTC, datetime, timedelta

import pytest
from django.urls import reverse

from apps.accounts.models import Organization, User
from apps.audit.models import AuditEntry
from apps.credits.models import Transfer
from apps.credits.services import refills
from tests.credits.helpers import act, balance, enrol, give, left, news, watch_credits
from tests.support.world import fresh, micros

pytestmark = [pytest.mark.embedded, pytest.mark.quick]

APRIL = datetime(2030, 4, 1, tzinfo=UTC)


def set_refill(world, scope, amount, mode="top_up", **options):
    refills.set_refill(fresh(scope), amount_micros=micros(amount), mode=mode, actor=world.admin, **options)


def sweep_at(world, moment):
    world.clock.move_to(moment)
    watch_credits()


def months_refilled():
    return [entry.after["month"] for entry in AuditEntry.objects.filter(action="refill.run").order_by("pk")]


@pytest.mark.parametrize(("mode", "expected"), [("top_up", [10, 25]), ("reset", [10, 10])])
def test_a_refill_counts_and_takes_only_the_groups_own_credit(world, lead, student, robotics, mode, expected):
    give(world, lead, world.group, student, 4)
    give(world, lead, world.group, lead, 25)
    body = {"group": world.group.pk, "amount": "10", "mode": mode}
    assert world.api(lead).post("/api/v1/refills", body).json()["next_at"] == "2030-04-01T00:00:00Z"

    sweep_at(world, APRIL)

    assert [left(person, world.group) for person in (student, lead)] == expected
    assert (left(student, robotics), balance(world.group)) == (70, 100 - sum(expected))
    world.assert_sound()


def test_what_is_on_hold_does_not_lapse(world, lead, student):
    give(world, lead, world.group, student, 25)
    set_refill(world, world.group, 10, "reset")
    world.start(student, count=1)

    sweep_at(world, APRIL)

    assert (balance(student), balance(world.group)) == (11, 79)
    world.assert_sound()


@pytest.mark.parametrize(
    ("zone", "midnight"),
    [
        ("Europe/Berlin", datetime(2030, 3, 31, 22, tzinfo=UTC)),  # Its clocks went forward that morning.
        ("Pacific/Kiritimati", datetime(2030, 3, 31, 10, tzinfo=UTC)),
        ("America/Havana", datetime(2037, 11, 1, 4, tzinfo=UTC)),  # Midnight comes again an hour later.
    ],
)
def test_a_refill_happens_once_at_midnight_in_the_organizations_zone(world, lead, zone, midnight):
    Organization.objects.update(time_zone=zone)
    world.clock.move_to(midnight - timedelta(days=5))
    set_refill(world, world.group, 10, "reset")

    counts = []
    for seconds in (-1, 0, 15, 3599, 3600, 86400):
        sweep_at(world, midnight + timedelta(seconds=seconds))
        counts.append(len(months_refilled()))

    assert counts == [0, 1, 1, 1, 1, 1]


def test_a_change_of_zone_neither_repeats_nor_skips_a_month(world, lead):
    set_refill(world, world.group, 10, "reset")
    for zone, moment in [
        ("Asia/Tokyo", APRIL - timedelta(hours=9)),
        ("America/Los_Angeles", APRIL),
        ("America/Los_Angeles", APRIL + timedelta(hours=8)),
        ("America/Los_Angeles", APRIL + timedelta(days=30)),
        ("Asia/Tokyo", APRIL + timedelta(days=30)),
    ]:
        Organization.objects.update(time_zone=zone)
        sweep_at(world, moment)
    assert months_refilled() == ["2030-04", "2030-05"]


def test_after_months_of_downtime_each_level_is_refilled_once_from_the_top(world, student):
    set_refill(world, world.group, 10, "reset")
    set_refill(world, world.organization, 40, "reset")
    set_refill(world, world.organization, 100, "reset", from_above=True)

    for moment in (APRIL, APRIL + timedelta(days=100), APRIL + timedelta(days=101)):
        sweep_at(world, moment)
        assert [balance(holder) for holder in (world.organization, world.group, student)] == [60, 30, 10]

    assert months_refilled() == ["2030-04"] * 3 + ["2030-07"] * 3
    world.assert_sound()


def test_a_groups_refill_from_above_replaces_the_organizations_amount(world):
    other = world.new_group("Robotics", world.organization)
    act(world, world.admin, world.organization, "fund", amount="100")
    set_refill(world, world.organization, 40)
    set_refill(world, other, 5, from_above=True)
    sweep_at(world, APRIL)
    assert (balance(world.group), balance(other)) == (40, 5)


@pytest.mark.parametrize(
    ("remedy", "expected"),
    [("more credit", [0, 60, 60]), ("a lower refill", [0, 50, 50]), ("fewer members", [40, 60, 0])],
)
def test_a_funder_that_falls_short_is_told_once_and_pays_when_it_can(world, lead, student, remedy, expected):
    set_refill(world, world.group, 60, "reset")
    sweep_at(world, APRIL)
    sweep_at(world, APRIL + timedelta(days=1))
    assert (balance(student), news(lead)) == (0, ["The refill of Vision for 2030-04 is waiting"])

    if remedy == "more credit":
        act(world, world.admin, world.group, "fund", amount="20")
    elif remedy == "a lower refill":
        set_refill(world, world.group, 50, "reset")
    else:
        lead.memberships.all().delete()
        world.clock.shift(timedelta(hours=1))
    watch_credits()
    watch_credits()

    assert [balance(holder) for holder in (world.group, student, lead)] == expected
    assert months_refilled() == ["2030-04"]


def test_a_sweep_with_nothing_due_is_cheap(world, lead, django_assert_num_queries):
    set_refill(world, world.group, 10)
    with django_assert_num_queries(6):
        watch_credits()


def fund_a_class(world):
    """Sixty members with 15 each, and 200 in the group's wallet."""
    act(world, world.admin, world.group, "fund", amount="1100")
    people = enrol(world.group, 60)
    act(world, world.admin, world.group, "grant", everyone=True, amount="15")
    return people


def test_a_reset_that_cannot_be_paid_takes_nothing_and_later_happens_whole(world):
    people = fund_a_class(world)
    set_refill(world, world.group, 25, "reset")

    sweep_at(world, APRIL)
    assert ({balance(person) for person in people}, balance(world.group)) == ({15}, 200)
    assert not Transfer.objects.filter(kind="take_back").exists()
    assert news(people[0]) == ["Vision granted 15.00 credits"]

    act(world, world.admin, world.group, "fund", amount="400")
    watch_credits()
    assert ({balance(person) for person in people}, balance(world.group)) == ({25}, 0)
    world.assert_sound()


def test_saving_a_refill_warns_of_the_shortfall(world):
    fund_a_class(world)
    body, client = {"group": world.group.pk, "amount": "25", "mode": "reset"}, world.signed_in(world.admin)

    saved = world.api(world.admin).post("/api/v1/refills", body).json()
    page = client.post(
        reverse("set_refill", args=[world.group.pk]), {"amount_micros": "30", "mode": "reset"}, follow=True
    )

    assert saved["shortfall"] == "400.000000"
    assert "Vision is 700.00 credits short of paying its refills" in page.text


def test_the_shortfall_counts_the_refill_from_above_and_the_funders_other_refills(world, lead, student):
    set_refill(world, world.group, 60, "reset")
    assert refills.shortfall_micros(world.group) == micros(20)
    set_refill(world, world.organization, 130)
    set_refill(world, world.new_group("Robotics", world.organization), 5, from_above=True)
    assert [refills.shortfall_micros(scope) for scope in (world.group, world.organization)] == [0, micros(35)]


def test_an_organization_that_falls_short_takes_nothing_and_its_groups_refills_go_ahead(world, lead, student):
    set_refill(world, world.organization, 500, "reset")
    set_refill(world, world.group, 10, "reset")
    sweep_at(world, APRIL)
    assert [balance(holder) for holder in (world.organization, world.group, student)] == [0, 80, 10]
    assert months_refilled() == ["2030-04"]


def test_members_are_shown_a_reset_beforehand(world, lead, student):
    give(world, lead, world.group, student, 4)
    set_refill(world, world.group, 10, "reset")
    assert "goes back, and you start again with 10.00" in world.signed_in(student).get("/wallet/").text


def test_a_lead_is_not_shown_what_the_organization_lacks(world, lead, dean):
    body = {"group": world.group.pk, "from_above": True, "amount": "500", "mode": "top_up"}
    path = f"/api/v1/refills/{world.api(dean).post('/api/v1/refills', body).json()['id']}"
    assert [world.api(admin).get(path).json()["shortfall"] for admin in (dean, lead)] == ["400.000000", None]


def test_a_disabled_members_credit_lapses_too_and_counts_towards_the_reset(world, lead, student):
    give(world, lead, world.group, student, 15)
    User.objects.filter(pk=student.pk).update(is_active=False)
    set_refill(world, world.group, 100, "reset")
    forecast = refills.shortfall_micros(world.group)

    sweep_at(world, APRIL)

    assert (forecast, left(student, world.group), left(lead, world.group)) == (0, 0, 100)
