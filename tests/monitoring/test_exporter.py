"""The series at `/metrics`."""

import re
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import pytest
import requests
from celery import Celery
from django.db import DatabaseError, connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from apps.core.tasks import single_flight
from apps.credits.models import Wallet
from apps.monitoring import scraped
from apps.monitoring.exporter import GshareCollector
from apps.monitoring.services import task_records
from apps.runtimes.protocol import Unavailable
from apps.sessions.services import queue
from gshare_site.celery import app
from tests.support import needs
from tests.support.ports import free_port
from tests.support.prometheus import running_prometheus
from tests.support.scrape import TOKEN
from tests.support.waiting import wait_for
from tests.support.world import wallet

embedded = pytest.mark.embedded


def test_sessions_the_queue_shares_and_credits(world, alice, scrape):
    quarter, whole = world.start(alice, share=0.25), world.start(alice, count=1)
    world.advance(minutes=45, step=timedelta(hours=1))
    world.create(alice, count=2)
    world.advance(minutes=15, step=timedelta(hours=1))
    world.create(alice, share=0.5)  # It is still starting, and so has no share yet.
    world.create(alice, count=1)
    found, run, namespace = scrape(), quarter.runs.get(), world.group.namespace

    states = {each.labels["state"]: each.value for each in found.all("sessions")}
    assert (states["running"], states["paused"], sum(states.values())) == (2, 0, 5)
    assert found.value("queue_depth") == states["queued"] == 2
    assert (found.value("queue_longest_wait_seconds"), found.value("queue_mean_wait_seconds")) == (900, 450)
    assert found.value("queue_gpus", namespace=namespace) == 3
    assert {each.labels["session"]: each.value for each in found.all("session_gpu_share")} == {
        quarter.pk: 0.25,
        whole.pk: 1,
    }
    assert found.all("session_gpu_share", session=quarter.pk)[0].labels == {
        "gshare_cluster": "lab",
        "node": "node1",
        "UUID": run.devices.get().uuid,
        "session": quarter.pk,
        "namespace": namespace,
        "pod": world.lab.pod_of(quarter).spec.ref.pod.name,
    }
    assert found.value("session_gpu_reserved_bytes", session=quarter.pk) == 10 * 2**30
    assert found.value("session_hourly_credits", session=whole.pk) == 4
    assert (found.value("gpus"), found.value("gpus_reserved"), found.value("cluster_connected")) == (2, 1.75, 1)
    assert (found.value("credits_charged_total", namespace=namespace), found.value("credits_balance")) == (5, 95)
    assert found.value("credits_held") == wallet(alice).held_micros / 10**6


@embedded
def test_a_scrape_takes_no_more_queries_for_more_sessions_and_needs_no_redis(world, alice, scrape, request):
    def queries():
        with CaptureQueriesContext(connection) as made:
            scrape()
        return len(made)

    few = queries()
    for size in ({"share": 0.5}, {"share": 0.5}, {"count": 2}, {"count": 2}):
        world.create(alice, **size)
    world.settle()
    request.getfixturevalue("redis_is_down")
    assert app.tasks["bill"].apply().successful()
    assert (queries(), scrape().value("task_duration_seconds_count", task="bill")) == (few, 1)


@embedded
def test_promtool_accepts_every_series_and_the_manual_lists_it(world, alice, scrape):
    world.start(alice, share=0.5)
    world.create(alice, count=2)
    app.tasks["bill"].apply()
    ours = "".join(line for line in scrape().text.splitlines(keepends=True) if re.match(r"(# \w+ )?gshare_", line))
    checked = subprocess.run(
        [needs.program("promtool"), "check", "metrics"], input=ours, text=True, capture_output=True
    )
    assert (checked.returncode, checked.stdout + checked.stderr) == (0, "")
    manual = (Path(__file__).parents[2] / "docs/reference/series-and-alerts.md").read_text()
    assert [family.name for family in GshareCollector().collect() if f"`{family.name}" not in manual] == []


