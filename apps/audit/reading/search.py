"""Finding entries by the words in which they are read, as well as by those in which they are stored."""

import json
import re
from typing import Any

from django.apps import apps
from django.conf import settings
from django.db.models import F, Q, TextField, Value
from django.db.models.functions import Cast, Concat

from apps.audit.models import Actor, AuditEntryQuerySet
from apps.audit.reading.sentences import wording_of
from apps.audit.reading.things import ids_called

MOST_WORDS = 8
MOST_THINGS = 20  # For each word. Any more of that name are still found as actors and targets.

# These are worded by their values, and not by their action.
_REPLACED_PASSWORD = Q(action="user.update", after__has_key="password") & ~Q(actor_id=F("target_id"))


def matching(entries: AuditEntryQuerySet, reader: Actor, *, q: str = "", **filters: Any) -> AuditEntryQuerySet:
    """Those that pass the filters, and have every word of `q` somewhere."""
    entries = entries.matching(**filters)
    if not (words := [word for each in q.split()[:MOST_WORDS] if (word := each.strip('"“”'))]):
        return entries
    actions = entries.order_by().values_list("action", flat=True).distinct()
    wordings = {action: f"{action} {re.sub(r'{.*?}', '', wording_of(action))}".lower() for action in actions}
    values = Concat(Cast("before", TextField()), Value(" "), Cast("after", TextField()), output_field=TextField())
    return entries.alias(recorded=values).filter(*(_having(word, wordings, reader) for word in words))


def _having(word: str, wordings: dict[str, str], reader: Actor) -> Q:
    everyone = apps.get_model(settings.AUTH_USER_MODEL).objects.visible_to(reader)
    people = everyone.filter(name__icontains=word).values("pk")
    things = ids_called(word, reader, most=MOST_THINGS)
    spellings = {word, json.dumps(word)[1:-1]}  # SQLite keeps JSON with its escapes.
    return Q(
        Q(action__in=[action for action, wording in wordings.items() if word.lower() in wording]),
        *([_REPLACED_PASSWORD] if word.lower() in "replaced the password of" else []),
        *(Q((f"{column}__icontains", word)) for column in ("actor", "target")),
        *(Q((column, word)) for column in ("id", "actor_id", "target_id", "group_id", "request_id")),
        *(Q((f"{column}__in", people)) for column in ("actor_id", "target_id")),
        *(Q((f"{column}__in", things)) for column in ("target_id", "group_id")),
        *(Q(recorded__icontains=text) for text in (*spellings, *things)),
        _connector=Q.OR,
    )
