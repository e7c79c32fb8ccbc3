"""A table's rows as JSON that means the same on either database."""

from base64 import b64decode, b64encode
from collections.abc import Callable, Iterator
from datetime import date, datetime, timedelta
from typing import Any

from django.db import connection, connections, models

from apps.operations.backups.archive import Record
from apps.operations.backups.schema import quoted

_FETCHED_AT_ONCE = 200
_BATCH_CHARACTERS = 2**19
_MICROSECOND = timedelta(microseconds=1)

# To JSON and back. Django's own serializers drop microseconds, which signatures and bills depend on.
_CODECS: dict[str, tuple[Callable[[Any], Any], Callable[[Any], Any]]] = {
    "DateTimeField": (datetime.isoformat, datetime.fromisoformat),
    "DateField": (date.isoformat, date.fromisoformat),
    "DurationField": (lambda duration: duration // _MICROSECOND, lambda count: count * _MICROSECOND),
    "BinaryField": (lambda data: b64encode(data).decode(), b64decode),
}


def dump(model: type[models.Model]) -> Iterator[Record]:
    fields = model._meta.concrete_fields
    codecs = [_CODECS.get(field.get_internal_type()) for field in fields]
    heading = {"table": model._meta.db_table, "columns": [field.column for field in fields]}
    rows = model._base_manager.order_by().values_list(*(field.attname for field in fields))
    batch, size = [], 0
    for row in rows.iterator(_FETCHED_AT_ONCE):
        values = [codec[0](v) if codec and v is not None else v for codec, v in zip(codecs, row, strict=True)]
        batch.append(values)
        if (size := size + len(repr(values))) >= _BATCH_CHARACTERS:
            yield heading | {"rows": batch}
            batch, size = [], 0
    if batch:
        yield heading | {"rows": batch}


def load(model: type[models.Model], record: Record) -> None:
    """Not through the model, whose defaults and automatic times would change what is stored."""
    by_column = {field.column: field for field in model._meta.concrete_fields}
    converters = [_converter(by_column[column]) for column in record["columns"]]
    rows = [[convert(value) for convert, value in zip(converters, row, strict=True)] for row in record["rows"]]
    target = f"{quoted([model._meta.db_table])} ({quoted(record['columns'])})"
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            with connection.wrap_database_errors, cursor.copy(f"COPY {target} FROM STDIN") as copy:
                for row in rows:
                    copy.write_row(row)
        else:
            cursor.executemany(f"INSERT INTO {target} VALUES ({', '.join(['%s'] * len(converters))})", rows)  # noqa: S608


def _converter(field: "models.Field[Any, Any]") -> Callable[[Any], Any]:
    codec, database = _CODECS.get(field.get_internal_type()), connections["default"]

    def convert(value: Any) -> Any:
        if value is None:
            is_json_null = isinstance(field, models.JSONField) and not field.null
            return "null" if is_json_null else None
        return field.get_db_prep_save(codec[1](value) if codec else value, database)

    return convert
