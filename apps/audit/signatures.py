"""What is signed of an entry and of a seal. Stored signatures and a released migration rely on every byte of this."""

import json
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from decimal import Decimal

from django.core.serializers.json import DjangoJSONEncoder

from apps.core import secret_store

# A new column can join these if it is empty in old rows, since what is empty is left out.
SIGNED_FIELDS = (
    "id",
    "created_at",
    "action",
    "actor_id",
    "actor",
    "target_id",
    "target",
    "group_id",
    "organization_id",
    "before",
    "after",
    "request_id",
    "dedupe_key",
)


def of_entry(columns: Mapping[str, object]) -> str:
    """The same before the entry is saved as after it is read back, from either database."""
    return _sign("audit-entry", {name: columns[name] for name in SIGNED_FIELDS if columns.get(name) not in (None, "")})


def of_batch(signatures: Iterable[str]) -> str:
    return secret_store.derive("audit-batch", "".join(sorted(signatures)))


def of_seal(*, number: int, previous: str, created_at: datetime, entry_count: int, digest: str) -> str:
    content = {"number": number, "previous": previous, "at": created_at, "entries": entry_count, "digest": digest}
    return _sign("audit-seal", content)


def _sign(purpose: str, content: Mapping[str, object]) -> str:
    exact = {name: _moment(value) if isinstance(value, datetime) else value for name, value in content.items()}
    as_stored = json.loads(json.dumps(exact, cls=DjangoJSONEncoder), parse_float=_number)
    return secret_store.derive(purpose, json.dumps(as_stored, sort_keys=True, separators=(",", ":")))


def _moment(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat(timespec="microseconds")


def _number(text: str) -> int | float:
    """PostgreSQL gives 1e+22 back as an integer, and -0.0 without its sign."""
    number = Decimal(text)
    return int(number) if number == number.to_integral_value() else float(text)
