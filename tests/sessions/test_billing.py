from datetime import UTC, datetime, timedelta

import pytest

from apps.catalog.models import Offering, Preset
from apps.credits.models import SYSTEM_WALLET_ID, Transfer, Wallet
from apps.sessions.orders import GpuOrder, draft_session
from apps.sessions.services import billing, lifecycle
from tests.support.fake_cluster import node
from tests.support.world import START, fresh, micros, state, wallet

pytestmark = pytest.mark.quick


def spent(user):
    return micros(100) - wallet(user).balance_micros


def charges():
    transfers = Transfer.objects.filter(kind="charge").order_by("period_start")
    return [(t.period_end, t.entries.get(wallet=SYSTEM_WALLET_ID).amount_micros) for t in transfers]


def test_four_quarter_cards_for_an_hour_cost_one_card_hour(world, alice):
    sessions = [world.start(alice, share=0.25) for _ in range(4)]
    assert len({spec.gpu.uuids for spec in world.lab.created}) == 1

    world.advance(hours=1, step=timedelta(seconds=421, microseconds=7))
    for session in sessions:
        world.ask("terminate", session)

    assert spent(alice) == micros(4)
    assert wallet(alice).held_micros == 0
    assert Wallet.objects.get(pk=SYSTEM_WALLET_ID).current_balance_micros() == -micros(96)


def test_queued_starting_and_paused_time_cost_nothing(world, alice):
    blocker = world.start(world.person("bob"), count=2)
    session = world.create(alice, count=1)
    world.advance(hours=2)
    assert (state(session), wallet(alice).held_micros) == ("queued", 0)

    world.lab.slow_to_start = True
    world.ask("terminate", blocker)
    world.advance(minutes=20)
    assert state(session) == "starting"

    world.lab.slow_to_start = False
    world.settle()
    world.advance(minutes=30)
    world.ask("pause", session)
    world.advance(days=7, step=timedelta(days=1))

    assert (state(session), spent(alice), wallet(alice).held_micros) == ("paused", micros(2), 0)


def test_the_grace_period_after_a_pause_is_free(world, alice):
    session = world.start(alice, count=1)
    world.advance(minutes=15)
    world.lab.slow_to_stop = True
    world.ask("pause", session)
    world.advance(seconds=30)
    assert state(session) == "pausing"

    world.lab.slow_to_stop = False
    world.settle()
    assert spent(alice) == micros(1)


def test_the_larger_of_memory_and_core_share_is_paid_for_and_the_preset_on_top(world, alice):
    Preset.objects.update(hourly_rate_micros=micros("0.5"))
    session = lifecycle.create(draft_session(alice, name="a", gpu=GpuOrder.share([world.a100], 0.125, 0.5)))
    world.settle()
    world.advance(hours=1)
    world.ask("pause", session)
    assert spent(alice) == micros("2.5")


def test_whole_cards_are_paid_for_one_by_one(world, alice):
    world.set_nodes(node("big", cards=8))
    world.start(alice, count=8)
    world.advance(hours=1)
    assert spent(alice) == micros(32)


def test_a_run_keeps_the_rate_it_began_with(world, alice):
    session = world.start(alice, count=1)
    Offering.objects.update(hourly_rate_micros=micros(10))
    world.advance(hours=1)
    world.ask("restart", session)
    world.advance(hours=1)
    assert spent(alice) == micros(4 + 10)


def test_hourly_postings_round_the_running_total_and_not_each_hour(world, alice):
    Offering.objects.update(hourly_rate_micros=10)
    world.start(alice, share=0.25)
    world.advance(hours=4, step=timedelta(minutes=50))
    assert charges() == [(START + timedelta(hours=hour + 1), amount) for hour, amount in enumerate([2, 3, 2, 3])]


@pytest.mark.parametrize(("zone", "month_end"), [("UTC", (4, 1, 0, 0)), ("Asia/Kolkata", (3, 31, 18, 30))])
def test_a_month_ends_with_a_posting(world, alice, settings, zone, month_end):
    settings.TIME_ZONE = zone
    month_end = datetime(2030, *month_end, tzinfo=UTC)
    world.clock.move_to(month_end - timedelta(minutes=16))
    world.advance(minutes=1)
    world.start(alice, count=1)
    world.advance(hours=1, step=timedelta(minutes=7))
    assert charges() == [(month_end, micros(1)), (month_end + timedelta(minutes=45), micros(3))]


def test_the_hold_is_the_unposted_cost_plus_fifteen_minutes(world, alice):
    world.start(alice, count=1)
    assert wallet(alice).held_micros == micros(1)
    world.advance(minutes=45)
    assert (wallet(alice).held_micros, spent(alice)) == (micros(4), 0)
    world.advance(minutes=15)
    assert (wallet(alice).held_micros, spent(alice)) == (micros(1), micros(4))


