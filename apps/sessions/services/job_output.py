"""A job's log: copying it from the runtime, keeping the end of it, and reading it by offset."""

from contextlib import suppress
from dataclasses import dataclass

from django.db import transaction
from django.db.models import F
from django.db.models.functions import Length

from apps.core import data_folder, terminal
from apps.core.limits import MAX_JOB_LOG_LENGTH, MAX_LONG_JOB_LOGS
from apps.core.tasks import nudge, single_flight
from apps.fleet import runtimes
from apps.runtimes.jobs import GAP
from apps.runtimes.protocol import Runtime, RuntimeFailure
from apps.sessions.models import Job, OutputPiece, Run, RunQuerySet
from apps.sessions.services import timeline
from apps.sessions.services.redaction import redacted
from apps.sessions.states import RunPhase

PAGE_LENGTH = 256 * 1024
_ALWAYS_KEPT = 8 * 1024
_READ_TO_ITS_END = "end"  # In place of a run's cursor.


@dataclass(frozen=True)
class Page:
    text: str
    offset: int  # Past the one that was asked for, if what lay between has been dropped.
    is_complete: bool  # The job is over, and nothing follows.
    skipped: int = 0  # The old frames of a progress bar, which came after `text`.

    @property
    def next_offset(self) -> int:
        return self.offset + len(self.text) + self.skipped


def read(job: Job, offset: int) -> Page:
    """A reader who has caught up brings the log up to date, and has the job's end noticed at once."""
    if not job.is_finished and job.output_length - offset < PAGE_LENGTH:
        for run_id in _reachable().filter(job=job).values_list("pk", flat=True):
            with single_flight("collect_output", run_id) as is_first, suppress(RuntimeFailure):
                if is_first:
                    collect(run_id)
                    nudge("reconcile_run", run_id)
    job.refresh_from_db(fields=["state", "output_length"])
    starts = job.output.values_list("start", flat=True)
    if (first := starts.filter(start__lte=offset).last()) is None:
        first = starts.first()
    if first is None:
        return Page("", job.output_length, job.is_finished)
    offset = min(max(offset, first), job.output_length)
    pieces = list(job.output.filter(start__gte=first, start__lt=offset + PAGE_LENGTH))
    first = pieces[0].start if pieces else offset  # It may just have been dropped.
    offset = max(offset, first)
    adjoining, end = [], first
    for piece in pieces:
        if piece.start == end:
            adjoining.append(piece.text)
            end += len(piece.text)
    text = "".join(adjoining)[offset - first :][:PAGE_LENGTH]
    next_offset = offset + len(text)
    goes_on_at = starts.filter(start__gte=next_offset).first() if end <= next_offset < job.output_length else None
    skipped = goes_on_at - next_offset if goes_on_at else 0
    return Page(text, offset, job.is_finished and next_offset >= job.output_length, skipped)


def read_end(job: Job, length: int) -> str:
    page = read(job, max(job.output_length - length, 0))
    if page.next_offset < job.output_length:  # Reading brought in more than a page.
        page = read(job, max(job.output_length - length, 0))
    return page.text[-length:]


def read_for_page(job: Job, length: int) -> tuple[str, bool]:
    """The end of it, to which a progress bar adds only one line, and whether anything is left out before that."""
    text = read_end(job, length)
    is_whole = len(text) >= job.output_length
    if "\r" in text and not is_whole:
        text, is_whole = read_all(job), job.output.filter(start=0).exists()
    shown = terminal.without_old_frames(text)
    if len(shown) <= length and is_whole:
        return shown, False
    _, _, whole_lines = shown[-length:].partition("\n")
    return whole_lines or shown[-length:], True


def read_all(job: Job) -> str:
    return "".join(job.output.values_list("text", flat=True))


def nudge_collections() -> None:
    for run_id in _reachable().values_list("pk", flat=True):
        nudge("collect_output", run_id)


def collect(run_id: str) -> None:
    if data_folder.is_down_to_last_reserve(after_bytes=2 * _ALWAYS_KEPT):
        return  # It stays with the runtime until there is room, or the job ends.
    if run := _reachable().select_related("node__cluster", "session").filter(pk=run_id).first():
        collect_from(runtimes.runtime_for(run.node.cluster), run)


