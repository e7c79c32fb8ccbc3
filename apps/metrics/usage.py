"""One sweep's measurement of a cluster. It keeps nothing, and must not be made in a transaction."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db.models import Q
from django.utils import timezone

from apps.core.wording import listed
from apps.fleet.models import Cluster, Device, MetricSource
from apps.metrics import readings
from apps.metrics.errors import QueryError
from apps.metrics.readings import Reading
from apps.metrics.sources import Cards, configured_source, sources_of
from apps.runtimes.protocol import RuntimeFailure, Workload
from apps.runtimes.series import Window
from apps.runtimes.usage import CardUsage, HostUsage, HostUse
from apps.scheduling.snapshot import WHOLE_CARD

MAX_INTERVAL = timedelta(minutes=15)  # Bounds the size of Prometheus's answers after gShare has been down.


@dataclass(frozen=True)
class Usage:
    source: MetricSource
    since: datetime  # Later than was asked for, if that was more than `MAX_INTERVAL` ago.
    until: datetime
    readings: Mapping[str, Reading]  # By run id, one for each workload.
    cards: Mapping[str, CardUsage]  # By UUID, every card that was measured, held or not.
    problems: tuple[str, ...]  # Why data is missing, in sentences for an admin. Having no source is not among them.
    has_failed: bool = False  # Nothing was read. A later reading may yet find out about this time.


def read_usage(cluster: Cluster, workloads: Sequence[Workload], *, since: datetime) -> Usage:
    """Measure all of the cluster's running workloads, from `since` until now. Trouble is missing data, not an error.

    Prometheus gives the peak over that time. HAMi's monitor and the metrics API give only the present.
    """
    until = timezone.now()
    window = Window(min(max(since, until - MAX_INTERVAL), until), until)
    try:
        sources = sources_of(cluster)
        cards, hosts = sources.cards(workloads, window), sources.hosts(workloads, window)
    except (QueryError, RuntimeFailure) as error:
        cards, hosts = Cards(configured_source(cluster), problems=(str(error),)), HostUsage({})
        has_failed = True
    else:
        has_failed = False
    shared, whole = _shared_and_unlisted_cards(cluster, workloads)
    found = {workload.run_id: _reading(workload, cards, hosts, shared, whole) for workload in workloads}
    problems = (cards.problems or _unmeasured_nodes(cards, workloads)) + hosts.problems
    return Usage(cards.source, window.since, until, found, cards.by_uuid, problems, has_failed)


def _reading(workload: Workload, cards: Cards, hosts: HostUsage, shared: set[str], whole: set[str]) -> Reading:
    host = hosts.runs.get(workload.run_id, HostUse())
    return Reading(
        cards=tuple(
            readings.card_reading(
                uuid, cards.by_uuid.get(uuid), workload.pod, has_other_holders=uuid in shared, is_unlisted=uuid in whole
            )
            for uuid in workload.card_uuids
        ),
        cpu_cores=readings.cpu_cores(workload, host),
        memory_bytes=host.memory_bytes,
        cpu_counter=host.cpu_counter,
    )


def _shared_and_unlisted_cards(cluster: Cluster, workloads: Sequence[Workload]) -> tuple[set[str], set[str]]:
    """Those with several holders, and those held whole: HAMi's monitor learns of a pod only from its library."""
    whole = Q(reserved_memory_milli=WHOLE_CARD, reserved_cores_milli=WHOLE_CARD, reserved_slots=1)
    cards = Device.objects.filter(whole | Q(foreign_slots__gt=0), node__cluster=cluster)
    rows = list(cards.annotate(is_whole=whole).values_list("uuid", "foreign_slots", "is_whole"))
    holders = Counter(uuid for workload in workloads for uuid in workload.card_uuids)
    holders.update(uuid for uuid, foreign_slots, _ in rows if foreign_slots)
    unlisted = {uuid for uuid, _, is_whole in rows if is_whole and not cluster.is_local}
    return {uuid for uuid, count in holders.items() if count > 1}, unlisted


def _unmeasured_nodes(cards: Cards, workloads: Sequence[Workload]) -> tuple[str, ...]:
    measured = {uuid for uuid, card in cards.by_uuid.items() if card.percent is not None}
    nodes = sorted({workload.node for workload in workloads if not measured.issuperset(workload.card_uuids)})
    if not nodes or cards.source is MetricSource.NONE:
        return ()
    return (f"{cards.source.label} has no data, or a gap in it, for cards on {listed(nodes)}.",)
