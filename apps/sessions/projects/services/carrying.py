"""Filling what caches hold, taking outputs home from them, and erasing. Bytes only pass through the control plane."""

import threading
import time
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from django.db import transaction
from django.utils import timezone

from apps.core.errors import Refusal
from apps.core.tasks import nudge, nudge_first
from apps.fleet.services import inventory
from apps.sessions.models import Run
from apps.sessions.projects import contents
from apps.sessions.projects.models import Holding, RunFolders
from apps.sessions.projects.models.caches import HoldingQuerySet
from apps.sessions.projects.services import volumes
from apps.sessions.services import job_output
from apps.sessions.states import RunPhase
from apps.sessions.workspaces import folders
from apps.sessions.workspaces.services import file_servers
from apps.storage.models import Volume
from gsharectl.transfer import copying
from gsharectl.transfer.entries import FileError, Interrupted, Problem
from gsharectl.transfer.remote import RemoteFolder
from gsharectl.transfer.stream import in_chunks

LEASE = timedelta(minutes=2)
RENEW_SECONDS = 20
LONGEST_PAUSE = timedelta(minutes=10)
SERVER_WAIT_SECONDS = 3  # A file server's start goes on meanwhile, and the next try finds it.
# A copy can take minutes, and must leave threads to billing and starting. A project is small, so it goes past.
_TURNS_FOR_PROJECTS, _TURNS_FOR_OTHERS = threading.BoundedSemaphore(2), threading.BoundedSemaphore(2)


def nudge_due() -> None:
    due = Holding.objects.due().filter(cache__cluster__last_error="").order_by("is_to_erase", "pk")
    nudge_first("carry_job_files", list(due.values_list("pk", flat=True)))


def carry(holding_id: str) -> None:
    is_project = Holding.objects.filter(pk=holding_id, project__isnull=False).exists()
    turns = _TURNS_FOR_PROJECTS if is_project else _TURNS_FOR_OTHERS
    if not turns.acquire(blocking=False):
        return
    try:
        until = timezone.now() + LEASE
        with transaction.atomic():
            holding = Holding.objects.locked().filter(pk=holding_id).first()
            if not (holding and Holding.objects.due().filter(pk=holding_id).update(busy_until=until)):
                return
        _Turn(holding, until).take()
    finally:
        turns.release()


def check(run_id: str) -> None:
    """After a job that could not begin: its cache may have lost something, which is then made again."""
    for holding in Holding.objects.filter(cache__mounts__run=run_id, written_by=None).exclude(filled_at=None):
        try:
            is_there = _open(holding.cache).stat(holding.path) is not None
        except (FileError, Interrupted, Refusal):
            return
        if not is_there:
            Holding.objects.filter(pk=holding.pk).update(filled_at=None)


def _open(volume: Volume | None) -> RemoteFolder:
    if volume is None or volume.owner is None or volume.group is None:
        raise Refusal("The volume for outputs has been erased.")
    if not volume.is_cache and volume.deleted_at:
        raise Refusal(f"The volume “{volume}” is deleted.")
    # Writable even for someone who has left the group since: these are only what their jobs made.
    folder = folders.Folder(volume, volume.owner, volume.group, volume.cluster, writable=True)
    return file_servers.files_of(folder, wait_seconds=SERVER_WAIT_SECONDS)


