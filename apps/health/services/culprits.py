"""Telling people of the Xids that their own programs cause."""

from collections.abc import Iterable
from datetime import timedelta

from django.db.models import Q
from django.utils import timezone

from apps.fleet.models import Device
from apps.health import xids
from apps.health.models import Source
from apps.health.services.history import DCGM_LAG, Sighting
from apps.sessions.models import Run
from apps.sessions.services import timeline

# A loop can cause thousands, so a timeline gets each code once in this time.
QUIET_FOR = timedelta(hours=1)


def note_on_timelines(card: Device, sightings: Iterable[Sighting]) -> None:
    theirs = [each for each in sightings if each.code in xids.CAUSED_BY_PROGRAMS and each.is_dated]
    if not theirs:
        return
    earliest = min(sighting.at for sighting in theirs) - DCGM_LAG
    runs = list(card.runs.filter(Q(stopped_at=None) | Q(stopped_at__gte=earliest)).defer("log_tail"))
    blamed = {(run.session_id, each.code) for each in theirs if (run := _culprit(each, card, runs))}
    for session_id, code in sorted(blamed):
        session = timeline.lock_session(session_id)
        news = f"A program in this session caused {xids.describe(code)} on its GPU. That is usually a bug in it."
        if not session.timeline.filter(reason=news, created_at__gt=timezone.now() - QUIET_FOR).exists():
            timeline.note(session, news)


def _culprit(sighting: Sighting, card: Device, runs: list[Run]) -> Run | None:
    """Only when nobody else can have done it."""
    if sighting.pod_uids or sighting.run_ids:
        is_alone = len(set(sighting.pod_uids)) <= 1 and len(set(sighting.run_ids)) == 1
        return next((run for run in runs if is_alone and run.pk in sighting.run_ids), None)
    since = sighting.at - DCGM_LAG if sighting.source == Source.DCGM else sighting.at
    holders = [run for run in runs if run.created_at <= sighting.at and (run.stopped_at or since) >= since]
    return holders[0] if len(holders) == 1 and not card.foreign_slots else None
