"""Keeping what sessions said of their disks, warning of full ones, and deciding when to ask again."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict
from datetime import datetime, timedelta

from django.db import transaction

from apps.accounts.models import User
from apps.core.models import save_all
from apps.core.parallel import CallFailed
from apps.notifications.models import Notification, Topic
from apps.notifications.services import notify_all
from apps.runtimes.folder_sizes import WORKSPACE
from apps.runtimes.volumes import DiskUsage, DiskUse
from apps.sessions.models import Run
from apps.sessions.workspaces import wording
from apps.sessions.workspaces.models import Disk, VolumeDisk, WorkspaceDisk
from apps.sessions.workspaces.services.counting import Counted
from apps.storage.services import notices

USUALLY = timedelta(minutes=5)
WHEN_NEARLY_FULL = timedelta(minutes=1)
NEARLY_FULL_PERCENT = 80
# The wait after a failure doubles from a minute to about an hour, so that hung pods do not use up the sweeps.
FIRST_RETRY = timedelta(minutes=1)
MOST_DOUBLINGS = 6
MOST_BYTES = 2**63 - 1  # What a column holds.
MAX_PROBLEM_LENGTH = 300

ROOMY_PERCENT = 85
# A program that writes and deletes by turns must not fill an inbox, least of all somebody else's.
LEAST_BETWEEN_WARNINGS = timedelta(hours=1)


@transaction.atomic
def take_in(
    answers: Mapping[Run, DiskUsage | CallFailed],
    volumes: Mapping[str, Mapping[str, str]],
    *,
    asked_at: datetime,
    counted: Mapping[Run, Counted] | None = None,
) -> None:
    """`volumes` has, for each run's id, the id of the volume in each folder that it was asked about."""
    uses = {run: _volume_uses(answer, volumes[run.pk]) for run, answer in answers.items()}
    workspaces = _lock_workspaces(sorted(run.session_id for run in answers))
    volume_disks = _lock_volumes(sorted({volume_id for found in uses.values() for volume_id in found}))
    measured: list[WorkspaceDisk | VolumeDisk] = []
    for run, answer in answers.items():
        disk = workspaces[run.session_id]
        if disk.measured_at and disk.measured_at > asked_at:
            continue  # A later sweep has overtaken this one.
        mounted = [volume_disks[volume_id] for volume_id in uses[run]]
        measured += [each for each in mounted if _keep(each, uses[run][each.pk], each.size_gib, asked_at)]
        if found := (counted or {}).get(run):
            by_folder = {folder: volume_disks[pk] for folder, pk in volumes[run.pk].items() if pk in uses[run]}
            _keep_counts(found, disk, by_folder)
        if isinstance(answer, CallFailed):
            _put_off(disk, run, str(answer), asked_at)
        elif not _is_possible(answer.workspace):
            _put_off(disk, run, "The session gave figures that no disk has.", asked_at)
        else:
            # The size from before it was asked: one that has grown meanwhile is not yet in the figures.
            _keep(disk, answer.workspace, run.session.workspace_gib, asked_at)
            measured.append(disk)
            is_tight = any((each.percent or 0) >= NEARLY_FULL_PERCENT for each in [disk, *mounted])
            is_tight = is_tight or bool(found and found.folders)  # Nothing else holds a writer back there.
            disk.asked_run_id, disk.failures, disk.problem = run.pk, 0, ""
            disk.due_at = asked_at + (WHEN_NEARLY_FULL if is_tight else USUALLY)
    _warn(measured, now=asked_at)
    save_all(list(workspaces.values()), [*Disk.READING, *Disk.WARNING, *WorkspaceDisk.TURN])
    save_all(list(volume_disks.values()), [*Disk.READING, *Disk.WARNING])


def _volume_uses(answer: DiskUsage | CallFailed, volumes: Mapping[str, str]) -> dict[str, DiskUse]:
    if isinstance(answer, CallFailed):
        return {}
    return {volumes[folder]: use for folder, use in answer.volumes.items() if folder in volumes and _is_possible(use)}


