"""From an id to what its thing is called, as far as the reader may know it."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import cache
from typing import Any

from django.apps import apps
from django.db.models import F, Max, Model, QuerySet

from apps.audit.models import Actor, AuditEntry
from apps.core.ids import ID_PATTERN, NewId

_SHARED_NOUNS = {"dev": "device"}  # Cards and network adapters have ids of one kind.


def ids_in(value: object) -> Iterator[str]:
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from ids_in(inner)
    elif isinstance(value, str) and re.fullmatch(ID_PATTERN, value):
        yield value


def noun_of(thing_id: str) -> str:
    models = _models_by_prefix().get(prefix := thing_id.partition("_")[0])
    return _SHARED_NOUNS.get(prefix) or (str(models[0]._meta.verbose_name) if models else "")


def names_of(ids: Collection[str], reader: Actor) -> dict[str, str]:
    """Its name today or, for what is gone or has no name, the last one in the reader's own part of the log."""
    prefixes = {each.partition("_")[0] for each in ids}
    models = [model for prefix in prefixes for model in _models_by_prefix().get(prefix, ())]
    present = _together(rows.filter(pk__in=ids) for rows in _named_rows(models, reader))
    names = {pk: name for pk, name in present if name}
    entries = AuditEntry.objects.visible_to(reader).filter(target_id__in=set(ids) - names.keys()).order_by()
    latest = entries.exclude(action="access.denied").values("target_id").annotate(last=Max("pk")).values("last")
    return names | dict(AuditEntry.objects.filter(pk__in=latest).values_list("target_id", "target"))


def ids_called(word: str, reader: Actor, *, most: int) -> list[str]:
    models = [model for models in _models_by_prefix().values() for model in models]
    found = _together(rows.filter(called__icontains=word) for rows in _named_rows(models, reader))
    return [pk for pk, _name in found[:most]]


def _named_rows(models: Iterable[Any], reader: Actor) -> Iterator[QuerySet[Any]]:
    for model in models:
        columns = {field.name for field in model._meta.concrete_fields}
        if not (column := next((name for name in ("email", "name") if name in columns), None)):
            continue
        label = model.label_in_sql() if hasattr(model, "label_in_sql") else F(column)
        rows = model._base_manager.annotate(called=label)
        if reader.is_super_admin:
            yield rows
        elif hasattr(model._default_manager, "visible_to"):
            yield rows.filter(pk__in=model._default_manager.visible_to(reader).values("pk"))


def _together(querysets: Iterable[QuerySet[Any]]) -> Any:
    parts = [rows.order_by().values_list("pk", "called") for rows in querysets]
    return parts[0].union(*parts[1:], all=True) if parts else []


@cache
def _models_by_prefix() -> dict[str, list[type[Model]]]:
    found = defaultdict(list)
    for model in apps.get_models():
        if isinstance(new_id := model._meta.pk.default, NewId):
            found[new_id.prefix].append(model)
    return dict(found)
