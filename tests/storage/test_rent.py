from datetime import UTC, datetime
from functools import partial

import pytest

from apps.accounts.models import Membership, Organization
from apps.credits import services as credits
from apps.credits.errors import OverBudget
from apps.credits.models import Transfer
from apps.reports.services import budgets
from apps.storage.services import volumes
from tests.storage.scene import error_of
from tests.support.world import fresh, micros, wallet

pytestmark = [pytest.mark.embedded, pytest.mark.quick]

APRIL = datetime(2030, 4, 1, tzinfo=UTC)  # It has 30 days.


def spent_by(user):
    return micros(100) - wallet(user).balance_micros


@pytest.mark.parametrize("sweeps", [1, 7, 29])
def test_a_month_costs_size_times_price_however_it_is_cut_up(world, scene, sweeps):
    world.clock.move_to(APRIL)
    scene.price("0.333337")
    scene.personal(scene.student, size_gib=7)
    for _ in range(sweeps - 1):
        scene.sweep(days=1, seconds=1234.567)
    world.clock.move_to(datetime(2030, 5, 1, tzinfo=UTC))
    scene.sweep()
    scene.sweep()
    assert spent_by(scene.student) == 7 * 333_337
    world.assert_sound()


def test_a_groups_wallet_pays_and_no_charge_crosses_a_months_end_in_its_zone(world, scene):
    Organization.objects.update(time_zone="Europe/Berlin")
    credits.grant([credits.wallet_of(world.group)], micros(100), actor=world.admin)
    scene.price(1)
    volume = scene.of_group()
    scene.sweep(days=60)

    charges = list(Transfer.objects.filter(reference=volume.pk, group_id=world.group.pk).order_by("period_start"))
    ends = [datetime(2030, 3, 31, 22, tzinfo=UTC), datetime(2030, 4, 30, 22, tzinfo=UTC)]
    assert [charge.period_end for charge in charges[:2]] == [charge.period_start for charge in charges[1:]] == ends
    assert charges[1].entries.get(wallet=credits.wallet_of(world.group)).amount_micros == -micros(10)
    assert spent_by(scene.lead) == 0


def test_a_new_size_or_a_lower_price_counts_only_from_then_on(world, scene):
    world.clock.move_to(APRIL)
    scene.price(3)
    volume = scene.personal(scene.student)
    world.outage(hours=12)
    volumes.expand(volume, 20, actor=scene.student)
    world.outage(hours=12)
    scene.price("1.5")
    scene.sweep()
    assert spent_by(scene.student) == micros("1.5")
    scene.sweep(days=1)
    assert spent_by(scene.student) == micros("2.5")


@pytest.mark.parametrize(("day", "first_month"), [(10, 5), (28, 6)])
def test_a_rise_is_announced_and_waits_for_a_month_that_is_a_week_away(world, scene, day, first_month):
    world.clock.move_to(APRIL.replace(day=day))
    volume, rise = scene.personal(scene.student), APRIL.replace(month=first_month)
    scene.price(3)
    for _ in range(2):
        scene.sweep()

    assert scene.news_for(scene.student) == ["The volume “Mine” will cost more"]
    shown = world.api(scene.student).get(f"/api/v1/volumes/{volume.pk}").json()
    assert (shown["monthly_cost"], shown["next_monthly_cost"]) == ("0.000000", "30.000000")
    assert "30.00 credits a month from" in world.signed_in(scene.student).get(volume.get_absolute_url()).text
    world.clock.move_to(rise.replace(month=first_month + 1))
    scene.sweep()
    assert spent_by(scene.student) == micros(30)


def test_a_rise_that_is_taken_back_is_never_charged(world, scene):
    scene.personal(scene.student)
    for price in (3, 0):
        scene.price(price)
        scene.sweep()
    scene.sweep(days=90)
    assert (spent_by(scene.student), scene.news_for(scene.student)[1:]) == (0, ["The volume “Mine” will not cost more"])


def test_an_owner_pays_nothing_while_they_are_out_of_the_volumes_group(world, scene):
    world.clock.move_to(APRIL)
    scene.price(3)
    volume = scene.personal(scene.student)
    scene.sweep(days=1)
    scene.student.memberships.all().delete()
    for days in (0, 5, 5):
        scene.sweep(days=days)

    assert (spent_by(scene.student), fresh(volume).deleted_at) == (micros(1), None)
    assert scene.news_for(scene.student) == scene.news_for(scene.lead) == ["The volume “Mine” is no longer charged for"]
    Membership.objects.create(user=scene.student, group=world.group)
    for days in (0, 2):
        scene.sweep(days=days)
    assert (spent_by(scene.student), scene.news_for(scene.student)[-1]) == (
        micros(3),
        "The volume “Mine” is charged for again",
    )


def test_rent_stops_at_deletion_unless_the_volume_is_restored(world, scene):
    world.clock.move_to(APRIL)
    scene.price(3)
    volume = scene.personal(scene.student)
    world.outage(hours=12)
    volumes.delete(volume, actor=scene.student)
    scene.sweep(days=2)
    assert spent_by(scene.student) == micros("0.5")
    volumes.restore(volume, actor=scene.student)
    scene.sweep()
    assert spent_by(scene.student) == micros("2.5")


def test_running_out_of_credit_keeps_the_files_and_says_so_once(world, scene):
    world.clock.move_to(APRIL)
    scene.price(3)
    poor = world.person("poor", balance="1.5")
    volume = scene.personal(poor)
    for _ in range(4):
        scene.sweep(days=1)

    volume = fresh(volume)
    assert (volume.charged_micros, volume.written_off_micros, volume.deleted_at) == (micros("1.5"), micros("2.5"), None)
    assert scene.news_for(poor) == ["The volume “Mine” could not be paid for"]
    assert error_of(world.api(poor).patch(f"/api/v1/volumes/{volume.pk}", {"size_gib": 11})) == "insufficient_credit"
    world.assert_sound()


@pytest.mark.parametrize("scope", ["group", "organization"])
def test_a_blocking_budget_that_rent_has_used_up_allows_only_free_volumes(world, scene, scope):
    world.clock.move_to(APRIL)
    scene.price(3)
    volume, api = scene.personal(scene.student), world.api(scene.student)
    scene.sweep(days=2)
    budget = partial(budgets.set_budget, getattr(world, scope), amount_micros=micros(2), actor=world.admin)
    budget(mode="warn")
    assert api.patch(f"/api/v1/volumes/{volume.pk}", {"size_gib": 11}).status_code == 200

    budget(mode="block")
    assert error_of(api.patch(f"/api/v1/volumes/{volume.pk}", {"size_gib": 12})) == "over_budget"
    with pytest.raises(OverBudget):
        scene.personal(scene.student, "More")
    scene.price(0)
    assert scene.personal(scene.student, "More").monthly_cost_micros == 0
