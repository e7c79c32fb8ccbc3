"""One cluster's sweep: read its Xids, and assess the nodes that need it. A healthy fleet costs a few queries."""

import logging
from collections import defaultdict
from contextlib import suppress
from datetime import datetime, timedelta

from django.db.models import Q
from django.utils import timezone

from apps.core.tasks import for_each, nudge
from apps.fleet.models import Cluster, Device
from apps.health import dcgm
from apps.health.models import DeviceHealth, Fault, XidWatch
from apps.health.services import assessment, inventory_signs, notices
from apps.metrics.errors import QueryError, Unreachable
from apps.metrics.prometheus import prometheus_for

logger = logging.getLogger(__name__)

OVERLAP = timedelta(minutes=2)  # Samples can be stored well after the time that they bear.
LONGEST_CATCH_UP = timedelta(hours=1)

Traces = dict[str, dcgm.Trace]


def nudge_sweeps() -> None:
    for cluster_id in Cluster.objects.registered().values_list("pk", flat=True):
        nudge("check_cluster_health", cluster_id)


def sweep(cluster_id: str) -> None:
    if (cluster := Cluster.objects.registered().filter(pk=cluster_id).first()) is None:
        return
    now, watch = timezone.now(), XidWatch.objects.filter(cluster=cluster).first() or XidWatch(cluster=cluster)
    is_first_reading = watch.read_at is None
    traces, changed = _sort_by_node(cluster, _read_xids(watch, cluster, now), now)

    def assess(node_id: str) -> None:
        assessment.assess(node_id, assessment.Evidence(traces=traces[node_id], is_first_reading=is_first_reading))

    for_each(sorted(changed | _troubled_nodes(cluster)), assess)
    notices.tell_of_exporters(cluster)
    if cluster.prometheus_url:
        XidWatch.objects.update_or_create(
            cluster=cluster, defaults={"read_at": watch.read_at, "problem": watch.problem}
        )


def _read_xids(watch: XidWatch, cluster: Cluster, now: datetime) -> Traces:
    """Trouble is missing data, which `watch` then explains."""
    start = max(min(watch.read_at or now, now), now - LONGEST_CATCH_UP) - OVERLAP
    traces = None
    try:
        if cluster.last_error and cluster.is_prometheus_proxied:  # Asking would only keep a worker waiting.
            raise Unreachable(f"Prometheus is reached through the API server. {cluster.last_error}")
        if (prometheus := prometheus_for(cluster)) is None:
            return {}
        if now - start > 2 * OVERLAP:
            with suppress(QueryError):  # A backlog too large to fetch must not hide the present too.
                traces = dcgm.read(prometheus, start=start, end=now)
            start = now - OVERLAP
        if traces is None:
            traces = dcgm.read(prometheus, start=start, end=now)
    except QueryError as error:
        if not watch.problem:
            logger.warning("Cannot read the Xids of %s: %s", cluster, error)
        watch.problem = str(error)
        return {}
    watch.problem = "" if traces else "Prometheus has nothing recent from dcgm-exporter."
    if traces or watch.read_at:  # The first reading is the first that finds the exporter.
        watch.read_at = now
    return traces


def _sort_by_node(cluster: Cluster, by_uuid: Traces, now: datetime) -> tuple[defaultdict[str, Traces], set[str]]:
    """Return each node's traces by device id, and the nodes for which they hold something new."""
    traces: defaultdict[str, Traces] = defaultdict(dict)
    changed, unclaimed = set(), dict(by_uuid)
    if not by_uuid:
        return traces, set()
    # A card that falls off the bus may leave the inventory first. One that has moved has a row on each node.
    cards = (
        DeviceHealth.objects.in_fleet()
        .filter(node__cluster=cluster, card__isnull=False)
        .order_by("-card__present", "-pk")
    )
    for device_id, node_id, uuid, stored, boot_id in cards.values_list(
        "pk", "node", "name", "dcgm_memory", "node__boot_id"
    ):
        if trace := unclaimed.pop(uuid, None):
            traces[node_id][device_id] = trace
            memory = dcgm.Memory.from_json(stored)
            if memory.advance(trace, boot_id=boot_id, now=now)[0] != memory:
                changed.add(node_id)
    return traces, changed


def _troubled_nodes(cluster: Cluster) -> set[str]:
    nodes = cluster.nodes.filter(deleted=False)
    faulty = Fault.objects.open().values("device__node")
    flagged = Device.objects.filter(present=True, healthy=False, withheld="").values("node")
    unseen = Q(present=False) | Q(withheld=Device.Excuse.PLUGIN_DOWN)
    held_unseen = Device.objects.filter(unseen, reserved_slots__gt=0, node__present=True).values("node")
    failing = DeviceHealth.objects.exclude(failing_since=None, missing_since=None).values("node")
    known = nodes.filter(Q(pk__in=faulty) | Q(pk__in=flagged) | Q(pk__in=held_unseen) | Q(pk__in=failing))
    signs = nodes.filter(present=True).values_list("pk", "resources", "labelled_devices")
    suspect = {node_id for node_id, resources, labels in signs if inventory_signs.shows_trouble(resources, labels)}
    return suspect | set(known.values_list("pk", flat=True))