def _is_possible(use: DiskUse) -> bool:
    return min(use.used_bytes, use.free_bytes) >= 0 and 0 < use.used_bytes + use.free_bytes <= MOST_BYTES


def _keep(disk: Disk, use: DiskUse, size_gib: int | None, asked_at: datetime) -> bool:
    if disk.measured_at and disk.measured_at > asked_at:
        return False
    disk.measured_at, disk.measured_gib = asked_at, size_gib
    disk.used_bytes, disk.free_bytes = use.used_bytes, use.free_bytes
    counts_files = use.used_files > 0 and use.free_files >= 0
    disk.files_percent = 100 * use.used_files // (use.used_files + use.free_files) if counts_files else 0
    return True


def _keep_counts(found: Counted, workspace: WorkspaceDisk, volumes: Mapping[str, VolumeDisk]) -> None:
    disks: dict[str, Disk] = {WORKSPACE: workspace, **volumes}
    for folder, disk in disks.items():
        disk.counted_bytes = found.used.get(folder, disk.counted_bytes) if folder in found.folders else None
    if found.tally:
        workspace.tally = asdict(found.tally)


def _put_off(disk: WorkspaceDisk, run: Run, problem: str, asked_at: datetime) -> None:
    """Its last reading stays, with its date."""
    earlier = min(disk.failures, MOST_DOUBLINGS) if disk.asked_run_id == run.pk else 0
    disk.asked_run_id, disk.failures, disk.due_at = run.pk, earlier + 1, asked_at + FIRST_RETRY * 2**earlier
    disk.problem = problem.replace("\0", "")[:MAX_PROBLEM_LENGTH]  # PostgreSQL cannot store NUL.


def _lock_workspaces(ids: list[str]) -> dict[str, WorkspaceDisk]:
    WorkspaceDisk.objects.bulk_create([WorkspaceDisk(session_id=pk) for pk in ids], ignore_conflicts=True)
    disks = WorkspaceDisk.objects.filter(pk__in=ids).select_related("session")
    return {disk.pk: disk for disk in disks.locked().order_by("session_id")}


def _lock_volumes(ids: list[str]) -> dict[str, VolumeDisk]:
    VolumeDisk.objects.bulk_create([VolumeDisk(volume_id=pk) for pk in ids], ignore_conflicts=True)
    disks = VolumeDisk.objects.filter(pk__in=ids).select_related("volume__storage_class")
    return {disk.pk: disk for disk in disks.locked().order_by("volume_id")}


def _warn(disks: Iterable[WorkspaceDisk | VolumeDisk], *, now: datetime) -> None:
    """Tell of a full disk, once until it has had room again.

    The caller has just measured these disks, holds their locks, and saves them.
    """
    notifications = []
    for disk in disks:
        is_too_soon = disk.warned_at is not None and now - disk.warned_at < LEAST_BETWEEN_WARNINGS
        if (disk.percent or 0) < ROOMY_PERCENT:
            disk.is_warned = False
        elif disk.is_full and not (disk.is_warned or is_too_soon):
            disk.is_warned, disk.warned_at = True, now
            notifications += _warnings(disk)
    if notifications:
        notify_all(notifications)


def _warnings(disk: WorkspaceDisk | VolumeDisk) -> list[Notification]:
    if isinstance(disk, WorkspaceDisk):
        name, path = f"The workspace of “{disk.session}”", disk.session.get_absolute_url()
        people = [disk.session.owner_id]
    elif disk.volume.is_cache:  # Nobody can open it.
        return []
    else:
        name, path = f"The volume “{disk.volume}”", disk.volume.get_absolute_url()
        site_admins = User.objects.filter(is_super_admin=True, is_active=True)
        people = [user.pk for user in (site_admins if disk.volume.is_registered else notices.managers_of(disk.volume))]
    title = f"{name} {wording.news(disk)}"
    body = wording.advice(disk) + (" You can also grow it." if wording.growing_helps(disk) else "")
    return [Notification(user_id=pk, topic=Topic.STORAGE, title=title, body=body, path=path) for pk in people]
