"""Finding each cluster's Prometheus servers and checking them. This uses the network, outside any transaction."""

from collections.abc import Set
from functools import partial
from typing import NamedTuple

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from apps.core import parallel
from apps.core.tasks import nudge
from apps.fleet import runtimes
from apps.fleet.models import Cluster
from apps.metrics import backends, holdings
from apps.metrics.models import Backend
from apps.monitoring.tenants.services import bindings
from apps.runtimes.kubernetes import discovery
from apps.runtimes.kubernetes.addresses import ServiceUrl
from apps.runtimes.protocol import RuntimeFailure, Unavailable

CHECK_SECONDS = 3
MAX_DISCOVERED = parallel.MAX_THREADS // 2
_NO_ADDRESS = ""  # Of the row that says why discovery failed.


class _Found(NamedTuple):
    name: str
    source: str


def nudge_checks() -> None:
    Backend.objects.exclude(cluster__in=_measured_clusters()).delete()
    for cluster_id in _measured_clusters().values_list("pk", flat=True):
        nudge("check_backends", cluster_id)


def check(cluster_id: str) -> None:
    if cluster := _measured_clusters().filter(pk=cluster_id).first():
        _check_backends(cluster)
        if not cluster.last_error:
            bindings.follow_namespaces(cluster)


def _measured_clusters() -> QuerySet[Cluster]:
    return Cluster.objects.registered().exclude(Q(prometheus_url="") & Q(prometheus_services=""))


def _check_backends(cluster: Cluster) -> None:
    digest, store, problems = backends.settings_digest(cluster), backends.Store(cluster), {}
    found = {
        address: _Found(url, Backend.Source.SETTINGS) for address, url in backends.configured_addresses(cluster).items()
    }
    try:
        found = _discover(cluster) | found
    except RuntimeFailure as failure:
        problems[_NO_ADDRESS] = str(failure)
        # The replicas may well be up while the API server is not.
        known = cluster.backends.filter(source=Backend.Source.DISCOVERY, found_under=digest)
        found = {each.address: _Found(each.name, each.source) for each in known} | found
        found[_NO_ADDRESS] = _Found("Discovery of replicas", Backend.Source.DISCOVERY)

    ask = partial(store.check, seconds=CHECK_SECONDS)
    _, failures = parallel.ask_all(ask, found.keys() - {_NO_ADDRESS}, seconds=CHECK_SECONDS + 1)
    problems |= {address: str(failure) for address, failure in failures.items()}
    places = _places(store, found.keys() - {_NO_ADDRESS}, down=problems.keys())
    checked = {"cluster": cluster, "found_under": digest, "checked_at": timezone.now()}
    rows = [
        Backend(
            address=address,
            name=name,
            source=source,
            problem=problems.get(address, ""),
            **checked,
            **(places[address]._asdict() if address in places else {}),
        )
        for address, (name, source) in found.items()
    ]
    with transaction.atomic():
        cluster.backends.exclude(address__in=found).delete()
        Backend.objects.bulk_create(
            rows,
            update_conflicts=True,
            unique_fields=["cluster", "address"],
            update_fields=["name", "source", "found_under", "shard", "is_behind", "problem", "checked_at"],
        )


def _places(store: backends.Store, addresses: Set[str], *, down: Set[str]) -> dict[str, holdings.Place]:
    if len(addresses) < 2:
        return {}
    cluster, now = store.cluster, timezone.now()

    def survey(address: str) -> holdings.Holdings:
        return holdings.survey(partial(store.data_at, address, seconds=CHECK_SECONDS), cluster.prometheus_matcher, now)

    surveyed, _ = parallel.ask_all(survey, addresses - down, seconds=2 * CHECK_SECONDS)
    rows = cluster.backends.filter(address__in=addresses)
    earlier = {row.address: holdings.Place(row.shard, row.is_behind) for row in rows}
    return holdings.places({address: surveyed.get(address) for address in addresses}, earlier)


def _discover(cluster: Cluster) -> dict[str, _Found]:
    if cluster.last_error and (cluster.prometheus_services or any(map(ServiceUrl.parse, cluster.prometheus_urls))):
        raise Unavailable(cluster.last_error)  # Asking would only keep a worker waiting.
    endpoints: list[discovery.Endpoint] = []
    for service in filter(None, map(ServiceUrl.parse, cluster.prometheus_urls)):
        if not (cluster.prometheus_direct and service.scheme == "https"):  # Its certificate names no pod's address.
            endpoints += discovery.behind(runtimes.client_for(cluster), service)
    if cluster.prometheus_services:
        namespace, _, labels = cluster.prometheus_services.partition("/")
        if not (labelled := discovery.labelled(runtimes.client_for(cluster), namespace, labels)):
            raise Unavailable(f"No Service in {namespace} has the labels {labels} and a pod.")
        endpoints += labelled
    # Several Services, or an address of each IP family, may lead to one pod.
    pods = sorted({str(each): each for each in reversed(endpoints)}.items())[:MAX_DISCOVERED]
    return {
        each.url if cluster.prometheus_direct else each.proxy_path: _Found(name, Backend.Source.DISCOVERY)
        for name, each in pods
    }
