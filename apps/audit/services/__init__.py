"""Writing the audit log, and the plain validated, audited writes that other services build on.

An actor of None is gShare itself, or an operator at the command line.
"""

import hashlib
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar

from django.db import models, transaction
from django.utils import timezone

from apps.audit.in_use import Obstacle, by_kind
from apps.audit.models import MAX_LABEL_LENGTH, Actor, AuditEntry
from apps.core.errors import InUse
from apps.core.ids import ID_PATTERN
from apps.core.models import Row
from apps.core.request_id import current_request_id

Changes = Mapping[str, object]

# Left out even though they are hashed: a hash can be attacked offline.
_UNRECORDED_FIELDS = {"password", "digest", "operator_token_digest", "agent_token_digest", "gateway_token_digest"}

_watched: ContextVar[list[AuditEntry] | None] = ContextVar("watched_entries", default=None)


@contextmanager
def watching() -> Iterator[list[AuditEntry]]:
    """Collect the entries that are written meanwhile. Every change has one, so none means that nothing was done."""
    entries: list[AuditEntry] = []
    token = _watched.set(entries)
    try:
        yield entries
    finally:
        _watched.reset(token)
        _note(entries)


def record(
    action: str,
    target: models.Model,
    *,
    actor: Actor | None,
    before: Changes | None = None,
    after: Changes | None = None,
    scope: models.Model | None = None,
) -> None:
    row = entry(action, target, actor=actor, before=before, after=after, scope=scope).signed()
    row.save(force_insert=True)
    _note([row])


def record_all(entries: Iterable[AuditEntry]) -> None:
    _note(AuditEntry.objects.bulk_create(each.signed() for each in entries))


def entry(
    action: str,
    target: models.Model,
    *,
    actor: Actor | None,
    before: Changes | None = None,
    after: Changes | None = None,
    scope: models.Model | None = None,
) -> AuditEntry:
    """An unsaved entry, for `record_all`. The admins of `scope` see it, or else those of what `target` is in."""
    target_id = str(target.pk)
    return AuditEntry(
        action=action,
        actor_id=actor.pk if actor else "",
        actor=str(actor or "system"),
        target_id=target_id,
        target=str(target)[:MAX_LABEL_LENGTH],
        group_id=_id_of(scope or target, prefix="grp_", column="group_id"),
        organization_id=_id_of(scope or target, prefix="org_", column="organization_id"),
        before=before or {},
        after=after or {},
        request_id=current_request_id.get(),
    )


def record_denial(*, actor: Actor | None, target: str, target_id: str, attempt: str) -> None:
    if not re.fullmatch(ID_PATTERN, target_id):
        target_id = ""  # It is from a URL. PostgreSQL might refuse it, or trim it once it is signed.
    after = {"attempt": attempt[:MAX_LABEL_LENGTH]}
    record_once_a_minute("access.denied", actor=actor, target=target, target_id=target_id, after=after)


def record_once_a_minute(action: str, *, actor: Actor | None, target: str, target_id: str, after: Changes) -> None:
    """Keep one entry for each action, actor, target and minute, however hard a client retries."""
    now = timezone.now()
    actor_id = actor.pk if actor else ""
    identity = f"{action} {actor_id} {target_id or target} {int(now.timestamp()) // 60}"
    row = AuditEntry(
        created_at=now,
        action=action,
        actor_id=actor_id,
        actor=str(actor or "anonymous"),
        target_id=target_id,
        target=target[:MAX_LABEL_LENGTH],
        after=after,
        request_id=current_request_id.get(),
        dedupe_key=hashlib.sha256(identity.encode()).hexdigest(),
    )
    AuditEntry.objects.exclude(dedupe_key="").get_or_create(  # Naming its condition lets the index be used.
        dedupe_key=row.dedupe_key, defaults=_columns(row.signed())
    )


@transaction.atomic
def create(row: Row, *, actor: Actor | None) -> Row:
    row.full_clean()
    row.save(force_insert=True)
    record(_action(row, "create"), row, actor=actor, after=_recorded(_columns(row)))
    return row


@transaction.atomic
def update(row: Row, changes: Changes, *, actor: Actor | None) -> Row:
    """Apply `changes` to the row as it is now, write only what differs, and return the new row."""
    row = row._meta.model._default_manager.select_for_update(no_key=True).get(pk=row.pk)
    old = _columns(row)
    for name, value in changes.items():
        setattr(row, name, value)
    row.full_clean()
    if new := {name: value for name, value in _columns(row).items() if value != old[name]}:
        row.save(update_fields=new)
        before = {name: old[name] for name in new}
        record(_action(row, "update"), row, actor=actor, before=_recorded(before), after=_recorded(new))
    return row


@transaction.atomic
def delete(row: models.Model, *, actor: Actor | None) -> None:
    record(_action(row, "delete"), row, actor=actor, before=_recorded(_columns(row)))
    try:
        row.delete()
    except models.ProtectedError as error:
        raise InUse(str(Obstacle(row, by_kind(error.protected_objects)))) from None


def _note(entries: list[AuditEntry]) -> None:
    if (watched := _watched.get()) is not None:
        watched.extend(entries)


def _id_of(row: models.Model, *, prefix: str, column: str) -> str:
    return str(row.pk) if str(row.pk).startswith(prefix) else getattr(row, column, None) or ""


def _action(row: models.Model, verb: str) -> str:
    return f"{row._meta.model_name}.{verb}"


def _columns(row: models.Model) -> dict[str, object]:
    return {field.attname: getattr(row, field.attname) for field in row._meta.concrete_fields}


def _recorded(columns: Changes) -> Changes:
    return {name: "(hidden)" if name in _UNRECORDED_FIELDS else value for name, value in columns.items()}
