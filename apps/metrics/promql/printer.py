"""Writes a tree as PromQL. Parentheses are nodes, so the operators keep their order and their meaning."""

import re
from collections.abc import Callable, Iterable, Iterator

from apps.metrics.promql import tree
from apps.metrics.promql.literals import quote
from apps.metrics.promql.tree import LabelList, Matcher, Node, Selector, Timing
from apps.metrics.promql.vocabulary import KEYWORDS, NEVER_GROUPING_LABELS

_PLAIN_LABEL = re.compile("[a-zA-Z_][a-zA-Z0-9_]*")


def write(root: Node, matchers_of: Callable[[Selector], str]) -> str:
    """`matchers_of` gives what goes between the braces of each selector."""
    written: list[str] = []
    pending: list[Node | str] = [root]
    while pending:
        part = pending.pop()
        if isinstance(part, str):
            written.append(part)
        elif isinstance(part, Selector):
            written.append(_selector(part, matchers_of(part)))
        else:
            pending.extend(reversed(_parts(part)))
    return "".join(written)


def write_matchers(matchers: Iterable[Matcher]) -> str:
    return ",".join(f"{_label(label)}{operator}{quote(value)}" for label, operator, value in matchers)


def _selector(selector: Selector, matchers: str) -> str:
    name = selector.name or ""
    if name.lower() in KEYWORDS:
        name, matchers = "", f"{matchers},__name__={quote(name)}"
    length = f"[{selector.range.text}]" if selector.range else ""
    return f"{name}{{{matchers}}}{length}{_timing(selector.timing)}"


def _parts(node: Node) -> list[Node | str]:
    match node:
        case tree.Number():
            return [node.text]
        case tree.String():
            return [quote(node.value)]
        case tree.Parentheses():
            return ["(", node.inner, ")"]
        case tree.Signed():
            return [node.sign, node.inner]
        case tree.Subquery():
            return [node.inner, f"[{node.range.text}:{node.step.text if node.step else ''}]{_timing(node.timing)}"]
        case tree.Call():
            return [node.function, "(", *_with_commas(node.arguments), ")"]
        case tree.Aggregation():
            grouping = "" if node.grouping == ("by", ()) else f" {_label_list(node.grouping)} "
            return [node.operator, grouping, "(", *_with_commas(node.children), ")"]
        case tree.Binary():
            lists = [_label_list(labels) for labels in (node.matching, node.grouping) if labels]
            operator = " ".join([node.operator, *["bool"] * node.returns_bool, *lists])
            return [node.left, f" {operator} ", node.right]
    raise TypeError(type(node))


def _with_commas(nodes: Iterable[Node]) -> Iterator[Node | str]:
    for index, node in enumerate(nodes):
        if index:
            yield ", "
        yield node


def _timing(timing: Timing) -> str:
    offset = f" offset {timing.offset.text}" if timing.offset else ""
    if timing.at is None:
        return offset
    return f" @ {timing.at}(){offset}" if isinstance(timing.at, str) else f" @ {timing.at.text}{offset}"


def _label_list(listed: LabelList) -> str:
    labels = (quote(label) if label.lower() in NEVER_GROUPING_LABELS else _label(label) for label in listed.labels)
    return f"{listed.keyword} ({', '.join(labels)})"


def _label(label: str) -> str:
    return label if _PLAIN_LABEL.fullmatch(label) else quote(label)
