from collections import Counter
from datetime import timedelta

import pytest
from django.apps import apps
from django.contrib.admin.models import LogEntry
from django.contrib.sessions.models import Session as SignIn
from django.db import IntegrityError, connection, transaction
from django.utils import timezone

from apps.accounts.models import ApiToken
from apps.audit import marks
from apps.audit.models import AuditEntry, Seal
from apps.audit.services.sealing import seal_new_entries
from apps.audit.verification import Verification
from apps.catalog.models import Boost
from apps.credits.models import CreditRequest, Entry
from apps.monitoring.tenants.models import MetricsToken
from apps.monitoring.tenants.services import tokens as metrics_tokens
from apps.notifications.models import Notification
from apps.operations.services import retention
from apps.sessions.idle.models import Reclamation
from apps.sessions.models import Event, Job, Run, SavedSize
from apps.sessions.usage.models import UsageHistory
from gshare_site.retention import days_from_environment
from tests.audit.tampering import as_the_databases_owner
from tests.operations import retention_statement as statement
from tests.operations.jobs import submit

pytestmark = pytest.mark.quick


@pytest.fixture(autouse=True)
def _own_data_folder(settings, tmp_path):
    settings.DATA_DIR = tmp_path


@pytest.mark.embedded
def test_every_model_has_one_stated_retention_and_every_setting_a_rule():
    stated = Counter(" ".join([*statement.BY_SETTING.values(), *statement.BY_NATURE.values()]).split())
    assert stated == Counter(model._meta.label for model in apps.get_models() if not model._meta.proxy)
    for_good = dict.fromkeys(retention.RULES.keys() - {"health_history", "job_log"}, 0)
    assert days_from_environment() == for_good | {"notification": 180}


@pytest.mark.embedded
def test_history_goes_only_when_a_setting_says_so_and_the_books_stay(world, alice, settings):
    def counts():
        models = [Notification, Event, Job, SavedSize, UsageHistory, Reclamation, CreditRequest, LogEntry]
        found = {model.__name__: model.objects.count() for model in [*models, ApiToken, MetricsToken, Boost]}
        return found | {"logs": Run.objects.exclude(log_tail="").count()}

    session, now = world.ask("pause", world.start(alice)), timezone.now()
    submit(world, alice, session=session.pk, gpu={"offering": world.a100.pk, "count": 1})
    world.settle()
    world.advance(minutes=10)
    world.lab.finish(session)
    world.advance(seconds=1)
    run = session.runs.last()
    UsageHistory.objects.create(run=run)
    Reclamation.objects.create(run=run, cause="idle", quiet_since=now)
    CreditRequest.objects.create(requester=alice, group=world.group, amount_micros=1, state="cancelled", closed_at=now)
    LogEntry.objects.create(user=alice, action_flag=1)
    Boost.objects.create(user=alice, expires_at=now)
    metrics_tokens.revoke(metrics_tokens.issue(world.group, name="x", actor=world.admin)[0], actor=world.admin)
    ApiToken.objects.update(expires_at=now)
    world.signed_in(alice)
    before, books = counts(), (Entry.objects.count(), Run.objects.count())
    assert all(before.values()), before

    world.outage(days=29)
    for days in (0, 30):
        settings.RETENTION_DAYS = dict.fromkeys(retention.RULES, days)
        world.run_task("apply_retention")
        assert (counts(), SignIn.objects.count()) == (before, 0)
    world.outage(days=2)
    world.run_task("apply_retention")
    assert counts() == dict.fromkeys(before, 0)
    assert (Entry.objects.count(), Run.objects.count()) == books
    assert world.signed_in(alice).get(session.get_absolute_url()).status_code == 200
    world.assert_sound()


@pytest.mark.embedded
def test_one_sweep_deletes_a_bounded_number(world, alice, settings, monkeypatch):
    Notification.objects.all().delete()
    Notification.objects.bulk_create(Notification(user=alice, title="x") for _ in range(7))
    monkeypatch.setattr(retention, "BATCH_SIZE", 2)
    monkeypatch.setattr(retention, "MOST_BATCHES", 3)
    settings.RETENTION_DAYS = {"notification": 1}
    world.outage(days=2)
    world.run_task("apply_retention")
    assert Notification.objects.count() == 1


@pytest.fixture
def old_log(world, settings):
    """Four seals, ten days apart, of which two are past their time."""
    settings.RETENTION_DAYS = {"audit_log": 25}
    for name in "abcd":
        world.new_group(name)
        seal_new_entries()
        world.outage(days=10)


def test_a_pruned_log_verifies_and_a_further_cut_still_shows(world, old_log):
    world.run_task("apply_retention")
    seal_new_entries()
    assert list(Seal.objects.values_list("number", flat=True)) == [5, 4, 3]
    assert not AuditEntry.objects.filter(target__in="ab").exists()
    assert list(Verification().problems()) == []
    if connection.vendor == "postgresql":
        with pytest.raises(IntegrityError, match="append-only"), transaction.atomic():
            Seal._base_manager.filter(number=3).delete()

    as_the_databases_owner()
    forged = {"through": str(Seal.objects.get(number=3).head)}
    AuditEntry._base_manager.create(action=marks.PRUNE_ACTION, after=forged)
    AuditEntry._base_manager.filter(seal_number=3).delete()
    Seal._base_manager.filter(number=3).delete()
    assert any("Seal 3 is missing" in problem for problem in Verification().problems())


@pytest.mark.embedded
def test_pruning_does_not_hide_tampering(world, old_log, caplog):
    AuditEntry._base_manager.filter(target="a").delete()
    world.run_task("apply_retention")
    assert (Seal.objects.count(), "would hide a problem" in caplog.text) == (4, True)


@pytest.mark.embedded
def test_the_newest_seal_outlasts_its_time(world, old_log):
    world.clock.shift(timedelta(days=100))
    world.run_task("apply_retention")
    seal_new_entries()
    assert (Seal.objects.count(), list(Verification().problems())) == (2, [])
