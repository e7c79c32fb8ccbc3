"""A month of 100,000 postings, asked of a real uvicorn: `pytest -s tests/benchmarks/reports.py`."""

import csv
import os
import random
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import median

import psutil
import pytest
import requests
from django.conf import settings
from django.db import connection
from django.test.utils import CaptureQueriesContext

from apps.accounts.models import User
from apps.audit import services as audit
from apps.audit.models import AuditEntry
from apps.audit.services.sealing import seal_new_entries
from apps.audit.verification import Verification
from apps.core.ids import new_id
from apps.credits.models import SYSTEM_WALLET_ID, Entry, Transfer, Wallet
from apps.sessions.models import Run, Session
from apps.sessions.usage.models import UsageHistory, UsageReading
from tests.support.server import free_port
from tests.support.waiting import wait_for
from tests.support.world import fresh, micros

PEOPLE, RUNS, HOURS = 200, 10_000, 10
HOUR = timedelta(hours=1)


def copy_of(row, **changes):
    columns = {field.attname: getattr(row, field.attname) for field in row._meta.concrete_fields}
    return type(row)(**columns | {"id": new_id(row.pk[:3])} | changes)


def fill(world, runs):
    """In bulk, since the services would take hours. Each run has hourly postings and a full history."""
    dice = random.Random(0)
    session = world.ask("pause", world.start(world.person("first"), share=0.5))
    model_run = fresh(session.runs.get())
    people = User.objects.bulk_create(User(email=f"student{number}@example.org") for number in range(PEOPLE))
    wallets = Wallet.objects.bulk_create(Wallet(owner=person) for person in people)
    sessions = Session.objects.bulk_create(copy_of(session, owner_id=person.pk) for person in people)
    for begun in range(0, runs, PEOPLE):
        start = datetime(2030, 3, 1, tzinfo=UTC) + begun // PEOPLE * 12 * HOUR
        end, points = start + HOURS * HOUR, UsageHistory()
        points.add(
            UsageReading(since=start + h * HOUR, until=start + (h + 1) * HOUR, gpu_percent=dice.choice([0, 20, 45]))
            for h in range(HOURS)
        )
        times = {"ready_at": start, "alive_at": end, "stopped_at": end, "charged_micros": micros(2 * HOURS)}
        made = Run.objects.bulk_create(copy_of(model_run, session_id=each.pk, **times) for each in sessions)
        history = {name: getattr(points, name) for name in ("since", "until", "point_seconds", "points")}
        UsageHistory.objects.bulk_create(UsageHistory(run=run, **history) for run in made)
        entries = []
        for run, wallet in zip(made, wallets, strict=True):
            for since in (start + hour * HOUR for hour in range(HOURS)):
                period = {"period_start": since, "period_end": since + HOUR, "created_at": since + HOUR}
                transfer = Transfer(kind="charge", reference=run.pk, group_id=world.group.pk, note="work", **period)
                entries.append(Entry(transfer=transfer, wallet=wallet, amount_micros=-micros(2)))
                entries.append(Entry(transfer=transfer, wallet_id=SYSTEM_WALLET_ID, amount_micros=micros(2)))
        Transfer.objects.bulk_create(entry.transfer for entry in entries[::2])
        Entry.objects.bulk_create(entries)
    connection.cursor().execute("ANALYZE")


@contextmanager
def uvicorn_on_the_test_database():
    env, port = os.environ | {"DJANGO_SETTINGS_MODULE": "gshare_site.settings"}, free_port()
    if settings.DATABASE_URL:
        env["DATABASE_URL"] = f"{settings.DATABASE_URL.rpartition('/')[0]}/{connection.settings_dict['NAME']}"
    else:
        Path(settings.DATA_DIR, "gshare.sqlite3").symlink_to(connection.settings_dict["NAME"])
    command = [sys.executable, "-m", "uvicorn", "gshare_site.asgi:application", f"--port={port}", "--log-level=error"]
    url = f"http://127.0.0.1:{port}"

    def answers():
        with suppress(requests.ConnectionError):
            return requests.get(f"{url}/accounts/login/", timeout=60).ok

    with subprocess.Popen(command, env=env) as process:
        try:
            wait_for(answers)
            yield url, psutil.Process(process.pid)
        finally:
            process.terminate()


def peak_mib(process):
    return int(Path(f"/proc/{process.pid}/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024


@pytest.mark.django_db(transaction=True)
def test_a_month_of_a_hundred_thousand_postings(world):
    fill(world, RUNS)
    client = world.signed_in(world.admin)
    cookies = {name: cookie.value for name, cookie in client.cookies.items()}
    paths = {"bill": f"/reports/{world.group.pk}/bill.csv", "page": f"/manage/{world.group.pk}/reports/"}
    with uvicorn_on_the_test_database() as (url, server):
        for name, path in paths.items():
            before, seconds, cpu = peak_mib(server), [], sum(server.cpu_times()[:2])
            for _ in range(3):
                began = time.perf_counter()
                response = requests.get(f"{url}{path}?first=2030-03", cookies=cookies, timeout=600)
                seconds.append(time.perf_counter() - began)
            cpu = (sum(server.cpu_times()[:2]) - cpu) / 3
            with CaptureQueriesContext(connection) as queries:
                client.get(path).getvalue()
            print(
                f"\n{name}: {median(seconds):.1f} s, {cpu:.1f} CPU-s, {len(response.content) / 1e6:.1f} MB, "
                f"peak memory +{peak_mib(server) - before:.0f} MiB, {len(queries)} queries"
            )
            if name == "bill":
                lines = csv.DictReader(response.content.decode("utf-8-sig").splitlines())
                assert sum(micros(line["credits"]) for line in lines) == micros(2 * HOURS * RUNS)


@pytest.mark.django_db(transaction=True)
def test_an_audit_log_of_a_hundred_thousand_entries(world):
    entry = {"actor": None, "before": {"balance": "3.000000"}, "after": {"balance": "1.000000"}}
    for _ in range(100):
        audit.record_all(audit.entry("wallet.charge", world.group, **entry) for _ in range(1000))
    connection.cursor().execute("ANALYZE")
    began = time.perf_counter()
    while AuditEntry.objects.unsealed().exists():
        seal_new_entries()
    sealed = time.perf_counter()
    assert list(Verification().problems()) == []
    verified = time.perf_counter()
    seal_new_entries()
    idle = time.perf_counter() - verified
    print(
        f"\nsealing: {sealed - began:.1f} s, verifying: {verified - sealed:.1f} s, an idle sweep: {idle * 1000:.0f} ms"
    )
