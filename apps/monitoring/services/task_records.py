from django.db.models import F
from django.utils import timezone

from apps.monitoring.models import TaskRecord


def record(name: str, *, seconds: float, has_succeeded: bool) -> None:
    """The database does the adding, so that workers side by side lose no count."""
    outcome = {"succeeded_at": timezone.now()} if has_succeeded else {"failures": F("failures") + 1}
    changes = {"runs": F("runs") + 1, "total_seconds": F("total_seconds") + seconds, "last_seconds": seconds, **outcome}
    row = TaskRecord.objects.filter(name=name)
    if not row.update(**changes):
        TaskRecord.objects.get_or_create(name=name)
        row.update(**changes)


def record_rest(name: str) -> None:
    """It came, but must not act yet. That still shows that beat and a worker are alive."""
    TaskRecord.objects.update_or_create(name=name, defaults={"rested_at": timezone.now()})
