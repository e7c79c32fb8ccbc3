"""What needs a super_admin, each with the page where it is dealt with."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from enum import IntEnum
from typing import Any

from django.conf import settings
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.urls import reverse
from django.utils import timezone

from apps.accounts.models import Membership, Role
from apps.core import suspension
from apps.core.wording import counted, format_age, listed
from apps.credits.models import CreditRequest
from apps.fleet.models import Cluster, Device, Node
from apps.health.models import Fault
from apps.monitoring.delivery.models import MetricAccess
from apps.monitoring.models import LedgerCheck, TaskRecord
from apps.operations.doctor import background
from apps.operations.doctor.clusters import NONE as NO_CLUSTERS
from apps.operations.models import Checkup
from apps.operations.overview.links import list_of, page_of
from apps.runtimes.protocol import Check, Verdict
from apps.sessions.models import Run, Session
from apps.sessions.states import RunPhase, State

MOST_NAMED = 3
LONG_WAIT = timedelta(days=1)
LATELY = timedelta(days=1)
LONGEST_SILENCE = timedelta(minutes=1)  # Some sweeps run every second.


class Level(IntEnum):
    FAULT = 1
    REQUEST = 2
    WARNING = 3


@dataclass(frozen=True)
class Concern:
    level: Level
    title: str
    details: str
    path: str


def find(clusters: list[Cluster], checkup: Checkup | None) -> list[Concern]:
    found = [*_upkeep(), *_clusters(clusters), *_hardware(), *_work(), *_requests(), *_doctor(checkup, clusters)]
    return sorted(found, key=lambda concern: concern.level)


def _upkeep() -> Iterator[Concern]:
    if suspension.is_suspended():
        yield Concern(Level.FAULT, "Confirm the restore", suspension.EXPLANATION, reverse("admin:core_restore_confirm"))
    tasks = list_of("reports_taskrecord")
    records = list(TaskRecord.objects.filter(name__in=settings.CELERY_BEAT_SCHEDULE))
    last = max(filter(None, (record.well_at for record in records)), default=None)
    if last is None or timezone.now() - last > LONGEST_SILENCE:
        since = f"The last sweep ran {format_age(timezone.now() - last)} ago" if last else "No sweep has run yet"
        details = f"{since}, so sessions do not start, stop or get billed. Run `gshare doctor` on the server."
        yield Concern(Level.FAULT, "Background work is not running", details, tasks)
    elif (check := background.judge_sweeps(records)).verdict is not Verdict.OK:
        yield Concern(Level.WARNING, "Some background work is overdue", check.message, tasks)
    if books := LedgerCheck.objects.exclude(breaches=0).first():
        details = f"Its last check found {counted(books.breaches, 'problem')}. `gshare check_ledger` lists them."
        yield Concern(Level.FAULT, "The ledger is not sound", details, list_of("reports_ledgercheck"))


def _clusters(clusters: list[Cluster]) -> Iterator[Concern]:
    for cluster in clusters:
        path = page_of("fleet_cluster", cluster.pk)
        if not cluster.is_connected:
            details = f"{cluster.last_error} {cluster.last_report}".strip()
            yield Concern(Level.FAULT, f"Cluster {cluster} is not connected", details, path)
        elif cluster.origin_problem:
            yield Concern(Level.FAULT, f"Cluster {cluster} takes no sessions", cluster.origin_problem, path)
        elif cluster.is_gateway_silent:
            details = "Its gateway has not called lately. Look at its pods and their logs."
            yield Concern(Level.FAULT, f"Sessions on {cluster} cannot be opened", details, path)


def _hardware() -> Iterator[Concern]:
    nodes = Node.objects.filter(deleted=False, cluster__retired_at=None)
    yield from _about(
        nodes.filter(online=False),
        Level.FAULT,
        ("node is offline", "nodes are offline"),
        list_of("fleet_node", online__exact=0),
    )
    yield from _about(
        Fault.objects.open().filter(device__node__in=nodes).select_related("device__node", "device__card"),
        Level.FAULT,
        ("device is out of service", "devices are out of service"),
        list_of("health_devicehealth", service="out"),
    )
    cards = Device.objects.filter(node__in=nodes.filter(online=True), present=True)
    yield from _about(
        cards.filter(healthy=False, fenced=False).select_related("node", "offering"),
        Level.FAULT,
        ("card is reported as unusable", "cards are reported as unusable"),
        list_of("fleet_device", present__exact=1, healthy__exact=0, fenced__exact=0),
    )
    yield from _about(
        nodes.filter(online=True, cordoned=True),
        Level.WARNING,
        ("node is cordoned", "nodes are cordoned"),
        list_of("fleet_node", online__exact=1, cordoned__exact=1),
    )
    yield from _about(
        nodes.filter(online=True, cordoned=False, drain_at__isnull=False),
        Level.WARNING,
        ("node is to be drained", "nodes are to be drained"),
        list_of("fleet_node", online__exact=1, cordoned__exact=0, drain_at__isnull=False),
    )


def _work() -> Iterator[Concern]:
    now, sessions = timezone.now(), "gpu_sessions_session"
    yield from _about(
        Session.objects.filter(pk__in=Run.objects.filter(phase=RunPhase.LOST, node_is_off=False).values("session")),
        Level.FAULT,
        ("session is locked on a dead node", "sessions are locked on dead nodes"),
        list_of("gpu_sessions_run", phase__exact=RunPhase.LOST),
    )
    yield from _about(
        Session.objects.filter(state=State.FAILED, state_changed_at__gt=now - LATELY),
        Level.WARNING,
        ("session has failed in the last day", "sessions have failed in the last day"),
        list_of(sessions, state__exact=State.FAILED),
    )
    yield from _about(
        Session.objects.filter(state=State.QUEUED, state_changed_at__lt=now - LONG_WAIT),
        Level.WARNING,
        ("session has been queued for over a day", "sessions have been queued for over a day"),
        list_of(sessions, state__exact=State.QUEUED),
    )


def _requests() -> Iterator[Concern]:
    pending = CreditRequest.objects.pending().with_parties()
    admins = Membership.objects.filter(user__is_active=True, user__is_super_admin=False)
    has_lead = Exists(admins.filter(role=Role.GROUP_ADMIN, group=OuterRef("group")))
    has_org_admin = Exists(admins.filter(role=Role.ORG_ADMIN, organization=OuterRef("group__organization")))
    yield from _about(
        pending.exclude(has_org_admin | (has_lead & Q(for_group=False))),
        Level.REQUEST,
        ("request for credit waits for your answer", "requests for credit wait for your answer"),
        list_of("credits_creditrequest", state__exact=CreditRequest.State.PENDING),
    )
    yield from _about(
        MetricAccess.objects.filter(spec__metricIsolation=False, isolation_lifted=False),
        Level.REQUEST,
        ("delivery asks for every team's metrics", "deliveries ask for every team's metrics"),
        list_of("metric_delivery_metricaccess", isolation_lifted__exact=0),
    )


def _about(rows: QuerySet[Any], level: Level, titles: tuple[str, str], path: str) -> Iterator[Concern]:
    if count := rows.count():
        names = [str(row) for row in rows[:MOST_NAMED]]
        more = [f"and {count - len(names)} more"] if count > len(names) else []
        yield Concern(level, f"{count} {titles[count > 1]}", listed(names + more), path)


def _doctor(checkup: Checkup | None, clusters: list[Cluster]) -> Iterator[Concern]:
    doctor = reverse("admin:operations_checkup_changelist")
    if checkup is None:
        yield Concern(Level.WARNING, "Doctor has not checked this site yet", "A worker has been asked to.", doctor)
        return
    age = format_age(checkup.age)
    if checkup.is_stale:
        details = f"They are {age} old, so they may no longer hold. A worker has been asked for new ones."
        yield Concern(Level.WARNING, "Doctor's findings are out of date", details, doctor)
    for check in checkup.checks:
        cluster = _subject_of(check, clusters)
        is_known_live = check == NO_CLUSTERS or check.name == "Restore" or (cluster and not cluster.is_connected)
        if check.verdict is Verdict.OK or is_known_live:
            continue
        level = Level.FAULT if check.verdict is Verdict.FAILED else Level.WARNING
        path = page_of("fleet_cluster", cluster.pk) if cluster else doctor
        yield Concern(level, check.name, f"{check.message} (Doctor, {age} ago)", path)


def _subject_of(check: Check, clusters: list[Cluster]) -> Cluster | None:
    heading = check.name.partition(": ")[0]
    return next((each for each in clusters if heading == f"Cluster {each}" or heading.endswith(f" of {each}")), None)
