"""Taking one person's folder, under a lease. What cannot be read is tried again, and never counts as missing."""

import threading
import zlib
from dataclasses import dataclass, field
from datetime import timedelta

from django.conf import settings
from django.db import transaction
from django.utils import timezone

from apps.core import data_folder
from apps.core.amounts import format_size
from apps.core.disk_room import MIB
from apps.core.errors import Refusal
from apps.core.tasks import nudge
from apps.core.wording import counted
from apps.sessions.collecting import reading, roll
from apps.sessions.collecting.limits import KEEP_TRYING, MAX_NAMED_AS_LEFT_OUT
from apps.sessions.collecting.models import Outcome, Submission, SubmissionPiece, SubmissionQuerySet
from apps.sessions.collecting.services import collections, news
from apps.sessions.workspaces import folders
from apps.sessions.workspaces.services import file_servers
from gsharectl.transfer.entries import FileError, Interrupted, shown

LEASE = timedelta(minutes=3)
SHORTEST_PAUSE, LONGEST_PAUSE = timedelta(seconds=2), timedelta(minutes=10)
WAIT_FOR_A_QUIET_MOMENT = timedelta(seconds=30)  # A notebook that is being saved can be read a little later.
PIECE_BYTES = 512 * 1024
AT_ONCE = 3  # In one worker, which must leave threads to billing and starting.
_TURNS = threading.BoundedSemaphore(AT_ONCE)


def nudge_due() -> None:
    for _ in Submission.objects.due().values("pk")[:AT_ONCE]:
        nudge("take_submission")


def take_next() -> None:
    """Each task takes the one that has waited longest, and hands on to another task."""
    if not _TURNS.acquire(blocking=False):
        return
    try:
        if (submission := _claim()) is None:
            return
        _Attempt(submission).run()
    finally:
        _TURNS.release()
    nudge("take_submission")


@transaction.atomic
def _claim() -> Submission | None:
    due = Submission.objects.due().select_for_update(of=["self"], no_key=True, skip_locked=True)
    if submission := due.select_related("collection__group", "user").order_by("try_at", "pk").first():
        submission.attempt, submission.try_at = submission.attempt + 1, timezone.now() + LEASE
        submission.save(update_fields=["attempt", "try_at"])
        submission.pieces.all().delete()  # Of an attempt that crashed.
    return submission


@dataclass
class _Attempt:
    submission: Submission
    _held: bytearray = field(default_factory=bytearray)
    _pieces: int = 0
    _stored_bytes: int = 0

    def run(self) -> None:
        try:
            self._take()
        except reading.NothingThere as absence:
            self._finish(Outcome.NO_FOLDER, str(absence))
        except (FileError, Interrupted, Refusal) as error:
            self._put_off(shown(str(error)))
        except Exception:
            self._put_off("The cause is in the server's log.")
            raise

    def _take(self) -> None:
        submission, collection = self.submission, self.submission.collection
        source = roll.source_for(collection, submission.user)  # Anew, since consent can have ended meanwhile.
        if isinstance(source, roll.NoSource):
            self._finish(*source)
            return
        submission.session, began_at = source, timezone.now()
        # The server's start goes on meanwhile, so a whole class's servers start side by side.
        workspace = file_servers.files_of(folders.of(source, source.owner), wait_seconds=0)
        max_bytes = self._allowance()
        haul = reading.read(workspace, collection.folder, max_bytes=max_bytes, keep=self._keep)
        if haul.has_changing and began_at < submission.trying_since + WAIT_FOR_A_QUIET_MOMENT:
            raise Interrupted("A file changed while it was read.")
        if haul.outcome == Outcome.UNREADABLE:
            raise Interrupted("None of the files in the folder could be read.")
        self._store()
        if haul.left_out:
            haul.notes.append(f"{counted(len(haul.left_out), 'item')} left out.")
        if any(each.reason == reading.TOO_LARGE for each in haul.left_out):
            haul.notes.append(f"There was room for {format_size(max_bytes)} from each person.")
        submission.taken_at, submission.stored_bytes = began_at, self._stored_bytes
        submission.listing, submission.omissions = haul.files, haul.left_out[:MAX_NAMED_AS_LEFT_OUT]
        submission.file_count, submission.left_out_count = len(haul.files), len(haul.left_out)
        submission.size_bytes = sum(file.size_bytes for file in haul.files)
        submission.changed_late_count = sum(file.modified_at > collection.due_at for file in haul.files)
        self._finish(haul.outcome, " ".join(haul.notes))

    def _allowance(self) -> int:
        """Nobody gets more than an even part of the group's room, so those who come first cannot use it up."""
        collection = self.submission.collection
        even_part = collections.room_left(collection.group) // max(1, collection.submissions.waiting().count())
        return min(settings.COLLECTED_MIB_PER_PERSON * MIB, even_part)

    def _keep(self, data: memoryview) -> None:
        self._held += data
        if len(self._held) >= PIECE_BYTES:
            self._store()

    def _store(self) -> None:
        if not self._held:
            return
        # Well before it is full, which would keep everyone's sessions from starting.
        if (room := data_folder.database_room()) and not room.is_ample:
            raise data_folder.DiskFull("gShare's disk is nearly full. An admin has to make room.")
        content = zlib.compress(self._held, 1)
        with transaction.atomic():
            if not self._ours().update(try_at=timezone.now() + LEASE):
                raise Interrupted("Another task has taken over.")
            SubmissionPiece.objects.create(submission=self.submission, number=self._pieces, content=content)
        self._held.clear()
        self._pieces, self._stored_bytes = self._pieces + 1, self._stored_bytes + len(content)

    def _put_off(self, problem: str) -> None:
        now = timezone.now()
        if (so_far := now - self.submission.trying_since) >= KEEP_TRYING:
            self._finish(Outcome.UNREADABLE, problem)
        else:
            self._ours().update(try_at=now + min(max(so_far / 10, SHORTEST_PAUSE), LONGEST_PAUSE), note=problem)

    @transaction.atomic
    def _finish(self, outcome: Outcome, note: str) -> None:
        submission = self.submission
        if not (collections.lock(submission.collection) and self._ours().locked().first()):
            return
        submission.outcome, submission.note = outcome, note
        if outcome != Outcome.UNREADABLE:
            submission.taken_at = submission.taken_at or timezone.now()
        submission.save()
        if not submission.file_count:
            submission.pieces.all().delete()
        news.tell_of_outcomes([submission])
        collections.finish_if_done(submission.collection)

    def _ours(self) -> SubmissionQuerySet:
        return Submission.objects.waiting().filter(pk=self.submission.pk, attempt=self.submission.attempt)
