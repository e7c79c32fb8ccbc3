"""Strings, numbers and durations, read as Prometheus reads them."""

import re

from apps.metrics.promql.errors import QueryRefused, excerpt

_UNIT_SECONDS = {"y": 365 * 86400, "w": 7 * 86400, "d": 86400, "h": 3600, "m": 60, "s": 1, "ms": 0.001}
_DURATION = re.compile("".join(f"(?:([0-9]+){unit})?" for unit in _UNIT_SECONDS))
_DIGITS = "[0-9]+(?:_[0-9]+)*"
_DECIMAL = re.compile(rf"(?:{_DIGITS}(?:\.(?:{_DIGITS})?)?|\.{_DIGITS})(?:e[-+]?{_DIGITS})?|inf|nan", re.I | re.A)
_OCTAL = re.compile("0[0-7]{1,21}")
_HEXADECIMAL = re.compile("0[xX]0*[0-9a-fA-F]{1,16}")

_ESCAPE = re.compile(rb"\\(?:([0-3][0-7]{2})|x([0-9a-fA-F]{2})|u([0-9a-fA-F]{4})|U([0-9a-fA-F]{8})|(.))", re.S)
_CHARACTER_ESCAPES = dict(zip(b"abfnrtv\\", b"\a\b\f\n\r\t\v\\", strict=True))
_NOT_PLAIN = re.compile(r"[^ !#-\[\]-~]")


def number(text: str) -> float:
    """Since Prometheus 3, a duration is a number of seconds and the other way round."""
    if _OCTAL.fullmatch(text):
        return int(text, 8)
    if _DECIMAL.fullmatch(text):
        return float(text)
    if _HEXADECIMAL.fullmatch(text):
        return int(text, 16)
    if duration := _DURATION.fullmatch(text):
        counts = zip(duration.groups(), _UNIT_SECONDS.values(), strict=True)
        return sum(float(count) * seconds for count, seconds in counts if count)
    raise QueryRefused(f"{excerpt(text)} is neither a number nor a duration such as 1h30m.")


def unquote(literal: str) -> str:
    """The value of a string in any of the three quotes. Bytes that are not UTF-8 become lone surrogates."""
    delimiter, body = literal[0], literal[1:-1]
    if delimiter == "`" or "\\" not in body:
        return body
    characters = {**_CHARACTER_ESCAPES, ord(delimiter): ord(delimiter)}

    def unescape(escape: re.Match[bytes]) -> bytes:
        octal, hexadecimal, short, long, character = escape.groups()
        if octal or hexadecimal:
            return bytes([int(octal, 8) if octal else int(hexadecimal, 16)])
        if short or long:
            return chr(int(short or long, 16)).encode()
        return bytes([characters[character[0]]])

    try:
        return _ESCAPE.sub(unescape, body.encode()).decode(errors="surrogateescape")
    except (KeyError, ValueError, OverflowError):
        raise QueryRefused(
            f"The string {excerpt(body)} has an invalid escape. Double the backslash, or use `backticks`."
        ) from None


def quote(value: str) -> str:
    """Printable ASCII in double quotes: the one form that every dialect of PromQL ends at the same place."""
    return f'"{_NOT_PLAIN.sub(_escape, value)}"'


def _escape(match: re.Match[str]) -> str:
    if match[0] in '"\\':
        return f"\\{match[0]}"
    return "".join(f"\\x{byte:02x}" for byte in match[0].encode(errors="surrogateescape"))
