"""A group's credit pays only for that group's costs, and comes back when a membership ends."""

from datetime import timedelta

import pytest

from apps.accounts.models import Group, Organization, Role
from apps.accounts.services import personal_group
from apps.credits import services as credits
from apps.credits.models import Hold, Transfer, Wallet
from apps.credits.services import InsufficientCredit
from apps.sessions.services.spending import watch_credits
from tests.credits.helpers import balance, error, give, left, news
from tests.support.world import START, fresh, micros, state, wallet

HOUR = timedelta(hours=1)


def test_it_starts_nothing_in_another_group_and_the_refusal_says_why(world, student, robotics):
    order = {"name": "work", "group": world.group.pk, "gpu": {"offering": world.a100.pk, "count": 1}}

    refusal = error(world.api(student).post("/api/v1/sessions", order))

    assert refusal["code"] == "insufficient_credit"
    assert refusal["message"].endswith("Your 70.00 from other groups pay only for work in those groups.")
    assert state(world.start(student, count=1, group=robotics)) == "running"


def test_it_starts_nothing_in_a_group_of_ones_own(world, lead, student):
    give(world, lead, world.group, student, 15)
    student.memberships.all().delete()
    with pytest.raises(InsufficientCredit):
        world.create(student, count=1, group=personal_group(student))


def test_it_pays_no_rent_in_another_group(world, student, robotics):
    world.grant(student, 2)
    period = {"start": START, "end": START + HOUR}
    taken = credits.charge_rent(wallet(student).pk, "vol_data", micros(5), group_id=world.group.pk, note="", **period)
    assert (taken, left(student, robotics)) == (micros(2), 70)


def test_two_groups_cannot_both_count_on_the_systems_credit(world, student, robotics):
    world.grant(student, 1)
    world.start(student, count=1, group=world.group)
    credits.take_back(credits.wallet_of(robotics), [wallet(student)], micros("69.5"), actor=None)

    with pytest.raises(InsufficientCredit, match=r"only 0\.50 are"):
        world.create(student, count=1, group=robotics)


def test_a_hold_that_leaned_on_another_groups_credit_is_given_up(world, student, robotics):
    """As a run has that began before groups' credit was kept apart."""
    session = world.start(student, count=1, group=robotics)
    session.group = world.group
    session.save(update_fields=["group"])
    Hold.objects.update(group_id=world.group.pk)

    world.advance(minutes=2, step=timedelta(seconds=30))

    assert (state(session), left(student, robotics), wallet(student).held_micros) == ("paused", 70, 0)
    world.assert_sound()


@pytest.mark.parametrize("ending", ["removed", "expired", "made a guest"])
def test_what_is_unused_comes_back_and_both_sides_are_told(world, lead, student, robotics, ending):
    give(world, lead, world.group, student, 15)
    membership = student.memberships.get(group=world.group)
    path = f"/api/v1/memberships/{membership.pk}"
    if ending == "removed":
        world.api(lead).delete(path)
    elif ending == "expired":
        world.api(lead).patch(path, {"expires_at": START + HOUR})
        world.outage(hours=1)
    else:
        world.api(lead).patch(path, {"role": Role.GUEST})

    watch_credits()
    watch_credits()

    assert (balance(world.group), left(student, world.group), left(student, robotics)) == (100, 0, 70)
    assert news(student, "back") == ["Vision got back 15.00 credits"]
    assert news(lead, "back") == ["15.00 unused credits came back to Vision"]
    world.assert_sound()


def test_a_running_session_is_paid_for_first_and_then_the_rest_comes_back(world, lead, student):
    give(world, lead, world.group, student, 15)
    session = world.start(student, count=1)
    world.advance(minutes=30)

    student.memberships.all().delete()
    watch_credits()
    world.advance(minutes=2, step=timedelta(seconds=45))
    watch_credits()

    assert (state(session), fresh(session).cost_micros) == ("paused", micros("2.05"))
    assert (balance(student), micros(balance(world.group))) == (0, micros("97.95"))
    world.assert_sound()


def test_a_membership_that_ends_in_an_outage_is_paid_for_with_the_groups_credit(world, lead, student):
    give(world, lead, world.group, student, 15)
    world.grant(student, 50)
    student.memberships.update(expires_at=START + 2 * HOUR)
    world.start(student, count=1)
    world.advance(seconds=15)

    world.outage(hours=5)
    watch_credits()
    world.advance(minutes=2, step=timedelta(minutes=1))
    watch_credits()

    assert (balance(student), balance(world.group)) == (50, 92)


def test_a_disabled_member_keeps_it(world, lead, student):
    give(world, lead, world.group, student, 15)
    type(student).objects.filter(pk=student.pk).update(is_active=False)
    watch_credits()
    assert balance(student) == 15


def test_an_organizations_credit_comes_back_from_a_group_that_has_moved(world, lead):
    Group.objects.update(organization=Organization.objects.create(name="Company"))
    watch_credits()
    assert (balance(world.organization), balance(world.group)) == (100, 0)


def test_a_deduction_returns_each_part_to_whoever_gave_it(world, lead, student):
    give(world, lead, world.group, student, 15)
    world.grant(student, 4)
    credits.deduct([wallet(student)], micros(10), actor=world.admin)
    assert (balance(student), balance(world.group), left(world.group, world.organization)) == (9, 91, 91)
    world.assert_sound()


def test_a_lead_cannot_refund_in_credit_that_the_person_can_no_longer_spend(world, lead, alice):
    session = world.start(alice, count=1)
    world.advance(hours=1, step=HOUR)
    world.ask("pause", session)
    alice.memberships.all().delete()

    answer = world.api(lead).post(f"/api/v1/charges/{Transfer.objects.get(kind='charge').pk}/refund")

    assert "no longer a member" in error(answer)["message"]
    assert balance(world.group) == 100


def test_the_wallet_shows_what_is_usable_where(world, lead, student, robotics):
    give(world, lead, world.group, student, 5)
    world.grant(student, 2)
    world.start(student, count=1, group=world.group)

    usable = world.api(student).get("/api/v1/wallets/me").json()["usable"]
    page = world.signed_in(student).get("/wallet/").text

    assert [tuple(row.values()) for row in usable] == [
        (robotics.pk, "Robotics", "70.000000", "72.000000"),
        (world.group.pk, "Vision", "5.000000", "6.000000"),
        (None, None, "2.000000", "2.000000"),
    ]
    assert 'data-label="Available" class="number">6.00<' in page
    assert "lasts <strong>1 h 45 min</strong>" in page


def test_low_credit_is_announced_once_although_another_group_gave_plenty(world, lead, student, robotics):
    give(world, lead, world.group, student, 8)
    session = world.start(student, count=1, group=world.group)
    for verb in ("pause", "resume", "pause"):
        watch_credits()
        world.ask(verb, session)
    assert news(student, "will last") == ["Your credit will last about 2 h"]
    assert Wallet.objects.get(owner=student).low_mark_micros == micros(16)
