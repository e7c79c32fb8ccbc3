"""What an owner is shown of the people whom they have let in."""

from dataclasses import dataclass
from datetime import datetime
from typing import Self

from django.db.models import Max, QuerySet
from django.utils import timezone

from apps.audit.models import AuditEntry
from apps.sessions.models import Session, Visit
from apps.sessions.services.visits import PROGRAM_VISIT


@dataclass(frozen=True)
class Entrance:
    email: str
    kind: Visit.Kind
    port: int | None  # None is the whole session.
    entered_at: datetime

    @classmethod
    def recorded_in(cls, entry: AuditEntry) -> Self:
        return cls(entry.actor, Visit.Kind(entry.after["by"]), entry.after["port"], entry.created_at)


def history(session: Session) -> QuerySet[AuditEntry]:
    """From the audit log, since a `Visit` is deleted once it has ended."""
    return AuditEntry.objects.filter(action="session.visit", target_id=session.pk)


def present(session: Session) -> list[Entrance]:
    """One for each person, way and port, latest first. A browser counts for as long as its cookie would be let in."""
    visits = Visit.objects.allowed().filter(run__session=session, entered_at__isnull=False)
    visits = visits.exclude(user=session.owner_id)
    visits = visits.exclude(kind=Visit.Kind.PROGRAM, entered_at__lte=timezone.now() - PROGRAM_VISIT)
    latest = visits.values_list("user__email", "kind", "port").annotate(at=Max("entered_at")).order_by("-at")
    return [Entrance(email, Visit.Kind(kind), port or None, at) for email, kind, port, at in latest]