@embedded
def test_the_books_are_checked_hourly_and_not_at_a_scrape(world, alice, scrape, caplog):
    assert (scrape().all("ledger_breaches"), scrape().value("ledger_check_timestamp_seconds")) == ([], 0)
    world.run_task("watch_ledger")
    Wallet.objects.filter(owner=alice).update(balance_micros=1)
    world.clock.shift(timedelta(minutes=59))
    world.run_task("watch_ledger")
    assert scrape().value("ledger_breaches") == 0

    world.clock.shift(timedelta(minutes=1))
    world.run_task("watch_ledger")
    found = scrape()
    assert found.value("ledger_breaches") == 1
    assert found.value("ledger_check_timestamp_seconds") == timezone.now().timestamp()
    assert "but its entries sum to 100.00" in caplog.text


@embedded
def test_every_series_that_the_rules_read_is_served(world, alice, scrape):
    world.park_here()
    world.park(world.start(alice, share=0.25))
    world.start(alice, share=0.5)
    world.create(alice, count=2)
    app.tasks["watch_ledger"].apply()
    found = scrape()
    assert scraped.names_of(*scraped.GSHARE.series) - {each.name for each in found.samples} == set()
    assert found.value("task_period_seconds", task="watch_ledger") == 60


@embedded
def test_a_replica_is_scraped_by_its_address(db, client, scrape):
    scrape(Host="10.0.0.7:8000")
    assert client.get("/metrics", headers={"Host": "10.0.0.7:8000"}).status_code == 401


@embedded
def test_only_a_run_that_did_its_work_is_a_success(world, scrape, monkeypatch):
    def fail(*_):
        raise Unavailable("The API server did not answer.")

    app.tasks["place_queued"].apply()
    succeeded_at = timezone.now().timestamp()
    world.clock.shift(60)
    monkeypatch.setattr(queue, "place_queued", fail)
    app.tasks["place_queued"].apply()
    world.lab.unreachable = True
    app.tasks["remove_stray"].apply([world.cluster.pk, "stray"])
    with single_flight("sweep_cluster", world.cluster.pk):
        app.tasks["sweep_cluster"].apply([world.cluster.pk])

    found = scrape()
    assert found.value("task_duration_seconds_count", task="place_queued") == 2
    assert found.value("task_failures_total", task="place_queued") == 1
    assert found.value("task_last_success_timestamp_seconds", task="place_queued") == succeeded_at
    assert found.value("task_last_success_timestamp_seconds", task="remove_stray") == 0
    assert found.all("task_failures_total", task="sweep_cluster") == []


@embedded
def test_a_task_does_not_fail_because_it_cannot_be_recorded(world, monkeypatch):
    def refuse(*_, **__):
        raise DatabaseError

    monkeypatch.setattr(task_records, "record", refuse)
    assert app.tasks["bill"].apply().successful()


@pytest.mark.postgres
def test_every_replica_counts_every_workers_tasks_and_keeps_its_own_requests_apart(server):
    server.env["GSHARE_METRICS_TOKEN"] = TOKEN
    ports = [server.port, free_port()]
    server.start()
    server.spawn(sys.executable, "-m", "uvicorn", "gshare_site.asgi:application", "--port", str(ports[1]))
    sent = 60  # Beat sends none of these, and the worker's two processes share them.
    with Celery(broker=server.env["REDIS_URL"], set_as_current=False) as sender:
        for number in range(sent):
            sender.send_task("probe_cluster", [f"missing{number}"], ignore_result=True)
    job = {"job_name": "gshare", "scrape_interval": "500ms", "authorization": {"credentials": TOKEN}}
    job["static_configs"] = [{"targets": [f"127.0.0.1:{port}" for port in ports]}]

    with running_prometheus(scrape_configs=[job]) as prometheus:

        def values(query):
            answer = requests.get(f"{prometheus}/api/v1/query", {"query": query}, timeout=10).json()
            return [float(series["value"][1]) for series in answer["data"]["result"]]

        wait_for(lambda: values('gshare_task_duration_seconds_count{task="probe_cluster"}') == [sent, sent])
        wait_for(lambda: values('time() - gshare_task_last_success_timestamp_seconds{task="watch_changes"} < 10'))
        assert values("count(count by (process) (django_http_requests_before_middlewares_total))") == [2]
    assert "Traceback" not in server.output()
