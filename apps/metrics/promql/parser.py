"""Reads a query into a tree by recursive descent, and checks its types."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from apps.metrics.promql import literals, regexes, tree
from apps.metrics.promql.clusters import CLUSTER_LABEL
from apps.metrics.promql.errors import QueryRefused, excerpt
from apps.metrics.promql.tokens import Kind, Token, tokenize
from apps.metrics.promql.tree import At, LabelList, Matcher, Node, Seconds, Selector, Timing
from apps.metrics.promql.vocabulary import (
    AGGREGATIONS,
    COMPARISONS,
    FUNCTIONS,
    MATRIX,
    NEVER_GROUPING_LABELS,
    NEVER_METRIC_NAMES,
    PRECEDENCE,
    SCALAR,
    SET_OPERATORS,
    STRING,
    VECTOR,
    Signature,
)

MAX_LENGTH = 16 * 1024
MAX_NESTING = 64
# Each selector is written out with the tenant's matchers, so the length alone would not bound the result.
MAX_TERMS = 1000
# Prometheus keeps a duration as nanoseconds in 64 bits, and a time as milliseconds.
_MAX_DURATION_SECONDS = 2**63 / 1e9
_MAX_TIME_SECONDS = 2**63 / 1e3

Item = TypeVar("Item")


def parse(query: str, *, max_length: int = MAX_LENGTH) -> Node:
    parser = _Parser(query, max_length=max_length)
    root = parser.expression()
    parser.expect_end("an operator or the end of the query")
    return root


def parse_selector(selector: str) -> Selector:
    """A name, matchers or both, as in `match[]`."""
    parser = _Parser(selector)
    root = parser.selector()
    parser.expect_end("the end of the selector")
    return root


def parse_matchers(matchers: str) -> tuple[Matcher, ...]:
    """What goes between a selector's braces. It is the site's own text, so it may be of any length."""
    parser = _Parser(f"{{{matchers}}}", max_length=len(matchers) + 2)
    parsed = parser.matchers()
    parser.expect_end("the end of the matchers")
    return parsed


class _Parser:
    def __init__(self, query: str, max_length: int = MAX_LENGTH) -> None:
        if len(query) > max_length:
            raise QueryRefused(f"The query has {len(query):,} characters, and the limit is {max_length:,}.")
        self._tokens = tokenize(query)
        self._index = self._nesting = self._terms = 0
        self._cluster_regexes: set[str] = set()

    def expression(self, lowest_precedence: int = 1) -> Node:
        self._nesting += 1
        self._terms += 1
        if self._nesting > MAX_NESTING:
            raise QueryRefused(f"The query is nested more than {MAX_NESTING} levels deep.")
        if self._terms > MAX_TERMS:
            raise QueryRefused(f"The query has more than {MAX_TERMS:,} terms. Split it, or use a regular expression.")
        node = self._signed() if self._peek() in ("+", "-") else self._term()
        while PRECEDENCE.get(self._peek(), 0) >= lowest_precedence:
            node = self._binary(node)
        self._nesting -= 1
        return node

    def selector(self) -> Selector:
        name = None
        if self._peek() != "{":
            if self._peek() in NEVER_METRIC_NAMES:
                raise self._unexpected("a metric name")
            name = self._take("word", "a metric name, a number, a function or '('").text
        matchers = self.matchers() if self._peek() == "{" else ()
        self._cluster_regexes |= {
            each.value for each in matchers if each.label == CLUSTER_LABEL and "~" in each.operator
        }
        if name and any(matcher.label == "__name__" for matcher in matchers):
            raise QueryRefused(f"The metric name of {excerpt(name)} is set twice.")
        # Prometheus would no longer notice, once the tenant's matchers are there.
        if not name and all(matcher.matches("") for matcher in matchers):
            raise QueryRefused("A selector needs a metric name, or a matcher that does not match the empty string.")
        return Selector(VECTOR, name, matchers)

    def matchers(self) -> tuple[Matcher, ...]:
        return self._list("{", self._matcher, "}")

    def expect_end(self, expected: str) -> None:
        self._take("end", expected)
        regexes.check_in_full(self._cluster_regexes, CLUSTER_LABEL)

    def _signed(self) -> Node:
        sign = self._expect("+", "-")
        inner = self.expression(PRECEDENCE["^"])
        _check_operand(sign, inner)
        return tree.Signed(inner.type, inner, sign)

    def _binary(self, left: Node) -> Node:
        operator = self._expect(self._peek())
        returns_bool = bool(self._accept("bool"))
        matching = self._label_list("on", "ignoring")
        grouping = self._label_list("group_left", "group_right", may_be_bare=True) if matching else None
        right = self.expression(PRECEDENCE[operator] + (operator != "^"))  # Only ^ groups from the right.
        result = SCALAR if left.type == right.type == SCALAR else VECTOR
        node = tree.Binary(result, left, operator, right, returns_bool, matching, grouping)
        _check_binary(node)
        return node

    def _term(self) -> Node:
        node = self._atom()
        if isinstance(node, Selector) and any(timing := self._timing()):
            node = replace(node, timing=timing)
        return self._ranged(node) if self._peek() == "[" else node

    def _atom(self) -> Node:
        token, word = self._tokens[self._index], self._peek()
        if token.kind == "string":
            return tree.String(STRING, self._string())
        if token.kind == "number" or word in ("inf", "nan"):
            self._index += 1
            return tree.Number(SCALAR, token.text, literals.number(token.text))
        if self._accept("("):
            inner = self.expression()
            self._expect(")")
            return tree.Parentheses(inner.type, inner)
        if word in AGGREGATIONS and self._peek(1) in ("(", "by", "without"):
            return self._aggregation()
        if token.kind == "word" and self._peek(1) == "(":
            return self._call()
        return self.selector()

    def _aggregation(self) -> Node:
        operator = self._expect(self._peek())
        grouping = self._label_list("by", "without")
        *parameters, inner = self._arguments(operator, AGGREGATIONS[operator])
        grouping = grouping or self._label_list("by", "without") or LabelList("by", ())
        return tree.Aggregation(VECTOR, operator, grouping, parameters[0] if parameters else None, inner)

    def _call(self) -> Node:
        function = self._take("word", "a function").text
        if function not in FUNCTIONS:
            raise QueryRefused(f"The function {excerpt(function)} is unknown, or cannot be confined to one tenant.")
        return tree.Call(FUNCTIONS[function].result, function, self._arguments(function, FUNCTIONS[function]))

    def _arguments(self, function: str, signature: Signature) -> tuple[Node, ...]:
        arguments = self._list("(", self.expression, ")", may_end_in_comma=False)
        _check_arguments(function, signature, arguments)
        return arguments

    def _ranged(self, node: Node) -> Node:
        self._expect("[")
        length = self._positive_duration()
        if self._expect(":", "]") == "]":
            # Of the modifiers, Prometheus lets only @ start() and @ end() come before the range.
            if not isinstance(node, Selector) or node.timing.offset or isinstance(node.timing.at, Seconds):
                raise QueryRefused(f"A range must directly follow a selector. For a subquery, write [{length.text}:].")
            return Selector(MATRIX, node.name, node.matchers, length, self._timing(at=node.timing.at))
        step = None if self._peek() == "]" else self._positive_duration()
        self._expect("]")
        if node.type != VECTOR:
            raise QueryRefused(f"A subquery needs an instant vector, not {node.type.description}.")
        return tree.Subquery(MATRIX, node, length, step, self._timing())

    def _timing(self, at: At | None = None) -> Timing:
        offset = None
        while True:
            if not offset and self._accept("offset"):
                offset = self._seconds("a duration", _MAX_DURATION_SECONDS, sign=self._accept("+", "-"))
            elif not at and self._accept("@"):
                at = self._time()
            else:
                return Timing(offset, at)

    def _time(self) -> At:
        if edge := self._accept("start", "end"):
            self._expect("(")
            self._expect(")")
            return "start" if edge == "start" else "end"
        return self._seconds("a Unix time, start() or end()", _MAX_TIME_SECONDS, sign=self._accept("+", "-"))

    def _positive_duration(self) -> Seconds:
        duration = self._seconds("a duration", _MAX_DURATION_SECONDS)
        if duration.value < 0.001:
            raise QueryRefused(f"A range or a step must be at least 1ms, not {excerpt(duration.text)}.")
        return duration

    def _seconds(self, expected: str, limit: float, sign: str = "") -> Seconds:
        text = self._take("number", expected).text
        value = literals.number(text)
        if value >= limit:
            raise QueryRefused(f"{excerpt(text)} is out of range.")
        return Seconds(sign + text, -value if sign == "-" else value)

    def _matcher(self) -> Matcher:
        if self._tokens[self._index].kind == "string" and self._peek(1) in (",", "}"):
            return Matcher("__name__", "=", self._string())
        return Matcher(self._label(), self._expect("=", "!=", "=~", "!~"), self._string())

    def _label_list(self, *keywords: str, may_be_bare: bool = False) -> LabelList | None:
        if not (keyword := self._accept(*keywords)):
            return None
        is_bare = may_be_bare and self._peek() != "("
        return LabelList(keyword, () if is_bare else self._list("(", self._grouping_label, ")"))

    def _grouping_label(self) -> str:
        if self._peek() in NEVER_GROUPING_LABELS:
            raise self._unexpected("a label name")
        return self._label()

    def _label(self) -> str:
        token = self._tokens[self._index]
        if token.kind == "string" and len(token.text) > 2:
            return self._string()
        if ":" in token.text:
            raise self._unexpected("a label name")
        return self._take("word", "a label name").text

    def _string(self) -> str:
        return literals.unquote(self._take("string", "a quoted string").text)

    def _list(
        self, opening: str, item: Callable[[], Item], closing: str, *, may_end_in_comma: bool = True
    ) -> tuple[Item, ...]:
        self._expect(opening)
        items: list[Item] = []
        while not ((may_end_in_comma or not items) and self._accept(closing)):
            items.append(item())
            if self._expect(",", closing) == closing:
                break
        return tuple(items)

    def _peek(self, ahead: int = 0) -> str:
        """In lower case, as keywords may be in any. A string has its quotes, so it is never taken for one."""
        return self._tokens[self._index + ahead].text.lower()

    def _accept(self, *texts: str) -> str:
        if (text := self._peek()) not in texts:
            return ""
        self._index += 1
        return text

    def _expect(self, *texts: str) -> str:
        if not (text := self._accept(*texts)):
            raise self._unexpected(" or ".join(map(repr, texts)))
        return text

    def _take(self, kind: Kind, expected: str) -> Token:
        token = self._tokens[self._index]
        if token.kind != kind:
            raise self._unexpected(expected)
        self._index += 1
        return token

    def _unexpected(self, expected: str) -> QueryRefused:
        token = self._tokens[self._index]
        found = "the query ends" if token.kind == "end" else f"found {excerpt(token.text)}"
        return QueryRefused(f"Expected {expected} at position {token.position + 1}, but {found}.")


def _check_arguments(function: str, signature: Signature, arguments: tuple[Node, ...]) -> None:
    expected = list(signature.required)
    if signature.optional and (extra := len(arguments) - len(expected)) > 0:
        expected += [signature.optional] * (extra if signature.optional_repeats else 1)
    if len(arguments) != len(expected):
        noun = "argument" if len(expected) == 1 else "arguments"
        raise QueryRefused(f"{function}() takes {len(expected)} {noun}, not {len(arguments)}.")
    for position, (argument, wanted) in enumerate(zip(arguments, expected, strict=True), start=1):
        if argument.type != wanted:
            raise QueryRefused(
                f"Argument {position} of {function}() must be {wanted.description}, not {argument.type.description}."
            )


def _check_operand(operator: str, operand: Node) -> None:
    if operand.type not in (SCALAR, VECTOR):
        raise QueryRefused(f"'{operator}' needs scalars or instant vectors, not {operand.type.description}.")


def _check_binary(node: tree.Binary) -> None:
    operator, has_scalar = node.operator, SCALAR in (node.left.type, node.right.type)
    _check_operand(operator, node.left)
    _check_operand(operator, node.right)
    if node.returns_bool and operator not in COMPARISONS:
        raise QueryRefused(f"'bool' goes with a comparison, not with '{operator}'.")
    if node.type == SCALAR and operator in COMPARISONS and not node.returns_bool:
        raise QueryRefused(f"To compare two scalars, write '{operator} bool'.")
    if operator in SET_OPERATORS and (has_scalar or node.grouping):
        raise QueryRefused(f"'{operator}' needs two instant vectors, and takes no group_left or group_right.")
    if node.matching and node.matching.labels and has_scalar:
        raise QueryRefused(f"'{node.matching.keyword}' needs an instant vector on both sides.")
    matched_on = set(node.matching.labels) if node.matching and node.matching.keyword == "on" else set()
    if node.grouping and (both := matched_on.intersection(node.grouping.labels)):
        raise QueryRefused(f"The label {excerpt(min(both))} cannot be in both 'on' and '{node.grouping.keyword}'.")
