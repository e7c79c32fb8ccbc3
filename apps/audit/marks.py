"""Entries that change how the chain is to be read. Only one that bears gShare's signature counts."""

from apps.audit import head, signatures
from apps.audit.head import Head
from apps.audit.models import AuditEntry

PRUNE_ACTION = "auditlog.prune"


def pruned_through() -> Head | None:
    """The last seal that retention has deleted."""
    heads = [Head.parse(entry.after["through"]) for entry in _genuine(PRUNE_ACTION)]
    return max(heads, default=None)


def latest_restore() -> str:
    return max((entry.target_id for entry in _genuine(head.RESTORE_ACTION)), default="")


def _genuine(action: str) -> list[AuditEntry]:
    entries = AuditEntry.objects.filter(action=action).order_by()
    return [entry for entry in entries if entry.signature == signatures.of_entry(vars(entry))]
