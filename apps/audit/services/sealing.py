"""Sealing committed entries into a chain, in the background so that no writer waits for another, and pruning it."""

import logging
from datetime import datetime
from itertools import takewhile

from django.db import IntegrityError, connection, transaction
from django.utils import timezone

from apps.audit import head, marks, services, signatures
from apps.audit.head import Head
from apps.audit.models import AuditEntry, Seal
from apps.audit.verification import Verification

logger = logging.getLogger(__name__)

BATCH_SIZE = 1000
_MOST_BATCHES = 100  # In one sweep, so that a backlog does not keep a worker for long.

_MOST_SEALS = 500
_MOST_ENTRIES = 10_000


def seal_new_entries() -> None:
    restore_id = marks.latest_restore()
    for _ in range(_MOST_BATCHES):
        if _seal_batch(restore_id) < BATCH_SIZE:
            break
    # Read afresh, so that a sweep that died before this line is made up for.
    if (newest := Seal.objects.first()) and newest.is_genuine:
        head.keep(newest.head, since_restore=restore_id)
    head.share(since_restore=restore_id)


def _seal_batch(restore_id: str) -> int:
    """The end of the chain is read first: if another sealer takes these entries, it takes this number too."""
    end = _end_of_chain(restore_id)
    # By its mark and not by its id, since an entry can commit long after entries with later ids.
    entries = list(AuditEntry.objects.unsealed().values(*signatures.SIGNED_FIELDS)[:BATCH_SIZE])
    if not entries:
        return 0
    seal = Seal(
        number=end.number + 1,
        previous=end.signature,
        created_at=timezone.now(),
        entry_count=len(entries),
        digest=signatures.of_batch(map(signatures.of_entry, entries)),
    )
    seal.signature = seal.expected_signature
    try:
        with transaction.atomic():
            seal.save(force_insert=True)
            AuditEntry._base_manager.filter(pk__in=[entry["id"] for entry in entries]).update(seal_number=seal.number)
    except IntegrityError:
        if not Seal.objects.filter(number=seal.number).exists():
            raise
        return 0
    return len(entries)


def _end_of_chain(restore_id: str) -> Head:
    """If seals were cut off, the next follows the kept head. That leaves a gap, which no later seal can heal."""
    kept, newest = head.kept(since_restore=restore_id), Seal.objects.first()
    if newest and (kept is None or newest.number > kept.number):
        return newest.head
    return kept or Head(0, "")


def prune(before: datetime) -> None:
    """Delete the oldest seals with their entries. A signed entry says where the chain now begins.

    Whole days only, or each sweep would add an entry for every few that it deletes.
    """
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
