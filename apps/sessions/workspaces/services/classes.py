"""Learning ahead of time which workspaces can grow, since a request to grow one cannot wait for the cluster."""

from datetime import timedelta

from django.db.models import Exists, F, OuterRef, Q
from django.utils import timezone

from apps.core.models import save_all
from apps.fleet.models import Cluster
from apps.runtimes.protocol import Runtime
from apps.runtimes.volumes import StorageClassReport
from apps.sessions.models import Run, Session
from apps.sessions.states import ENDED_STATES
from apps.sessions.workspaces.models import WorkspaceDisk
from apps.sessions.workspaces.services.disk_requests import ask_each

MOST_ASKED = 200  # In one sweep of one cluster.
ASKING_SECONDS = 5
ASK_AGAIN_AFTER = timedelta(minutes=5)


def learn(cluster: Cluster, runtime: Runtime) -> None:
    if not cluster.is_local:  # Whose one class lets volumes grow, but not workspaces.
        _follow_changes(cluster)
    now, rows = timezone.now(), []
    # Until it has run, a session may yet go to another cluster. After that, its class never changes.
    has_run = Exists(Run.objects.filter(session=OuterRef("pk"), ready_at__isnull=False))
    unknown = Session.objects.filter(has_run, cluster=cluster, disk__expandable=None).exclude(state__in=ENDED_STATES)
    due = unknown.filter(Q(disk__class_asked_at=None) | Q(disk__class_asked_at__lte=now - ASK_AGAIN_AFTER))
    sessions = list(due.order_by(F("disk__class_asked_at").asc(nulls_first=True), "-pk")[:MOST_ASKED])
    answers = ask_each(lambda session: runtime.workspace_class(session.workspace), sessions, seconds=ASKING_SECONDS)
    for session, answer in sorted(answers.items(), key=lambda item: item[0].pk):
        rows.append(disk := WorkspaceDisk(session_id=session.pk, class_asked_at=now))
        if isinstance(answer, StorageClassReport):
            disk.storage_class, disk.expandable = answer.name, answer.expandable
    save_all(rows, ["storage_class", "expandable", "class_asked_at"])


def _follow_changes(cluster: Cluster) -> None:
    """An admin can allow or forbid expansion at any time, and the cluster's list of classes is kept up to date."""
    for expandable in (True, False):
        names = cluster.storage_classes.filter(present=True, expandable=expandable).values("name")
        outdated = WorkspaceDisk.objects.filter(
            session__cluster=cluster, storage_class__in=names, expandable=not expandable
        )
        if outdated.exists():  # Spares SQLite a writer's turn.
            outdated.update(expandable=expandable)
