"""Deleting the chain's oldest seals with their entries. A signed entry says where the chain now begins."""

import logging
from datetime import datetime
from itertools import takewhile

from django.db import connection, transaction

from apps.audit import marks, services
from apps.audit.models import AuditEntry, Seal
from apps.audit.verification import Verification

logger = logging.getLogger(__name__)

_MOST_SEALS = 500
_MOST_ENTRIES = 10_000


def prune(before: datetime) -> None:
    """Whole days only, or each sweep would add an entry for every few that it deletes."""
    if not (seals := _oldest(before.replace(hour=0, minute=0, second=0, microsecond=0))):
        return
    last = seals[-1]
    if problem := next(Verification(last=last.number).problems(), None):
        logger.warning("The audit log is not pruned, since that would hide a problem: %s", problem)
        return
    with transaction.atomic():
        if connection.vendor == "postgresql":
            _let_triggers_pass(str(last.number))
        entries, _ = AuditEntry._base_manager.filter(seal_number__lte=last.number).delete()
        deleted, _ = Seal._base_manager.filter(number__lte=last.number).delete()
        if deleted:
            services.record(marks.PRUNE_ACTION, last, actor=None, after={"through": str(last.head), "entries": entries})
        if connection.vendor == "postgresql":
            _let_triggers_pass("")


def _oldest(before: datetime) -> list[Seal]:
    """Never the newest seal, which the next one follows."""
    candidates = list(Seal.objects.order_by("number")[: _MOST_SEALS + 1])[:-1]
    seals, entries = [], 0
    for seal in takewhile(lambda seal: seal.created_at < before, candidates):
        if (entries := entries + seal.entry_count) > _MOST_ENTRIES:
            break
        seals.append(seal)
    return seals


def _let_triggers_pass(through: str) -> None:
    with connection.cursor() as cursor:
        cursor.execute("SELECT set_config('gshare.pruned_through', %s, true)", [through])
