"""Judges the rewriter by how a real Prometheus reads a query before and after it, through `format_query`."""

import json
import re
from http.client import HTTPConnection
from urllib.parse import urlencode, urlsplit

from apps.metrics.promql import QueryRefused, confine

MATCHER = 'the_tenant=~"us"'
# Our own limits, and a slip of Prometheus's that `test_rewriter.py` lists. All else that it accepts, we must too.
_EXCUSES = re.compile(r"the limit is|levels deep|terms\.|too large|Expected ':' or '\]' .* found '[a-zA-Z_]")

_STRING = r'"(?:[^"\\]|\\.)*"'
_BRACES = rf'\{{(?:{_STRING}|[^"}}])*\}}'
_LABEL_LIST = r"\b(?:by|without|on|ignoring|group_left|group_right) \([\w, ]*\)"
_NUMBER = r"[0-9][\w.]*(?:[-+][0-9]+)?"
# Prometheus prints one canonical form, in which these tell every piece apart.
_PIECE = re.compile(rf"{_STRING}|\[[\w:]*\]|{_LABEL_LIST}|{_NUMBER}|[\w:]*{_BRACES}|[\w:]+|\S")
_MATCHER = re.compile(rf"\w+[=!~]+{_STRING}")
_OPERATOR_WORDS = {"and", "or", "unless", "atan2", "bool", "offset"}


class Oracle:
    def __init__(self, url):
        self._connection = HTTPConnection(urlsplit(url).netloc, timeout=30)

    def check(self, query):
        """Return whether Prometheus and we both accept it, or raise AssertionError."""
        theirs = self._formatted(query)
        try:
            text = confine(query, MATCHER).text
        except QueryRefused as refusal:
            if theirs is None or _EXCUSES.search(str(refusal)):
                return False
            raise AssertionError(f"{query!r} is valid") from refusal
        again = confine(text, MATCHER).text if len(text) < 8000 else None
        assert again is None or again.replace(f"{MATCHER},{MATCHER}", MATCHER) == text, f"{query!r} reads back changed"
        if (ours := self._formatted(text)) is None:
            assert theirs is None, f"{query!r} became invalid: {text!r}"
            return False
        assert not unconfined(ours), f"{query!r} leaks through {unconfined(ours)}"
        assert theirs is None or _meaning(ours) == _meaning(theirs), f"{query!r} changed to {text!r}"
        return theirs is not None

    def is_valid(self, query):
        return self._formatted(query) is not None

    def _formatted(self, query):
        headers = {"Content-Type": "application/x-www-form-urlencoded"}
        self._connection.request("POST", "/api/v1/format_query", urlencode({"query": query}), headers)
        return json.load(self._connection.getresponse()).get("data")


def unconfined(formatted):
    """The selectors without the matcher. A bare word is one, unless it is an operator, a number or is called."""
    pieces, found, follows_operand = _PIECE.findall(formatted), [], False
    for piece, following in zip(pieces, [*pieces[1:], ""], strict=True):
        if piece.endswith("}") and MATCHER not in _MATCHER.findall(piece):
            found.append(piece)
        is_operator = piece == "bool" or (follows_operand and piece in _OPERATOR_WORDS)
        is_called = following.startswith(("(", "by (", "without ("))
        if re.fullmatch(r"[a-zA-Z_:][\w:]*", piece) and not (is_operator or is_called or piece in ("Inf", "NaN")):
            found.append(piece)
        follows_operand = not is_operator and piece not in "+-*/%^<>=!(,@" and not re.match(_LABEL_LIST, piece)
    return found


def _meaning(formatted):
    """The pieces without our matcher, and with each metric's name in front of its braces."""
    pieces = []
    for piece in _PIECE.findall(formatted):
        name, brace, inside = piece.partition("{") if piece.endswith("}") else (piece, "", "")
        matchers = [matcher for matcher in _MATCHER.findall(inside) if matcher != MATCHER]
        if brace and not name and (named := [each for each in matchers if each.startswith('__name__="')]):
            matchers.remove(named[0])
            name = named[0].removeprefix('__name__="')[:-1]
        pieces.append((name, matchers))
    return pieces
