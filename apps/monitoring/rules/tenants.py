"""Who holds which card, their parts of its numbers, and the requests to their namespaces."""

from apps.monitoring.rules import readings
from apps.monitoring.rules.builders import Rule, Site, by, call, chain, moved, relabelled, with_first_of, with_namespace
from apps.monitoring.rules.readings import CARD_BYTES, MIG, SLICE, SLICE_BYTES, SLICE_PERCENT
from apps.monitoring.tenants import series
from apps.runtimes import exporters

_HOLDER = "gpu_holder:info:group"
_HOLDER_SHARE = "gpu_holder:share:ratio"
_SOLE_HOLDER = "gpu_holder:alone:group"
_HOLDER_PERCENT = "gpu_holder:card_utilization:percent"

_HOLDING = "UUID, holder, holder_pod"

_NAMESPACE_LABELS = ("exported_namespace", "namespace")
_SERVICE_LABELS = ("exported_service", "service")

_SERVICE = "ingress_holder:service:group"
_REQUESTS = "ingress_holder:requests:rate5m"


def rules(site: Site) -> list[Rule]:
    return [*_holders(site), *_tenants(site)]


def _holders(site: Site) -> list[Rule]:
    tenants = readings.unless_parked(f'{readings.HOLDER_READING}{{{site.is_tenant("holder")},holder_pod!=""}}')
    by_dcgm = chain("and", by("group", f"{_HOLDING}, {MIG}", readings.of_holder(exporters.DCGM_USED_MIB)), _HOLDER)
    pods_on_slice = by("count", SLICE, by_dcgm)
    slices_bytes = chain(f"* on ({SLICE}) group_left ()", by_dcgm, chain("/", SLICE_BYTES, pods_on_slice))
    held_bytes = chain("or", f"{_of_pod(*exporters.HAMI_POD_LIMIT_BYTES)} > 0", by("sum", _HOLDING, slices_bytes))
    share = chain("or", _of_session(readings.SESSION_SHARE), chain("/ on (UUID) group_left ()", held_bytes, CARD_BYTES))
    # 0.99, since HAMi's limit is rounded and DCGM leaves the driver's own memory out.
    has_whole_card = chain("and on (UUID)", f"{_HOLDER_SHARE} >= 0.99", by("count", "UUID", _HOLDER) + " == 1")
    has_instance = chain(f"and on ({SLICE})", f'{_HOLDER}{{{MIG}!=""}}', by("count", SLICE, _HOLDER) + " == 1")
    slice_percent = chain("* on (UUID) group_left ()", chain("*", SLICE_PERCENT, SLICE_BYTES), f"(1 / {CARD_BYTES})")
    percent = chain(
        "or",
        _if_alone(chain("or", f'{SLICE_PERCENT}{{{MIG}=""}}', slice_percent)),
        _of_pod(*exporters.HAMI_POD_PERCENT),
        _zero_unless_listed(),
        # Nobody is using a card that does nothing.
        chain("and on (UUID)", _zero_for_each_holder(), by("max", "UUID", SLICE_PERCENT) + " == 0"),
    )
    return [
        Rule(_HOLDER, by("group", f"{_HOLDING}, {MIG}", chain("and on (UUID)", tenants, readings.CARD))),
        Rule(_HOLDER_SHARE, call("clamp_max", chain(f"and on ({_HOLDING})", share, _HOLDER), "1")),
        Rule(_SOLE_HOLDER, by("group", f"{_HOLDING}, {MIG}", chain("or", has_whole_card, has_instance))),
        Rule(_HOLDER_PERCENT, call("clamp_max", percent, "100")),  # HAMi adds up a pod's processes.
    ]


def _tenants(site: Site) -> list[Rule]:
    def record(name: str, of_holders: str, meaning: str) -> Rule:
        known = chain(f"and on ({_HOLDING})", of_holders, _HOLDER)
        placed = chain(f"* on (UUID) group_left ({site.labels()})", known, readings.CARD)
        return Rule(name, by("max", site.labels("namespace", "pod", "UUID"), with_namespace(placed)), meaning)

    cores = chain("or", f"{_of_session(readings.SESSION_CORES)} > 0", f"{_HOLDER_SHARE} > 0")
    of_share = chain("or", call("clamp_max", chain("/", _HOLDER_PERCENT, cores), "100"), _HOLDER_PERCENT)
    used = chain(
        "or",
        _if_alone(readings.slice_bytes(exporters.DCGM_USED_MIB)),
        _of_pod(*exporters.HAMI_POD_BYTES),
        _if_alone(by("max", SLICE, readings.of_slice(*exporters.HAMI_CARD_BYTES))),
        _zero_unless_listed(),
    )
    reserved = chain(
        "or",
        _of_session(readings.SESSION_BYTES),
        f"{_of_pod(*exporters.HAMI_POD_LIMIT_BYTES)} > 0",
        chain("* on (UUID) group_left ()", _HOLDER_SHARE, CARD_BYTES),
    )
    # A share is the larger of memory and cores, so a card's shares can add up to more than the card.
    part = chain("/ on (UUID) group_left ()", _HOLDER_SHARE, call("clamp_min", by("sum", "UUID", _HOLDER_SHARE), "1"))
    watts = chain("* on (UUID) group_left ()", part, readings.card_watts())
    joules = "60 * " + chain("* on (UUID) group_left ()", part, readings.card_mean_watts(site))
    return [
        record(series.SHARE, _HOLDER_SHARE, "The part of the card that the pod holds"),
        record(series.CARD_UTILIZATION, _HOLDER_PERCENT, "Its use, of the whole card"),
        record(series.UTILIZATION, of_share, "Its use, of its share"),
        record(series.MEMORY_USED, used, "The memory that it uses"),
        record(series.MEMORY_RESERVED, reserved, "The memory that it reserved"),
        record(series.POWER, watts, "Its share of the card's power"),
        record(series.ENERGY, joules, "Its share of the card's energy in that minute"),
    ]


