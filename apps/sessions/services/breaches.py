"""Telling a run's owner what its runtime did about a limit, and which size would do."""

from datetime import timedelta

from django.utils import timezone

from apps.catalog.models import Preset
from apps.runtimes.breaches import Breach, Limit
from apps.runtimes.protocol import WorkloadStatus
from apps.sessions.models import Event, Run, Session
from apps.sessions.services import runs, timeline
from apps.sessions.states import RunPhase, StopCause

# A loop that starts the same program again and again must not fill an inbox.
LEAST_BETWEEN_NOTIFICATIONS = timedelta(minutes=10)
SHOWN_FOR = timedelta(minutes=15)
_NEWS = {
    Limit.MEMORY: "ran out of memory",
    Limit.PROCESSES: "has too many processes",
    Limit.CARD_MEMORY: "passed its share of its card's memory",
}


def pass_on(run: Run, status: WorkloadStatus) -> None:
    if not status.has_breaches_after(run.breaches_told):
        return
    with timeline.locked_run(run) as run:
        latest = {breach.limit: breach for breach in status.breaches if breach.number > run.breaches_told}
        for breach in sorted(latest.values(), key=lambda each: each.number):
            run.breaches_told, run.last_breach = breach.number, f"{breach.text} {_advice(run, breach)}".strip()
            run.save(update_fields=["breaches_told", "last_breach"])
            is_going = run.phase in (RunPhase.STARTING, RunPhase.RUNNING)
            if breach.ends_run and is_going and status.exit_code is None:
                runs.interrupt(run, StopCause.OVER_LIMIT, run.last_breach)
                continue
            timeline.note(run.session, run.last_breach)
            if not (breach.ends_run or status.exit_code):  # A job that has failed is announced with this reason.
                _notify(run, _NEWS[Limit(breach.limit)])


def recent(session: Session) -> Event | None:
    """The timeline's row for a limit that its present run has just passed, and has outlived."""
    run = session.live_run
    if not (run and run.last_breach and run.phase == RunPhase.RUNNING):
        return None
    return session.timeline.filter(reason=run.last_breach, created_at__gt=timezone.now() - SHOWN_FOR).first()


def _notify(run: Run, news: str) -> None:
    since = max(run.created_at, timezone.now() - LEAST_BETWEEN_NOTIFICATIONS)
    recent = run.session.owner.notifications.filter(path=run.session.get_absolute_url(), created_at__gte=since)
    if not recent.filter(title__endswith=news).exists():
        timeline.tell_owner(run.session, news, run.last_breach)


def _advice(run: Run, breach: Breach) -> str:
    if breach.limit != Limit.MEMORY:
        return ""
    larger = Preset.objects.enabled().filter(memory_mib__gte=breach.needed_mib, memory_mib__lte=run.node.memory_mib)
    preset = larger.filter(resources=run.resources).order_by("memory_mib", "cpu_millis").first()
    if preset is None:
        return "No preset with more memory fits this machine."
    return f"The smallest preset that may do is “{preset}” ({preset.size})."
