"""Names that people could not tell apart, and what people call a field."""

from typing import Any
from unicodedata import normalize

from django.core.exceptions import ValidationError
from django.db import connection
from django.db.models import QuerySet

from apps.core.locks import lock_name

_ABBREVIATIONS = {"api", "ca", "cpu", "cuda", "gid", "gpu", "nfs", "ssh", "tls", "totp", "uid", "url", "uuid"}
_SPELLINGS = {word: word.upper() for word in _ABBREVIATIONS} | {"cpus": "CPUs", "gpus": "GPUs"}
_UNITS = ("_id", "_ids", "_micros", "_millis", "_milli", "_mib", "_gib", "_seconds", "_bytes")


def in_words(identifier: str) -> str:
    """`max_gpu_milli` is "max GPU"."""
    stem = next((identifier.removesuffix(unit) for unit in _UNITS if identifier.endswith(unit)), identifier)
    return " ".join(_SPELLINGS.get(word, word) for word in stem.split("_"))


def folded(name: str) -> str:
    """The same for names that differ only in case, spacing or the way in which a letter is encoded."""
    return " ".join(normalize("NFKC", name).split()).casefold()


def check_name_is_distinct(row: Any, rivals: QuerySet[Any]) -> None:
    """For a model's `clean`. A row that is among its `rivals` under this name already is let be.

    This is no constraint, because stored rows may break it, and SQLite knows the case of ASCII letters only.
    """
    if not row.name or "\0" in row.name:
        return  # The field's own check refuses it.
    wanted, options = folded(row.name), row._meta
    if connection.in_atomic_block:
        lock_name(f"{options.label} {wanted}")
    for word in row.name.split():
        rivals = rivals.filter(name__icontains=word) if word.isascii() else rivals
    names = dict(rivals.order_by().values_list("pk", "name"))
    if names.pop(row.pk, None) == row.name:
        return
    if taken := next((name for name in names.values() if folded(name) == wanted), None):
        raise ValidationError({"name": f"Another {options.verbose_name} is called “{taken}”. Choose another name."})
