"""Splits a query into tokens, and drops its comments and spaces."""

import re
from typing import Literal, NamedTuple, cast

from apps.metrics.promql.errors import QueryRefused, excerpt

Kind = Literal["word", "number", "string", "symbol", "end"]

# A number runs on through any letters, so that "5mm" and "1and" are refused whole instead of read as two tokens.
_PATTERN = r"""
      (?P<skipped> [ \t\r\n]+ | \#[^\r\n]* )
    | (?P<word> %s )
    | (?P<number> 0[xX][\w.]* | \.?[0-9] (?: [eE][-+] | [\w.] )* )
    | (?P<string> "(?:[^"\\\n]|\\.)*" | '(?:[^'\\\n]|\\.)*' | `[^`]*` )
    | (?P<symbol> [=!<>]= | [=!]~ | [-+*/%%^<>=(){}\[\],@:] )
"""
_TOKEN = re.compile(_PATTERN % r"[a-zA-Z_:][\w:]*", re.VERBOSE | re.ASCII)
# Between square brackets a colon comes before a subquery's step. Anywhere else it is part of a name.
_TOKEN_IN_BRACKETS = re.compile(_PATTERN % r"[a-zA-Z_]\w*", re.VERBOSE | re.ASCII)
_SURROGATE = re.compile("[\ud800-\udfff]")


class Token(NamedTuple):
    kind: Kind
    text: str
    position: int


def tokenize(query: str) -> list[Token]:
    if _SURROGATE.search(query):
        raise QueryRefused("The query is not valid Unicode.")
    tokens, position, pattern = [], 0, _TOKEN
    while position < len(query):
        match = pattern.match(query, position)
        if match is None:
            problem = "Unclosed string" if query[position] in "\"'`" else "Unexpected character"
            raise QueryRefused(f"{problem} at position {position + 1}: {excerpt(query[position:])}.")
        text = match[0]
        if match.lastgroup != "skipped":
            tokens.append(Token(cast(Kind, match.lastgroup), text, position))
        if text in ("[", "]"):
            pattern = _TOKEN_IN_BRACKETS if text == "[" else _TOKEN
        position = match.end()
    return [*tokens, Token("end", "", position)]
