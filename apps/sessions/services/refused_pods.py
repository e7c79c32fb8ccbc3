"""Who is told what when a node will not take a run's pod. Its owner hears of no single try."""

from collections.abc import Iterable
from datetime import timedelta

from django.db.models import Exists, OuterRef
from django.urls import reverse
from django.utils import timezone

from apps.notifications.services import notify_super_admins
from apps.sessions.models import Run, RunQuerySet, Session
from apps.sessions.services import timeline
from apps.sessions.shunning import BACK_OFF
from apps.sessions.states import StopCause

QUIET_BETWEEN_NOTICES = timedelta(hours=6)
RETRY_WITHIN = BACK_OFF[-1] + BACK_OFF[0]  # A later start has waited for room, and not for the back-off.


def record(run: Run, reason: str) -> None:
    """The caller holds the fleet lock, so that of a class that is refused together, only one is the first."""
    lately = Run.objects.filter(
        stop_cause=StopCause.UNSCHEDULABLE, stopped_at__gt=timezone.now() - QUIET_BETWEEN_NOTICES
    )
    if not lately.filter(node=run.node_id).exclude(refusal="").exists():
        notify_super_admins(
            f"{run.node} in {run.node.cluster} would not take a session's pod",
            f"It had room for {run.session.owner}'s “{run.session}”, as far as gShare knew. {reason} Sessions that it "
            "refuses go elsewhere, or try it again less and less often. Cordon it while you look into it: once it is "
            "uncordoned, they try it at once.",
            path=reverse("admin:fleet_node_change", args=[run.node_id]),
        )
    Run.objects.filter(pk=run.pk).update(refusal=reason)


def retrying(sessions: Iterable[Session]) -> set[str]:
    """Those whose start is one more try, which may come to nothing again."""
    recent = _unrelieved().filter(session__in=sessions, stopped_at__gt=timezone.now() - RETRY_WITHIN)
    return set(recent.values_list("session", flat=True))


def announce_if_overdue(run: Run) -> None:
    """For a run that is about to be marked ready. Its owner has not been told that this try had begun."""
    stops = sorted(filter(None, _unrelieved().filter(session=run.session_id).values_list("stopped_at", flat=True)))
    if stops and run.created_at - stops[-1] < RETRY_WITHIN and run.created_at - stops[0] >= BACK_OFF[0]:
        timeline.tell_owner(run.session, "is ready", "Its wait is over. It is billed from now.")


def _unrelieved() -> RunQuerySet:
    has_run_since = Run.objects.filter(session=OuterRef("session"), ready_at__gte=OuterRef("stopped_at"))
    return Run.objects.filter(~Exists(has_run_since), stop_cause=StopCause.UNSCHEDULABLE)
