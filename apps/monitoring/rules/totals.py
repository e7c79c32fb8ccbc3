"""The cards of each node together, and those of each cluster."""

from apps.monitoring import series
from apps.monitoring.rules import allocation
from apps.monitoring.rules.allocation import CARDS, NODE_LABELS
from apps.monitoring.rules.builders import Rule, Site, by, call, chain, with_first_of


def of_nodes(site: Site) -> list[Rule]:
    def of_node(operator: str, of_cards: str) -> str:
        return by(operator, site.labels("node"), of_cards)

    def advertised(name: str) -> str:
        return of_node("max", with_first_of(site.believed(f'{name}{{resource="{CARDS}"}}'), "node", NODE_LABELS))

    # HAMi advertises ten slots for each card, so only the healthy part of them says anything.
    capacity = chain(">", advertised("kube_node_status_capacity"), "0")
    allocatable = chain("*", series.NODE_CARDS, chain("/", advertised("kube_node_status_allocatable"), capacity))
    of_limit = chain(
        "/",
        of_node("sum", chain("and", series.CARD_POWER, series.CARD_POWER_LIMIT)),
        of_node("sum", chain("and", series.CARD_POWER_LIMIT, series.CARD_POWER)),
    )
    return [
        Rule(series.NODE_CARDS, of_node("count", series.CARD), "Cards"),
        Rule(series.NODE_ALLOCATABLE, allocatable, "Cards that the kubelet holds to be healthy"),
        Rule(series.NODE_UTILIZATION, of_node("avg", series.CARD_UTILIZATION), "Mean utilization, in percent"),
        Rule(series.NODE_TENSOR, of_node("avg", series.CARD_TENSOR), "Mean tensor activity, from 0 to 1"),
        Rule(series.NODE_MEMORY_USED, of_node("sum", series.CARD_MEMORY_USED), "GPU memory in use"),
        Rule(series.NODE_POWER, of_node("sum", series.CARD_POWER), "Its cards' power"),
        Rule(series.NODE_POWER_OF_LIMIT, of_limit, "Power over the limit, of the cards that report both"),
        Rule(series.NODE_ENERGY, of_node("sum", series.CARD_ENERGY), "Its cards' energy in that minute"),
    ]


def of_clusters(site: Site) -> list[Rule]:
    def of_cluster(operator: str, expression: str) -> str:
        return by(operator, site.labels(), expression)

    allocated = chain("or", of_cluster("sum", allocation.ALLOCATED), f"0 * {series.CLUSTER_CARDS}")
    # Only kube-state-metrics knows of pending pods. Without it they are unknown, as is what is allocatable.
    pending = chain("or", of_cluster("sum", allocation.PENDING), f"0 * {series.CLUSTER_ALLOCATABLE}")
    free = call("clamp_min", f"{series.CLUSTER_CARDS} - {series.CLUSTER_ALLOCATED}", "0")
    return [
        Rule(series.CLUSTER_CARDS, of_cluster("count", series.CARD), "Cards"),
        Rule(series.CLUSTER_ALLOCATABLE, of_cluster("sum", series.NODE_ALLOCATABLE), "Healthy cards"),
        Rule(series.CLUSTER_ALLOCATED, allocated, "Cards that running pods hold"),
        Rule(series.CLUSTER_PENDING, pending, "Cards that pending pods wait for"),
        Rule(series.CLUSTER_FREE, free, "Cards less those allocated, and never below 0"),
        Rule(series.CLUSTER_UTILIZATION, of_cluster("avg", series.CARD_UTILIZATION), "Mean utilization, in percent"),
        Rule(series.CLUSTER_POWER, of_cluster("sum", series.CARD_POWER), "Its cards' power"),
    ]
