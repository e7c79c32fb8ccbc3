"""The syntax tree. A row of operators makes it as deep as the row is long, so use `walk` rather than recursion."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from apps.metrics.promql import regexes
from apps.metrics.promql.vocabulary import Type


class Matcher(NamedTuple):
    label: str
    operator: str
    value: str

    def matches(self, value: str) -> bool:
        """A label that a series lacks has the empty value."""
        if "~" not in self.operator:
            return (value == self.value) == (self.operator == "=")
        return regexes.matches(self.value, value) == (self.operator == "=~")


class Seconds(NamedTuple):
    """A duration or a Unix time."""

    text: str
    value: float


At = Seconds | Literal["start", "end"]


class Timing(NamedTuple):
    offset: Seconds | None = None
    at: At | None = None


class LabelList(NamedTuple):
    """`by`, `without`, `on`, `ignoring`, `group_left` or `group_right`, with its labels."""

    keyword: str
    labels: tuple[str, ...]

    def keeps(self, label: str) -> bool:
        """Whether series that differ in this label are grouped or matched apart."""
        return (label in self.labels) == (self.keyword in ("by", "on"))


@dataclass(frozen=True, eq=False)
class Node:
    type: Type

    @property
    def children(self) -> tuple["Node", ...]:
        return ()


@dataclass(frozen=True, eq=False)
class Number(Node):
    text: str
    value: float


@dataclass(frozen=True, eq=False)
class String(Node):
    value: str


@dataclass(frozen=True, eq=False)
class Selector(Node):
    name: str | None
    matchers: tuple[Matcher, ...]
    range: Seconds | None = None
    timing: Timing = Timing()  # noqa: RUF009 (a tuple)


@dataclass(frozen=True, eq=False)
class _Enclosing(Node):
    inner: Node

    @property
    def children(self) -> tuple[Node, ...]:
        return (self.inner,)


@dataclass(frozen=True, eq=False)
class Parentheses(_Enclosing):
    pass


@dataclass(frozen=True, eq=False)
class Signed(_Enclosing):
    sign: str


@dataclass(frozen=True, eq=False)
class Subquery(_Enclosing):
    range: Seconds
    step: Seconds | None
    timing: Timing


@dataclass(frozen=True, eq=False)
class Call(Node):
    function: str
    arguments: tuple[Node, ...]

    @property
    def children(self) -> tuple[Node, ...]:
        return self.arguments


@dataclass(frozen=True, eq=False)
class Aggregation(Node):
    operator: str
    grouping: LabelList
    """`by ()` if none was written."""
    parameter: Node | None
    inner: Node

    @property
    def children(self) -> tuple[Node, ...]:
        return (self.parameter, self.inner) if self.parameter else (self.inner,)


@dataclass(frozen=True, eq=False)
class Binary(Node):
    left: Node
    operator: str
    right: Node
    returns_bool: bool
    matching: LabelList | None
    grouping: LabelList | None

    @property
    def children(self) -> tuple[Node, ...]:
        return (self.left, self.right)


def walk(root: Node) -> Iterator[Node]:
    """Parents before children, from left to right."""
    pending = [root]
    while pending:
        node = pending.pop()
        yield node
        pending.extend(reversed(node.children))


def without_parentheses(node: Node) -> Node:
    while isinstance(node, Parentheses):
        node = node.inner
    return node
