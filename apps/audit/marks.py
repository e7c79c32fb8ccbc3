"""Entries that change how the chain is to be read. Only one that bears gShare's signature counts."""

from apps.audit import head, signatures
from apps.audit.head import Head
from apps.audit.models import AuditEntry, Seal

PRUNE_ACTION = "auditlog.prune"
NEW_KEY_ACTION = "auditlog.new_key"


def pruned_through() -> Head | None:
    """The last seal that retention has deleted."""
    heads = [Head.parse(entry.after["through"]) for entry in _genuine(PRUNE_ACTION)]
    return max(heads, default=None)


def latest_restore() -> str:
    return max((entry.target_id for entry in _genuine(head.RESTORE_ACTION)), default="")


def has_new_key_after(seal: Seal) -> bool:
    """Whether an operator has said that the present key follows the one that made this seal."""
    return any(entry.target_id == str(seal.pk) for entry in _genuine(NEW_KEY_ACTION))


def _genuine(action: str) -> list[AuditEntry]:
    entries = AuditEntry.objects.filter(action=action).order_by()
    return [entry for entry in entries if entry.signature == signatures.of_entry(vars(entry))]
