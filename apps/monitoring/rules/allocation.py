"""How many cards each pod holds or waits for. A quarter card is 0.25, and a finished or parked pod has none."""

from apps.metrics import expressions
from apps.monitoring import series
from apps.monitoring.rules import readings
from apps.monitoring.rules.builders import (
    Rule,
    Site,
    by,
    call,
    chain,
    moved,
    with_first_of,
    with_holder,
    with_namespace,
)
from apps.monitoring.tenants import series as tenant_series

# HAMi's resources, as kube-state-metrics spells them.
CARDS = "nvidia_com_gpu"
MEMORY_MIB = "nvidia_com_gpumem"
MEMORY_PERCENT = "nvidia_com_gpumem_percentage"
CORES_PERCENT = "nvidia_com_gpucores"
NODE_LABELS = ("exported_node", "node")

_REQUEST = "gpu_container:request:max"
_ASKED = "gpu_pod:asked:sum"
_HELD = "gpu_pod:held:sum"
_PHASE = "gpu_pod:phase:group"
# Unlike the series for each namespace, these two include the system's own pods.
ALLOCATED = "gpu_pod:allocated:sum"
PENDING = "gpu_pod:pending:sum"

_POD = "holder, holder_pod"
_CONTAINER = f"{_POD}, holder_container"


def rules(site: Site) -> list[Rule]:
    return [*_pods(site), *_tenants(site)]


def _pods(site: Site) -> list[Rule]:
    same_pod = f"on ({site.labels(_POD)})"
    shares = moved(moved(tenant_series.SHARE, "namespace", "holder"), "pod", "holder_pod")
    phases = with_holder(site.believed("kube_pod_status_phase == 1"))
    phases = chain(f"and {same_pod}", phases, chain("or", _ASKED, _HELD))
    running = chain(f"and {same_pod}", _ASKED, f'{_PHASE}{{phase="Running"}}')
    allocated = chain(
        "or",
        chain(f"and on ({_POD})", _HELD, readings.of_holder(readings.SESSION_SHARE)),  # Exactly what is billed.
        chain(f"and {same_pod}", running, _request(MEMORY_MIB, MEMORY_PERCENT)),  # A pod can forge HAMi's figures.
        _HELD,  # Pods that take turns on a card each ask for all of it.
        running,
    )
    held_now = readings.unless_parked(allocated)
    return [
        Rule(_REQUEST, _resources(site, "kube_pod_container_resource_requests")),
        Rule(_ASKED, _asked(site)),
        Rule(_HELD, _where_dcgm_runs(site, by("sum", site.labels(_POD), shares))),
        Rule(_PHASE, by("group", site.labels(_POD, "phase"), phases)),
        Rule(ALLOCATED, chain(f"unless {same_pod}", held_now, f'{_PHASE}{{phase!="Running"}}')),
        Rule(PENDING, chain(f"and {same_pod}", _ASKED, f'{_PHASE}{{phase="Pending"}}')),
    ]


def _tenants(site: Site) -> list[Rule]:
    def published(of_holders: str, *labels: str) -> str:
        unfinished = f'{_PHASE}{{{site.is_tenant("holder")},phase=~"Pending|Running"}}'
        of_containers = by("max", site.labels(_CONTAINER, *labels), of_holders)
        return summed(chain(f"and on ({site.labels(_POD)})", of_containers, unfinished), *labels)

    def summed(of_holders: str, *labels: str) -> str:
        return by("sum", site.labels("namespace", "pod", *labels), with_namespace(of_holders))

    allocated, pending = (summed(f"{name}{{{site.is_tenant('holder')}}}") for name in (ALLOCATED, PENDING))
    limits = _resources(site, "kube_pod_container_resource_limits")
    of_namespace = site.labels("namespace")
    return [
        Rule(series.POD_ALLOCATED, allocated, "Cards that a running pod holds"),
        Rule(series.POD_PENDING, pending, "Cards that a pending pod waits for"),
        Rule(series.POD_REQUESTS, published(_REQUEST, "resource"), "An unfinished pod's GPU requests, by `resource`"),
        Rule(series.POD_LIMITS, published(limits, "resource"), "Its limits"),
        Rule(series.NAMESPACE_ALLOCATED, by("sum", of_namespace, series.POD_ALLOCATED), "Cards that its pods hold"),
        Rule(series.NAMESPACE_PENDING, by("sum", of_namespace, series.POD_PENDING), "Cards that its pods wait for"),
    ]


def _asked(site: Site) -> str:
    """Cards, times the larger of the shares of memory and of cores. With no memory named, HAMi gives all of it."""

    def of_container(expression: str) -> str:
        return by("max", site.labels(_CONTAINER), expression)

    def of_largest_card(*place: str) -> str:
        sizes = by("max", site.labels(*place), chain("+", series.CARD_MEMORY_USED, series.CARD_MEMORY_FREE))
        return chain(f"/ on ({site.labels(*place)}) group_left ()", f"{readings.MIB} * {_request(MEMORY_MIB)}", sizes)

    memory = chain(
        "or",
        of_container(of_largest_card("node")),
        of_container(of_largest_card()),  # A pending pod has no node yet.
        of_container(f"{_request(MEMORY_PERCENT)} / 100"),
    )
    cores = of_container(f"{_request(CORES_PERCENT)} / 100")
    share = call("clamp_max", chain("or", chain(">", cores, memory), memory), "1")
    cards = of_container(_request(CARDS))
    return by("sum", site.labels(_POD), chain("or", chain("*", cards, share), cards))


def _resources(site: Site, name: str) -> str:
    selector = f"{name}{{{expressions.one_of('resource', [CARDS, MEMORY_MIB, MEMORY_PERCENT, CORES_PERCENT])}}}"
    amounts = with_first_of(with_holder(site.believed(f"{selector} > 0")), "node", NODE_LABELS)
    return _where_dcgm_runs(site, by("max", site.labels(_CONTAINER, "node", "resource"), amounts))


def _request(*resources: str) -> str:
    return f"{_REQUEST}{{{expressions.one_of('resource', resources)}}}"


def _where_dcgm_runs(site: Site, expression: str) -> str:
    """Without the cards' sizes, a share would be counted as a whole card."""
    return chain(f"and on ({site.labels()})", expression, series.CARD)