def _of_pod(*names: str) -> str:
    """The sum of its containers. With `legacyMetrics`, HAMi reports each under both names."""
    return by("sum", _HOLDING, by("max", f"{_HOLDING}, holder_container", readings.of_holder(*names)))


def _of_session(name: str) -> str:
    return by("max", _HOLDING, readings.of_holder(name))


def _if_alone(of_slices: str) -> str:
    """All that happens on a slice is its holder's, if there is only one."""
    return by("sum", _HOLDING, chain(f"* on ({SLICE}) group_left ()", _SOLE_HOLDER, of_slices))


def _zero_for_each_holder() -> str:
    return f"0 * {by('group', _HOLDING, _HOLDER)}"


def _zero_unless_listed() -> str:
    """HAMi lists a share from when it loads CUDA, so one that it leaves out has used nothing.

    It never lists a pod under MIG, or one with whole cards, which runs without its library.
    """
    watched = chain("unless on (UUID)", readings.of_slice(*exporters.HAMI_CARD), readings.is_split())
    listed = readings.of_holder(*readings.HAMI_POD)
    unlisted = chain(f"unless on ({_HOLDING})", _zero_for_each_holder(), listed, f"{_HOLDER_SHARE} >= 1")
    return chain("and on (UUID)", unlisted, watched)


def traffic_rules(site: Site) -> list[Rule]:
    """Requests to each namespace, from ingress-nginx or Traefik."""
    of_namespace = site.labels("namespace")
    counted = moved(f"{_REQUESTS}{{{site.is_tenant('holder')}}}", "holder", "namespace")
    # A controller has no series for a namespace that was never asked for. That is no traffic, rather than no data.
    traefik = chain(f"and on ({site.labels()})", site.believed("traefik_config_reloads_total"), _SERVICE)
    controllers = chain("or", site.believed("nginx_ingress_controller_build_info"), traefik)
    with_gpus = by("group", of_namespace, chain("or", series.SHARE, series.CARD_UTILIZATION))
    silent = chain(f"and on ({site.labels()})", f"0 * {with_gpus}", controllers)
    return [
        Rule(_SERVICE, _services(site)),
        Rule(_REQUESTS, by("sum", site.labels("holder"), chain("or", _nginx(site), _traefik(site)))),
        Rule(series.REQUESTS, chain("or", by("sum", of_namespace, counted), silent), "Requests a second"),
    ]


def _nginx(site: Site) -> str:
    rates = with_first_of(site.believed("rate(nginx_ingress_controller_requests[5m])"), "holder", _NAMESPACE_LABELS)
    return by("max", site.labels("holder", "instance", "ingress", "host", "path", "method", "status", "canary"), rates)


def _traefik(site: Site) -> str:
    """It calls a service <namespace>-<name>-<port>. A name that two namespaces could have is given to neither."""
    rates = with_first_of(site.believed("rate(traefik_service_requests_total[5m])"), "backend", _SERVICE_LABELS)
    rates = by("max", site.labels("backend", "instance", "code", "method", "protocol"), rates)
    rates = relabelled(rates, "full_name", "$1", "backend", "(.+)-[^-]+@kubernetes")
    of_name = site.labels("full_name")
    unambiguous = chain(f"and on ({of_name})", _SERVICE, by("count", of_name, _SERVICE) + " == 1")
    return chain(f"* on ({of_name}) group_left (holder)", rates, unambiguous)


def _services(site: Site) -> str:
    services = chain(f"and on ({site.labels()})", site.believed("kube_service_info"), "traefik_config_reloads_total")
    services = with_first_of(with_first_of(services, "holder", _NAMESPACE_LABELS), "name", _SERVICE_LABELS)
    named = call("label_join", services, '"full_name"', '"-"', '"holder"', '"name"')
    return by("group", site.labels("holder", "full_name"), named)
