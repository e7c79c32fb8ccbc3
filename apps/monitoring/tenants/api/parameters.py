"""Reading a request's parameters, once. What goes to a store is written anew from the values read here."""

import math
import re
from collections import defaultdict
from datetime import datetime
from io import BytesIO
from urllib.parse import parse_qsl

from django.core.exceptions import SuspiciousOperation
from django.http.multipartparser import MultiPartParser, MultiPartParserError

from apps.metrics.errors import QueryError
from apps.metrics.promql import QueryRefused, literals
from apps.monitoring.tenants.limits import MAX_PARAMETERS

_FORM = "application/x-www-form-urlencoded"
_NUMBER = re.compile(r"[-+]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]{1,3})?")
_DURATION = re.compile(r"([0-9]{1,15}(ms|[ywdhms])){1,7}")
_RFC_3339 = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?P<fraction>\.\d+)?(Z|[-+]\d\d:\d\d)", re.ASCII)
# Go's clients send these for "no bound".
_ENDS_OF_TIME = {"-292273086-05-16T16:47:06Z": -math.inf, "292277025-08-18T07:12:54.999999999Z": math.inf}
_MAX_SECONDS = 10**12
_LAST_BOUND_SECONDS = 2**32 - 1  # Some stores take a larger number for milliseconds, and so for a time that has been.
_MAX_VALUE_LENGTH = 64


class Parameters:
    """Those of the URL and those of the body together."""

    def __init__(self, *forms: bytes) -> None:
        self._values = defaultdict(list)
        try:
            for form in filter(None, forms):
                for name, value in parse_qsl(form.decode(), errors="strict", max_num_fields=MAX_PARAMETERS):
                    self._values[name].append(value)
        except ValueError:
            raise QueryError(f"Give at most {MAX_PARAMETERS} parameters, in UTF-8.") from None

    def all(self, name: str) -> list[str]:
        return self._values.get(name, [])

    def text(self, name: str) -> str:
        values = set(self.all(name))
        if len(values) != 1:
            raise QueryError(f'The parameter "{name}" is {"given twice" if values else "missing"}.')
        return values.pop()

    def time(self, name: str, default: float | None = None) -> float:
        """In seconds, to the millisecond."""
        if default is not None and not self.all(name):
            return default
        text = self.text(name)
        if (seconds := _number(text)) is None and (seconds := _date(text)) is None:
            raise QueryError(f'The parameter "{name}" is neither a Unix time nor one in RFC 3339.')
        return round(seconds, 3)

    def bound(self, name: str, default: float) -> float:
        """One end of a lookup's span. It may lie any way off, as Grafana's probe for exemplars sends milliseconds."""
        if not self.all(name) or _ENDS_OF_TIME.get(text := self.text(name)) == default:
            return default
        seconds = _number(text, most=math.inf)
        return max(
            -_LAST_BOUND_SECONDS, min(self.time(name) if seconds is None else round(seconds, 3), _LAST_BOUND_SECONDS)
        )

    def duration(self, name: str, default: float | None = None) -> float:
        if default is not None and not self.all(name):
            return default
        text = self.text(name)
        if (seconds := _number(text) or _duration(text) or 0) <= 0:
            raise QueryError(f'The parameter "{name}" is neither a positive number of seconds nor a duration like 1m.')
        return seconds


def form_in(body: bytes, content_type: str) -> bytes:
    """A body of either kind that Prometheus takes, URL-encoded."""
    if content_type.partition(";")[0].strip().lower() == _FORM:
        return body
    headers = {"CONTENT_TYPE": content_type, "CONTENT_LENGTH": len(body)}
    try:
        fields, _files = MultiPartParser(headers, BytesIO(body), [], "utf-8").parse()
    except (MultiPartParserError, SuspiciousOperation):
        raise QueryError(f"Send the body as {_FORM}.") from None
    return fields.urlencode().encode()


def _number(text: str, *, most: float = _MAX_SECONDS) -> float | None:
    is_number = len(text) <= _MAX_VALUE_LENGTH and _NUMBER.fullmatch(text) and abs(float(text)) < most
    return float(text) if is_number else None


def _date(text: str) -> float | None:
    if len(text) > _MAX_VALUE_LENGTH or not (match := _RFC_3339.fullmatch(text)):
        return None
    fraction = match["fraction"] or ""
    try:
        return datetime.fromisoformat(text.replace(fraction, fraction[:4])).timestamp()  # Prometheus cuts it off too.
    except ValueError:
        return None


def _duration(text: str) -> float | None:
    try:
        return literals.number(text) if _DURATION.fullmatch(text) else None
    except QueryRefused:
        return None