@pytest.mark.postgres
def test_one_hours_credit_buys_one_hour_whatever_else_is_queued_or_paused(world):
    carol = world.person("carol", balance=4)
    paused = world.ask("pause", world.start(carol, count=1))
    session = world.start(carol, count=1)
    world.start(world.person("bob"), count=1)
    queued = [world.create(carol, count=2) for _ in range(3)]

    world.advance(minutes=59, seconds=59, step=timedelta(minutes=1))
    assert [state(each) for each in (session, paused, *queued)] == ["running", "paused", *["queued"] * 3]
    world.advance(seconds=1)

    assert (state(session), fresh(session).reason) == ("paused", "Its owner's credit ran out.")
    assert fresh(session).running_time == timedelta(hours=1)
    assert (wallet(carol).balance_micros, session.runs.get().written_off_micros) == (0, 0)


def test_after_an_outage_the_hold_and_the_wallet_pay_and_the_rest_is_written_off(world):
    carol = world.person("carol", balance=6)
    session = world.start(carol, count=1)
    world.outage(hours=3)
    world.advance(minutes=2, step=timedelta(minutes=1))

    run = session.runs.get()
    assert state(session) == "paused"
    assert (wallet(carol).balance_micros, run.charged_micros) == (0, micros(6))
    assert run.written_off_micros == micros("6.133333")

    world.grant(carol, 50)
    world.advance(hours=1)
    assert wallet(carol).balance_micros == micros(50)


def test_one_run_cannot_spend_what_is_held_for_another(world):
    carol = world.person("carol", balance=2)
    first, second = world.start(carol, count=1), world.start(carol, count=1)
    world.outage(hours=2)
    world.advance(minutes=2, step=timedelta(minutes=1))
    assert [each.runs.get().charged_micros for each in (first, second)] == [micros(1), micros(1)]


def test_time_after_the_last_sign_of_life_is_not_billed(world, alice):
    session = world.start(alice, count=1)
    world.advance(minutes=30)
    world.outage(minutes=10)
    world.lab.lose_pod(session)
    world.advance(hours=5, step=timedelta(hours=5))
    assert (state(session), spent(alice)) == ("paused", micros(2))


def test_a_pods_own_end_time_is_used_however_late_it_is_noticed(world, alice):
    session = world.start(alice, count=1)
    world.outage(minutes=45)
    world.lab.crash(session)
    world.advance(hours=5, step=timedelta(hours=5))
    assert (fresh(session).reason, spent(alice)) == ("It ran out of memory.", micros(3))


def test_time_posted_past_a_pods_own_end_is_refunded(world, alice):
    session = world.start(alice, count=1)
    world.advance(hours=1)
    world.lab.crash(session, at=START + timedelta(minutes=45))
    world.advance(seconds=15)
    assert spent(alice) == micros(3)
    assert Transfer.objects.filter(kind="refund").count() == 1


def test_a_silent_cluster_is_billed_only_once_it_confirms_the_time(world, alice):
    session = world.start(alice, count=1)
    world.lab.unreachable = True
    world.advance(hours=2, step=timedelta(minutes=30))
    assert (state(session), spent(alice)) == ("running", 0)
    world.lab.unreachable = False
    world.advance(seconds=15)
    assert spent(alice) == micros(8)


def test_a_free_session_needs_no_credit(world):
    session = world.start(world.person("carol", balance=0))
    world.advance(hours=3, step=timedelta(hours=1))
    assert state(session) == "running"
    assert not Transfer.objects.exists()


@pytest.mark.parametrize("people", [1, 6])
def test_a_tick_with_nothing_to_post_costs_the_same_for_any_number(world, people, django_assert_num_queries):
    owners = [world.person(f"person{number}") for number in range(people)]
    for owner in owners:
        world.start(owner, share=0.25)
    world.outage(minutes=3)
    world.run_task("poll_clusters")

    with django_assert_num_queries(22):
        billing.tick_all()

    assert {wallet(owner).held_micros for owner in owners} == {micros(0.3)}
    world.assert_sound()


def test_postings_beyond_a_ticks_share_stay_held_until_a_later_tick(world, monkeypatch):
    monkeypatch.setattr(billing, "POSTINGS_PER_TICK", 2)
    owners = [world.person(f"person{number}") for number in range(3)]
    for owner in owners:
        world.start(owner, share=0.25)
    world.outage(minutes=60)
    world.run_task("poll_clusters")

    def spent_and_held():
        return sorted((spent(owner), wallet(owner).held_micros) for owner in owners)

    billing.tick_all()
    assert spent_and_held() == [(0, micros(1.25)), (micros(1), micros(0.25)), (micros(1), micros(0.25))]
    billing.tick_all()
    assert spent_and_held() == [(micros(1), micros(0.25))] * 3
