"""Each cluster's cards together."""

from apps.monitoring import series
from apps.monitoring.rules import allocation
from apps.monitoring.rules.builders import Rule, Site, by, call, chain


def rules(site: Site) -> list[Rule]:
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
