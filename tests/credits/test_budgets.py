from datetime import UTC, datetime, timedelta

import pytest
import time_machine
from django.db import connection
from django.test.utils import CaptureQueriesContext

from apps.accounts.models import Organization
from apps.credits import services as credits
from apps.credits.errors import OverBudget
from apps.credits.models import Budget, Transfer
from apps.reports.services import budgets
from apps.sessions.services import queue
from tests.credits.helpers import news, watch_credits
from tests.support.world import START, fresh, micros, state

pytestmark = [pytest.mark.embedded, pytest.mark.quick]


def set_budget(world, scope, amount, mode="block"):
    budgets.set_budget(fresh(scope), amount_micros=micros(amount), mode=mode, actor=world.admin)


def advance(world, minutes, step=30):
    for _ in range(minutes // step):
        world.advance(minutes=step, step=timedelta(minutes=step))
        watch_credits()
    world.run_task("bill")
    world.settle()


def test_a_budget_that_warns_does_so_once_for_each_threshold_and_month(world, lead, alice):
    world.clock.move_to(datetime(2030, 3, 31, 21, tzinfo=UTC))
    world.advance(seconds=1)
    set_budget(world, world.group, 5, "warn")
    session = world.start(alice, count=1)

    advance(world, 270)

    assert news(lead) == [
        f"Vision has used {percent}% of its budget for 2030-{month}" for month in ("03", "04") for percent in (80, 100)
    ]
    assert state(session) == "running"


@pytest.mark.parametrize("level", ["group", "organization"])
def test_a_blocking_budget_gives_notice_pauses_and_refuses_until_the_next_month(world, alice, level):
    set_budget(world, getattr(world, level), 4)
    session, free = world.start(alice, count=1), world.start(alice)

    advance(world, 50, step=25)
    run = session.runs.get()
    assert abs(run.planned_stop_at - run.ready_at - timedelta(hours=1)) < timedelta(seconds=1)
    advance(world, 10, step=10)

    assert (state(session), state(free)) == ("paused", "running")
    assert Budget.objects.get().spent_micros == micros(4)
    for attempt in (lambda: world.ask("resume", session), lambda: world.create(alice, share=0.25)):
        with pytest.raises(OverBudget, match=r"this month's budget for .*Vision"):
            attempt()
    world.outage(days=25)
    world.advance(seconds=1)
    assert world.ask("resume", session).state == "running"


def test_raising_a_budget_calls_off_the_stop(world, alice):
    set_budget(world, world.group, 4)
    session = world.start(alice, count=1)
    advance(world, 50, step=50)
    assert session.runs.get().planned_stop_at

    set_budget(world, world.group, 40)
    advance(world, 30)

    assert (state(session), session.runs.get().planned_stop_at) == ("running", None)


def test_a_queue_pass_starts_only_what_the_budget_covers(world, alice):
    blocker = world.start(alice, count=2)
    waiting = [world.create(alice, count=1) for _ in range(2)]
    set_budget(world, world.organization, 1.5)

    world.ask("pause", blocker)

    assert [state(session) for session in waiting] == ["running", "failed"]
    assert "budget" in fresh(waiting[1]).reason


def test_a_queue_pass_reads_all_budgets_in_one_query(world, alice):
    world.start(alice, count=2)
    counts = []
    for name in ("a", "b", "c"):
        group = world.new_group(name, Organization.objects.create(name=name))
        world.create(world.person(name, group=group), count=1)
        set_budget(world, group.organization, 0)
        queue.place_queued()
        with CaptureQueriesContext(connection) as queries:
            queue.place_queued()
        counts.append(len(queries))
    assert len(set(counts)) == 1


def test_a_count_reads_only_the_newest_charges_and_the_whole_month_each_hour(world, lead):
    def charge(reference, *, dated):
        with time_machine.travel(dated, tick=False):
            period = {"start": dated, "end": dated + timedelta(minutes=1)}
            credits.charge_rent(payer, reference, micros(1), group_id=world.group.pk, note="Rent", **period)

    def count_after(minutes):
        world.clock.shift(timedelta(minutes=minutes))
        watch_credits()
        return Budget.objects.get().spent_micros

    payer = credits.wallet_of(world.group).pk
    charge("vol_old", dated=START - timedelta(days=1))
    set_budget(world, world.group, 50)
    charge("vol_slow_to_commit", dated=START - timedelta(minutes=1))
    charge("vol_unnoticed", dated=START - timedelta(days=2))

    assert [count_after(minutes) for minutes in (10, 10, 40, 10)] == [micros(2), micros(2), micros(3), micros(3)]


def test_a_lead_cannot_lift_a_budget_set_from_above(world, lead, dean, alice):
    body, api = {"group": world.group.pk, "amount": "0", "mode": "block"}, world.api(lead)
    path = f"/api/v1/budgets/{world.api(dean).post('/api/v1/budgets', body).json()['id']}"

    assert api.patch(path, {"amount": "99"}).status_code == api.delete(path).status_code == 403
    assert api.post("/api/v1/budgets", body | {"from_above": True}).status_code == 403
    assert api.post("/api/v1/budgets", body | {"amount": "99"}).json()["from_above"] is False
    with pytest.raises(OverBudget):
        world.create(alice, count=1)
    assert world.api(dean).patch(path, {"mode": "warn"}).json()["amount"] == "0.000000"
    world.start(alice, count=1)


def test_a_charge_ends_with_the_month_in_the_organizations_zone(world, alice):
    Organization.objects.update(time_zone="Asia/Kolkata")
    world.clock.move_to(datetime(2030, 3, 31, 18, tzinfo=UTC))
    world.advance(seconds=1)
    world.start(alice, count=1)
    world.advance(minutes=40, step=timedelta(minutes=40))
    assert Transfer.objects.get(kind="charge").period_end == datetime(2030, 3, 31, 18, 30, tzinfo=UTC)
