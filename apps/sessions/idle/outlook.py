"""What a session's page and the API say about its idleness."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from django.conf import settings
from django.utils import timezone

from apps.catalog.policies import limits_for
from apps.sessions.idle.countdown import Cause, Timeouts, Trail
from apps.sessions.idle.examination import LONGEST_UNWATCHED, timeouts_for, timeouts_of
from apps.sessions.idle.models import Watch
from apps.sessions.idle.services.pauses import extension
from apps.sessions.models import Session
from apps.sessions.parking.eligibility import Eligibility


@dataclass(frozen=True)
class Outlook:
    session: Session
    trail: Trail
    timeouts: Timeouts
    measured_at: datetime | None
    cause: Cause | None
    pause_at: datetime | None
    will_park: bool  # At `pause_at`, and not pause.
    is_warned: bool
    extension: timedelta  # What "keep running" would add now.
    is_dry_run: bool

    @property
    def window(self) -> timedelta:
        return self.trail.window(self.timeouts)

    @property
    def unused_gpu_window(self) -> timedelta:
        is_limited = self.session.gpu_count and self.timeouts.gpu_unused
        return max(self.timeouts.gpu_unused, self.window) if is_limited else timedelta()

    @property
    def time_left(self) -> timedelta | None:
        return max(self.pause_at - timezone.now(), timedelta()) if self.pause_at else None


def outlook_of(session: Session) -> Outlook:
    """For a running session."""
    watch = Watch.objects.running().filter(run__session=session).select_related("run__node").first() or Watch()
    limits = limits_for(session.owner, session.group)
    run = watch.run if watch.run_id else session.live_run
    current_from = timezone.now() - LONGEST_UNWATCHED
    if run and run.restored_at:
        current_from = max(current_from, run.restored_at)
    is_current = watch.measured_at is not None and watch.measured_at >= current_from
    trail = watch.trail if is_current else watch.trail.interrupted()
    timeouts = timeouts_for(run, watch, limits, Eligibility([run])) if run else timeouts_of(limits)
    deadline = trail.deadline(timeouts, kept_until=watch.kept_until)
    return Outlook(
        session,
        trail,
        timeouts,
        watch.measured_at,
        cause=Cause(watch.cause) if watch.cause else deadline and deadline.cause,
        pause_at=watch.pause_at or (deadline.at if deadline else None),
        will_park=watch.parks if watch.pause_at else timeouts.parks,
        is_warned=watch.pause_at is not None,
        extension=extension(watch, limits) if watch.pause_at else timedelta(),
        is_dry_run=settings.REAPER_DRY_RUN,
    )
