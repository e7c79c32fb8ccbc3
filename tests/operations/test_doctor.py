"""Each finding. tests/end_to_end/test_processes.py has the ones that take real processes."""

import json
from datetime import timedelta
from io import StringIO
from threading import Event
from types import SimpleNamespace

import pytest
from django.core.management import call_command
from django.db import connection
from django.db.migrations.recorder import MigrationRecorder
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from apps.core import secret_store
from apps.core.models import Restore
from apps.fleet import runtimes
from apps.fleet.models import Cluster, MetricSource
from apps.metrics import services as metrics
from apps.metrics.sources import Cards, Sources
from apps.monitoring.models import TaskRecord
from apps.operations.doctor import background, clusters, stores
from apps.operations.doctor.rounds import Examination
from apps.runtimes.protocol import Check, Verdict
from tests.runtimes.kubernetes.credentials import document
from tests.support.ports import free_port

pytestmark = pytest.mark.embedded


def test_a_check_that_hangs_or_breaks_fails_by_its_name():
    over = Event()
    hung = Examination("Slow", over.wait, seconds=0.05, if_silent="Wake it.")
    broken = Examination("Odd", lambda: 1 / 0, seconds=30, if_silent="")

    assert hung.checks() == [Check("Slow", Verdict.FAILED, "No answer in 0.05 s. Wake it.")]
    assert broken.checks() == [Check("Odd", Verdict.FAILED, "This could not be checked. division by zero.")]
    over.set()


def test_with_both_stores_missing_each_is_reported_and_no_password_is_shown(settings, monkeypatch, tmp_path):
    monkeypatch.setitem(settings.DATABASES["default"], "NAME", tmp_path / "gshare.sqlite3")
    settings.REDIS_URL = f"redis://:hunter2@127.0.0.1:{free_port()}"

    with pytest.raises(SystemExit, match="1"):
        call_command("doctor", "--json", stdout=(printed := StringIO()))

    found = [(check["name"], check["verdict"]) for check in json.loads(printed.getvalue())["checks"]]
    assert found == [("Disk", "ok"), ("Database", "failed"), ("Broker", "failed"), ("Not checked", "warning")]
    assert "hunter2" not in printed.getvalue()
    assert list(tmp_path.iterdir()) == []


def test_migrations_that_are_missing_or_from_a_later_release(db):
    applied = MigrationRecorder.Migration.objects
    assert stores.migrations().verdict is Verdict.OK
    applied.create(app="fleet", name="9999_later")
    assert "fleet.9999_later" in stores.migrations().message
    applied.filter(app="fleet").delete()
    assert stores.migrations().verdict is Verdict.FAILED


def test_another_secret_key_is_found_out(db, settings):
    secret_store.put("old")
    assert stores.secret_key()[0].verdict is Verdict.OK
    settings.SECRET_KEY = "another"
    secret_store.put("new")

    [check] = stores.secret_key()

    assert (check.verdict, "1 of 2" in check.message) == (Verdict.FAILED, True)


def test_a_restore_fails_until_it_is_confirmed(db):
    Restore.objects.create(backup_made_at=timezone.now())
    assert stores.restore()[0].verdict is Verdict.FAILED
    Restore.objects.update(confirmed_at=timezone.now())
    assert stores.restore()[0].verdict is Verdict.OK


def test_sweeps_that_rest_after_a_restore_do_not_pass_for_a_dead_beat(world, monkeypatch):
    def verdicts(meanwhile):
        def sleep(seconds):
            world.outage(seconds=seconds)
            meanwhile()

        clock = SimpleNamespace(monotonic=lambda: timezone.now().timestamp(), sleep=sleep)
        monkeypatch.setattr(background, "time", clock)
        return {check.verdict for check in background.worker_and_beat(seconds=1)}

    world.run_task("watch_changes")
    world.outage(days=1)
    Restore.objects.create(backup_made_at=timezone.now())

    assert verdicts(lambda: None) == {Verdict.FAILED}
    assert verdicts(lambda: world.run_task("watch_changes")) == {Verdict.OK}


def test_sweeps_that_stopped_succeeding_are_named(db):
    for name, minutes in [("bill", 3), ("tidy", 3), ("poll_cluster", 600)]:
        TaskRecord.objects.create(name=name, succeeded_at=timezone.now() - timedelta(minutes=minutes))
    TaskRecord.objects.create(name="reap", failures=1)

    assert "lately: bill, reap." in background.sweeps().message


def test_a_cluster_and_a_session_domain_that_do_not_answer(db):
    address = f"127.0.0.1:{free_port()}"
    kubeconfig = json.dumps(document(cluster={"server": f"https://{address}"}))
    cluster = Cluster(name="lab", kubeconfig_reference=secret_store.put(kubeconfig), session_domain=address)
    cluster.allow_shared_origin, cluster.gateway_token_digest, cluster.gateway_seen_at = True, "0", timezone.now()

    [of_cluster], [of_domain] = clusters.probe(cluster), clusters.session_domain(cluster)

    assert (of_cluster.name, of_cluster.verdict) == ("Cluster lab: API server", Verdict.FAILED)
    assert (of_domain.verdict, f"Nothing answers https at {address}" in of_domain.message) == (Verdict.WARNING, True)


def test_no_connection_is_taken_before_a_session_domain_has_answered(world, monkeypatch):
    queries_by_then = []
    monkeypatch.setattr(clusters.routes, "problem_with_domain", lambda _: queries_by_then.append(len(queries)))
    with CaptureQueriesContext(connection) as queries:
        clusters.session_domain(world.cluster)
    assert queries_by_then == [0]


def test_a_cluster_whose_idle_reclamation_is_off_is_not_called_ok(world, monkeypatch):
    world.cluster.uid = runtimes.runtime_for(world.cluster).probe().uid
    monkeypatch.setattr(Sources, "cards", lambda *_: Cards(MetricSource.NONE, {}))
    world.cluster.save(update_fields=["uid"])
    metrics.probe(world.cluster.pk)
    world.cluster.refresh_from_db()

    [check] = clusters.probe(world.cluster)

    assert (check.name, check.verdict) == ("Cluster lab: GPU use", Verdict.WARNING)
    assert "idle reclamation of GPU sessions is off" in check.message


def test_a_cluster_that_was_rebuilt_at_the_same_address(world):
    world.cluster.uid = runtimes.runtime_for(world.cluster).probe().uid
    assert [check.verdict for check in clusters.probe(world.cluster)] == [Verdict.OK]
    world.cluster.uid = "an earlier one"
    assert "another cluster" in clusters.probe(world.cluster)[0].message
