"""The log as a file."""

import json
from collections.abc import Iterator, Mapping
from datetime import tzinfo
from operator import attrgetter

from django.db import models
from django.utils import timezone

from apps.audit import services as audit
from apps.audit.models import Actor, AuditEntry
from apps.core.csv_export import CsvResponse, in_batches

_PLAIN = ["id", "action", "actor", "actor_id", "target", "target_id", "group_id", "organization_id", "request_id"]


def as_csv(
    entries: models.QuerySet[AuditEntry],
    *,
    of: models.Model,
    filters: Mapping[str, object],
    zone: tzinfo,
    actor: Actor,
) -> CsvResponse:
    """`of` is the scope whose log it is or, for all that the actor may see, the actor."""
    audit.record("auditlog.export", of, actor=actor, after={name: value for name, value in filters.items() if value})
    name = f"audit log {'' if of.pk == actor.pk else of} {timezone.localdate(timezone=zone)}"
    return CsvResponse(name, ["time", *_PLAIN, "before", "after"], _rows(entries, zone))


def _rows(entries: models.QuerySet[AuditEntry], zone: tzinfo) -> Iterator[list[object]]:
    plain = attrgetter(*_PLAIN)
    for batch in in_batches(entries, attrgetter("pk")):
        for entry in batch:
            yield [entry.created_at.astimezone(zone), *plain(entry), _json(entry.before), _json(entry.after)]


def _json(values: object) -> str:
    return json.dumps(values, ensure_ascii=False, sort_keys=True) if values else ""
