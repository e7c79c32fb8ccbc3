"""Reading the small JSON file in which a job reports its results. Whatever it holds, it is only data."""

import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

FILE_NAME = "result.json"
MAX_BYTES = 64 * 1024
MAX_VALUES = 50
MAX_TEXT_LENGTH = 200  # Of a name or a value.

Value = str | int | float | bool | None

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


@dataclass(frozen=True)
class Results:
    values: dict[str, Value]
    problem: str = ""


TOO_LARGE = Results({}, f"{FILE_NAME} is over {MAX_BYTES // 1024} KiB. Keep long series in another file.")


def parse(content: bytes) -> Results:
    """Nested objects give dotted names. A file that holds one bare value gives it the name `result`."""
    if len(content) > MAX_BYTES:
        return TOO_LARGE
    if not content.strip():
        return Results({}, f"{FILE_NAME} is empty. The job may have ended before it had closed the file.")
    try:
        document = json.loads(content)
        if isinstance(document, list):
            return Results({}, f'{FILE_NAME} holds a list. Write one object, such as {{"loss": 0.25}}.')
        pairs = list(
            islice(_flattened(document if isinstance(document, dict) else {"result": document}), MAX_VALUES + 1)
        )
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        return Results({}, f"{FILE_NAME} is not one JSON value: {error.msg.removesuffix(' at')} at {place}.")
    except UnicodeDecodeError:
        return Results({}, f"{FILE_NAME} is not UTF-8 text.")
    except (ValueError, RecursionError):
        return Results({}, f"{FILE_NAME} is nested too deeply, or has too long a number.")
    problem = f"Only the first {MAX_VALUES} values of {FILE_NAME} are shown." if len(pairs) > MAX_VALUES else ""
    return Results(dict(pairs[:MAX_VALUES]), problem)


def _flattened(document: dict[str, object], prefix: str = "") -> Iterator[tuple[str, Value]]:
    for name, value in document.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{name}.")
        else:
            yield _text(prefix + name), _value(value)


def _value(value: object) -> Value:
    if isinstance(value, float) and math.isfinite(value):
        return value
    if value is None or (isinstance(value, int) and value.bit_length() < 64):
        return value
    # Python writes NaN for a loss that has diverged, which is worth showing, though no database takes it as JSON.
    return _text(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))


def _text(text: str) -> str:
    text = _UNSTORABLE.sub("\ufffd", text)
    return text if len(text) <= MAX_TEXT_LENGTH else f"{text[: MAX_TEXT_LENGTH - 1]}…"
