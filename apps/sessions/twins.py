"""Noticing another installation with this one's mark: a backup that was restored while its original still runs."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime

from ulid import ULID

from apps.core.models import Restore
from apps.runtimes.protocol import WorkloadStatus
from apps.sessions.models import Run


def among(workloads: Sequence[WorkloadStatus]) -> list[WorkloadStatus]:
    """Those that another installation has started.

    A run's row comes before its pod and is kept for good. Only a restore loses rows, and none of a later run.
    """
    begun = {status.run_id: moment for status in workloads if (moment := _begun_at(status.run_id))}
    if not begun:
        return []
    ours = set(Run.objects.filter(pk__in=begun).values_list("pk", flat=True))
    restored_at = Restore.objects.values_list("restored_at", flat=True).first()
    theirs = {pk for pk, moment in begun.items() if pk not in ours and (restored_at is None or moment > restored_at)}
    return [status for status in workloads if status.run_id in theirs]


def _begun_at(run_id: str) -> datetime | None:
    with suppress(ValueError, OverflowError):
        return ULID.from_str(run_id.removeprefix("run_")).datetime
    return None
