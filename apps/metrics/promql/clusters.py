"""Whether clusters can answer a query each on their own.

The right answer is that of one store with every cluster's series in it, each with a `cluster` label. Clusters that
answer apart give the same if no step of the query lets the series of two clusters meet, or reads or writes that label.
"""

from apps.metrics.promql import tree
from apps.metrics.promql.tree import Node
from apps.metrics.promql.vocabulary import ABSENCES, SORTS, VECTOR

CLUSTER_LABEL = "cluster"
_OVER_ALL_SERIES = ABSENCES | SORTS | {"scalar", "vector"}


def is_per_series(root: Node) -> bool:
    return not is_constant(root) and all(map(_keeps_clusters_apart, tree.walk(root)))


def is_constant(root: Node) -> bool:
    """Reads no series, so that every cluster gives the same answer."""
    return not any(isinstance(node, tree.Selector) for node in tree.walk(root))


def _keeps_clusters_apart(node: Node) -> bool:
    match node:
        case tree.Call(function="label_replace", arguments=(_, target, _, source, _)):
            return not _names_the_label(target, source)
        case tree.Call(function="label_join", arguments=(_, target, _, *sources)):
            return not _names_the_label(target, *sources)
        case tree.Call():
            makes_a_series = node.type == VECTOR and not node.arguments  # Such as hour().
            return node.function not in _OVER_ALL_SERIES and not makes_a_series
        case tree.Aggregation():
            return node.grouping.keeps(CLUSTER_LABEL) and not _names_the_label(*node.children)
        case tree.Binary(matching=tree.LabelList() as matching) if node.left.type == node.right.type == VECTOR:
            return matching.keeps(CLUSTER_LABEL)
    return True


def _names_the_label(*arguments: Node) -> bool:
    bare = map(tree.without_parentheses, arguments)
    return any(isinstance(node, tree.String) and node.value == CLUSTER_LABEL for node in bare)
