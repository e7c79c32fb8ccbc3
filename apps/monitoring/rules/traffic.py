"""Requests to each namespace, from ingress-nginx or Traefik."""

from apps.monitoring.rules.builders import Rule, Site, by, call, chain, moved, relabelled, with_first_of
from apps.monitoring.tenants import series

_NAMESPACE_LABELS = ("exported_namespace", "namespace")
_SERVICE_LABELS = ("exported_service", "service")

_SERVICE = "ingress_holder:service:group"
_REQUESTS = "ingress_holder:requests:rate5m"


def rules(site: Site) -> list[Rule]:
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
