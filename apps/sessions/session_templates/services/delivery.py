"""Taking handouts to the sessions that run. One that is paused gets them when it next runs."""

import threading
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from django.db import transaction
from django.db.models import F, Q
from django.utils import timezone

from apps.accounts.models import User
from apps.core.errors import Refusal
from apps.core.tasks import for_each, nudge
from apps.core.wording import counted, listed
from apps.sessions.services import timeline
from apps.sessions.session_templates.merging import Merge, Outcome
from apps.sessions.session_templates.models import SessionTemplate, TemplateSession, TemplateSessionQuerySet
from apps.sessions.workspaces import folders
from apps.sessions.workspaces.services import file_servers
from gsharectl.transfer.entries import FileError, Interrupted, shown

LEASE = timedelta(minutes=3)
PATIENCE = timedelta(minutes=5)  # With a file server that does not start, before its owner is told why.
AFTER_INTERRUPTION = timedelta(seconds=1)
AFTER_LONG_INTERRUPTION = timedelta(seconds=30)
AFTER_REFUSAL = timedelta(minutes=2)
AT_ONCE = 2  # In one process, which leaves threads to billing and starting.
IN_ONE_TASK = 20
_TURNS = threading.BoundedSemaphore(AT_ONCE)


def ask_for_missing(template: SessionTemplate, user: User) -> None:
    """Deleting a file and then asking is how somebody starts over with it."""
    theirs = TemplateSession.objects.filter(template=template, user=user, template__starter_files__edition__gt=0)
    if not theirs.update(wants_missing_files=True):
        raise Refusal(f"You have no session from “{template}” that it has handed files out to.")
    nudge("deliver_handouts")


def nudge_due() -> None:
    for _ in _due().values_list("pk")[:AT_ONCE]:
        nudge("deliver_handouts")


def deliver_due() -> None:
    if _TURNS.acquire(blocking=False):
        try:
            longest_waiting = _due().order_by(F("delivery_due_at").asc(nulls_first=True))
            for_each(map(str, longest_waiting.values_list("pk", flat=True)[:IN_ONE_TASK]), _deliver)
        finally:
            _TURNS.release()


def _due() -> TemplateSessionQuerySet:
    is_free = Q(delivery_due_at=None) | Q(delivery_due_at__lte=timezone.now())
    return TemplateSession.objects.owed_files().filter(is_free, session__cluster__last_error="")


@dataclass
class _Lease:
    link_id: str
    until: datetime

    @property
    def row(self) -> TemplateSessionQuerySet:
        return TemplateSession.objects.filter(pk=self.link_id, delivery_due_at=self.until)

    def keep(self) -> None:
        if self.until - (now := timezone.now()) < LEASE * 0.8:
            if not self.row.update(delivery_due_at=now + LEASE):
                raise Interrupted("Another task has taken over.")
            self.until = now + LEASE


def _deliver(link_id: str) -> None:
    lease = _Lease(link_id, timezone.now() + LEASE)
    seen = _due().filter(pk=link_id).select_related("session", "user", "template__starter_files").first()
    if seen is None:
        return
    unchanged = TemplateSession.objects.filter(pk=link_id, delivery_due_at=seen.delivery_due_at)
    if not unchanged.update(delivery_due_at=lease.until):
        return
    files = seen.template.starter_files
    try:
        folder = replace(folders.of(seen.session, seen.user), errand="handouts")
        workspace = file_servers.files_of(folder, wait_seconds=0)
        if files.project is None:
            raise Refusal("The template has no starter files.")
        outcome = Merge(workspace, files.project, files.edition, seen.wants_missing_files, lease.keep).carry_out()
    except Interrupted as error:
        now = timezone.now()
        owed_since = max(seen.session.state_changed_at, files.handed_out_at or now)
        if now - owed_since < PATIENCE or not seen.awaited_edition:
            lease.row.update(delivery_due_at=now + AFTER_INTERRUPTION)
        else:
            lease.row.update(delivery_due_at=now + AFTER_LONG_INTERRUPTION, delivery_problem=str(error))
    except (FileError, Refusal) as error:
        lease.row.update(delivery_due_at=timezone.now() + AFTER_REFUSAL, delivery_problem=str(error))
    else:
        file_servers.dismiss(folder)  # Or a class would have twice as many pods for a while.
        _finish(seen, lease, outcome)


@transaction.atomic
def _finish(link: TemplateSession, lease: _Lease, outcome: Outcome) -> None:
    session = timeline.lock_session(link.session_id)
    changes = {"edition": link.template.starter_files.edition, "delivery_problem": " ".join(outcome.problems[:3])}
    if link.wants_missing_files:
        changes["wants_missing_files"] = False
    if not lease.row.update(delivery_due_at=None, **changes):
        return
    if outcome.arrived:
        timeline.note(session, f"Its template handed out {counted(len(outcome.arrived), 'file')}.")
    if outcome.put_beside:
        names = listed([shown(path) for path in outcome.put_beside], most=5)
        timeline.tell_owner(
            session, "has new handouts", f"Your own versions are as you left them. The new ones are {names}."
        )