def collect_from(runtime: Runtime, run: Run) -> None:
    """Of several that read from one cursor, one is kept. The rest read again, since they may have seen more."""
    row = Run.objects.live().filter(pk=run.pk)  # Once it has ended, the log is the next attempt's.
    while (cursor := row.values_list("output_cursor", flat=True).first()) not in (None, _READ_TO_ITS_END):
        output = runtime.output(run.ref, after=cursor or "")
        next_cursor = _READ_TO_ITS_END if output.is_last else output.cursor
        if next_cursor == cursor or run.job_id is None:
            return
        text = _as_room_allows(terminal.without_old_frames(redacted(output.text, run)))
        with timeline.locked_run(run):  # The session first, since cancelling writes the job and then the run.
            if row.filter(output_cursor=cursor).update(output_cursor=next_cursor):
                append(run.job_id, text)
                if not output.has_more:
                    return


def mark_if_cut_short(run: Run) -> None:
    """For a run that is lost or gone, and so may have printed more than was copied."""
    if run.job_id and run.ready_at and run.output_cursor != _READ_TO_ITS_END:
        _append_line(run.job_id, GAP)


def mark_next_attempt(run: Run, reason: str) -> None:
    """Only once the run has ended: a lost one's last lines come in if its node returns."""
    if run.job and run.phase == RunPhase.ENDED and run.job.attempt != run.job_attempt:
        _append_line(run.job.pk, f"[gShare: {reason} Attempt {run.job.attempt} follows.]\n")


def _append_line(job_id: str, line: str) -> None:
    last = OutputPiece.objects.filter(job=job_id).last()
    append(job_id, line if last is None or last.text.endswith("\n") else f"\n{line}")


def _as_room_allows(text: str) -> str:
    """A log must not take the room that stopping its job needs."""
    if len(text) <= _ALWAYS_KEPT or not data_folder.is_down_to_last_reserve(after_bytes=len(text.encode())):
        return text
    note = f"[gShare: the disk was full, so {len(text) - _ALWAYS_KEPT:,} characters of output are missing here.]"
    return f"\n{note}\n{text[-_ALWAYS_KEPT:]}"


@transaction.atomic
def append(job_id: str, text: str) -> None:
    job = Job.objects.filter(pk=job_id)
    job.update(output_length=F("output_length") + len(text))
    end, kept = job.values_list("output_length", flat=True).get(), text[-MAX_JOB_LOG_LENGTH:]
    OutputPiece.objects.bulk_create(
        OutputPiece(job_id=job_id, start=end - len(kept) + at, text=kept[at : at + PAGE_LENGTH])
        for at in range(0, len(kept), PAGE_LENGTH)
    )
    if (page := end // PAGE_LENGTH) > (end - len(text)) // PAGE_LENGTH:
        _drop_old_frames(job_id, since=(page - 2) * PAGE_LENGTH, until=(page - 1) * PAGE_LENGTH)
        _keep_the_end(job_id)


def _drop_old_frames(job_id: str, *, since: int, until: int) -> None:
    """Someone who follows a log has every frame stored. What is left ends where it did, so no reader misses a line."""
    pieces = list(OutputPiece.objects.filter(job=job_id, start__gte=max(since, 1), start__lt=until))
    text = "".join(piece.text for piece in pieces)
    if len(thinned := terminal.without_old_frames(text)) < len(text):
        OutputPiece.objects.filter(job=job_id, start__range=(pieces[0].start, pieces[-1].start)).delete()
        end = pieces[-1].start + len(pieces[-1].text)
        OutputPiece.objects.create(job_id=job_id, start=end - len(thinned), text=thinned)


def _keep_the_end(job_id: str) -> None:
    pieces, kept = OutputPiece.objects.filter(job=job_id), 0
    for start, length in pieces.order_by("-start").values_list("start", Length("text")):
        if (kept := kept + length) > MAX_JOB_LOG_LENGTH:
            pieces.filter(start__lte=start).delete()
            return


def make_room(job: Job) -> None:
    """For a long log, by dropping the oldest of its owner's other long ones."""
    if job.output_length > PAGE_LENGTH:
        long_ones = Job.objects.filter(session__owner=job.session.owner_id, output_length__gt=PAGE_LENGTH)
        surplus = long_ones.exclude(ended_at=None).order_by("-ended_at").values("pk")[MAX_LONG_JOB_LOGS:]
        OutputPiece.objects.filter(job__in=surplus).delete()


def _reachable() -> RunQuerySet:
    return Run.objects.filter(job__isnull=False, phase=RunPhase.RUNNING, node__cluster__last_error="", node__ready=True)
