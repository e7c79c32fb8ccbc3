"""The log's two formats. Settings import this, so it needs nothing of Django to be set up."""

import json
import logging
import re
from datetime import UTC, datetime
from typing import Any

from django.http import HttpRequest
from django.utils.encoding import escape_uri_path

from apps.core.ids import ID_PATTERN
from apps.core.request_id import ID_KEY, current_request_id, nudging_request_id

ACCESS = "gshare.access"

_HARMLESS_ARGUMENT = re.compile(f"{ID_PATTERN}|[0-9]{{1,9}}")


def configuration(log_format: str, *, logs_access: bool) -> dict[str, Any]:
    return {
        "version": 1,
        "disable_existing_loggers": False,
        "filters": {"request": {"()": RequestFilter}},
        "formatters": {"json": {"()": JsonFormatter}, "text": {"()": TextFormatter}},
        "handlers": {"console": {"class": "logging.StreamHandler", "formatter": log_format, "filters": ["request"]}},
        "root": {"handlers": ["console"], "level": "WARNING"},
        "loggers": {
            ACCESS: {"level": "INFO" if logs_access else "WARNING"},
            "django": {"handlers": [], "level": "WARNING"},
            "django.request": {"level": "ERROR"},
            "uvicorn": {"handlers": [], "propagate": True},
            "uvicorn.access": {"handlers": [], "propagate": False},  # It would write out links with their secrets.
        },
    }


def safe_path(request: HttpRequest) -> str:
    """The path if its only variable parts are ids, and otherwise its route: a reset link's secret is in its path."""
    if (match := request.resolver_match) is None:
        return "(no route)"  # It could be a link that a mail program has mangled.
    if all(_HARMLESS_ARGUMENT.fullmatch(str(value)) for value in (*match.args, *match.kwargs.values())):
        return escape_uri_path(request.path)
    return "/" + re.sub(r"\(\?P(<\w+>)[^)]*\)", r"\1", match.route).strip("^$")


class RequestFilter(logging.Filter):
    """Add the request's id, and take its path out of what Django says about it."""

    def filter(self, record: logging.LogRecord) -> bool:
        request_id = getattr(record, "request_id", "") or current_request_id.get() or nudging_request_id.get()
        if isinstance(request := getattr(record, "request", None), HttpRequest):
            request_id = request_id or request.META.get(ID_KEY, "")  # Django logs some answers after all middleware.
            if isinstance(record.args, tuple):
                spellings = (request.path, request.path.encode("unicode_escape").decode())
                record.args = tuple(safe_path(request) if each in spellings else each for each in record.args)
        record.request_id = request_id
        return True


class TextFormatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:  # noqa: N802
        request_id = f" [{found}]" if (found := getattr(record, "request_id", "")) else ""
        return f"{self.formatTime(record)} {record.levelname} {record.name}{request_id}: {record.message}"


class JsonFormatter(logging.Formatter):
    """One object a line. Of a record's extras only `fields` is written: Django's hold the request's whole address."""

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname,
            "logger": record.name,
            "message": record.getMessage(),
            "request_id": getattr(record, "request_id", ""),
            **getattr(record, "fields", {}),
            "exception": self.formatException(record.exc_info) if record.exc_info else "",
        }
        return json.dumps({name: value for name, value in line.items() if value != ""}, default=str)
