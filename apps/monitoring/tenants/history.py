"""Keeping a tenant from what a namespace of the same name held before it was theirs."""

import math
from collections.abc import Iterable
from datetime import UTC, datetime

from apps.monitoring.tenants.limits import LOOKBACK
from apps.monitoring.tenants.scopes import ClusterScope

_LATEST_SECONDS = datetime(9999, 1, 1, tzinfo=UTC).timestamp()


def moment(seconds: float) -> datetime:
    """Any Unix time, however far off, as near as a datetime gets to it."""
    return datetime.fromtimestamp(math.floor(min(max(seconds, 0), _LATEST_SECONDS)), UTC)


def oldest_read(earliest: float) -> datetime:
    """The oldest sample that a query can read, if it evaluates nothing before `earliest`."""
    return moment(earliest) - LOOKBACK


def warnings(clusters: Iterable[ClusterScope], *, since: datetime) -> list[str]:
    return [
        f"The namespace {name} on {scope.cluster} is left out, as it was not yours before "
        f"{start.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC. Ask for times that begin five minutes after that, or later."
        for scope in clusters
        for name, start in scope.withheld(since=since).items()
    ]