@dataclass
class _Turn:
    """One task's, with a holding, for as long as its lease lasts."""

    holding: Holding
    until: datetime
    _renewed: float = field(default_factory=time.monotonic)

    def take(self) -> None:
        try:
            if self.holding.is_to_erase:
                self._erase()
            elif self.holding.filled_at is None:
                self._fill()
            elif self.holding.written_by:
                self._gather(self.holding.written_by)
        except Interrupted as error:
            self._put_off(str(error), is_refused=False)
        except (FileError, Refusal) as error:
            self._put_off(str(error), is_refused=True)
            if getattr(error, "code", "") == "no_files":
                self._discard_if_missing()
        except Exception:
            self._put_off("The cause is in the server's log.", is_refused=False)  # So that no run waits for ever.
            raise

    def _fill(self) -> None:
        holding, cache = self.holding, _open(self.holding.cache)
        if holding.project:
            cache.write(holding.path, map(self._passing, in_chunks(contents.archive(holding.project))))
        elif holding.setup:
            self._copy_setup(cache, Holding.objects.within_reach(holding.setup))
        elif (home := _open(holding.home)).stat(holding.home_path) is None:
            cache.make_folder(holding.path)
        elif problems := self._copy(home.at(holding.home_path), cache.at(holding.path)):
            raise Refusal(problems[0].message)
        if self._finish(filled_at=timezone.now()):
            waiting = RunFolders.objects.filter(holdings=holding, run__phase=RunPhase.STARTING)
            nudge_first("reconcile_run", list(waiting.values_list("run", flat=True)))

    def _copy_setup(self, cache: RemoteFolder, sources: list[Holding]) -> None:
        if not sources:
            raise Refusal("The node that has it is away. Run the job again, and the setup runs again too.")
        source, files = sources[0], _open(sources[0].cache)
        if files.stat(source.path) is None:
            Holding.objects.filter(pk=source.pk).update(filled_at=None)
            raise Interrupted("What the setup made is gone from another node.")
        if problems := self._copy(files.at(source.path), cache.at(source.path)):
            raise Refusal(problems[0].message)
        if not Holding.objects.filter(pk=source.pk, filled_at=source.filled_at).exists():
            raise Interrupted("What the setup made was erased while it was copied.")

    def _gather(self, run: Run) -> None:
        holding, cache, problems = self.holding, _open(self.holding.cache), []
        # A later attempt that went on without these has the last word.
        is_overtaken = (
            run.job and run.job.runs.filter(job_attempt__gt=run.job_attempt or 0, seen_at__isnull=False).exists()
        )
        path = f"{holding.home_path}/attempt-{run.job_attempt}" if is_overtaken else holding.home_path
        if run.seen_at and cache.stat(holding.path):
            problems = self._copy(cache.at(holding.path), _open(holding.home).at(path))
        with transaction.atomic():
            if self._finish(is_to_erase=True, filled_at=None) and problems and run.job_id:
                news = f"{len(problems):,} of its outputs could not be kept. {problems[0].message}"
                job_output.append(run.job_id, f"\n[gShare: {news}]\n")
            nudge("advance_jobs", run.session_id)
            nudge("release_jobs")
            nudge("carry_job_files", holding.pk)

    def _erase(self) -> None:
        _open(self.holding.cache).delete(self.holding.path, recursive=True)
        with transaction.atomic():
            inventory.lock_fleet()  # Under which a run comes to want it again.
            if RunFolders.objects.filter(holdings=self.holding).exclude(run__phase=RunPhase.ENDED).exists():
                self._finish(is_to_erase=False)
            else:
                self._ours().delete()

    def _copy(self, source: copying.End, sink: copying.End) -> list[Problem]:
        return copying.copy(source, sink, progress=lambda *_: self._passing(b"")).problems

    def _passing(self, chunk: bytes) -> bytes:
        if time.monotonic() - self._renewed > RENEW_SECONDS:
            until = timezone.now() + LEASE
            if not self._ours().update(busy_until=until, troubled_since=None):
                raise Interrupted("Another task has taken over.")
            self.until, self._renewed, self.holding.troubled_since = until, time.monotonic(), None
        return chunk

    def _finish(self, **changes: object) -> bool:
        return bool(self._ours().update(busy_until=None, problem="", troubled_since=None, is_refused=False, **changes))

    def _put_off(self, problem: str, *, is_refused: bool) -> None:
        now = timezone.now()
        since = self.holding.troubled_since or now
        again_at = now + min((now - since) / 10, LONGEST_PAUSE)
        self._ours().update(busy_until=again_at, problem=problem, troubled_since=since, is_refused=is_refused)

    def _discard_if_missing(self) -> None:
        """So that the next job gets a new cache."""
        try:
            _open(self.holding.cache).stat("")
        except FileError:
            with transaction.atomic():
                inventory.lock_fleet()
                volumes.discard(Volume.objects.filter(pk=self.holding.cache_id))
        except Interrupted:
            return

    def _ours(self) -> HoldingQuerySet:
        return Holding.objects.filter(pk=self.holding.pk, busy_until=self.until)
