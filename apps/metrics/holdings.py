"""Which of a cluster's Prometheus servers are replicas of each other, judged by what they hold."""

import itertools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from apps.core.parallel import CallFailed
from apps.metrics.requests import Request

_LABELS = ("__name__", "namespace")
_RECENTLY = timedelta(minutes=10)


@dataclass(frozen=True)
class Holdings:
    """A server's scrape targets, metric names and namespaces."""

    present: frozenset[object]
    settled: frozenset[object]  # Without the targets that are too new for a replica to be sure to have them.

    def covers(self, other: "Holdings") -> bool:
        return other.settled <= self.present


class Place(NamedTuple):
    shard: int  # Replicas have the same number.
    is_behind: bool = False  # Another replica has more.


def survey(ask: Callable[[Request], Any], matcher: str, at: datetime) -> Holdings:
    """`ask` gives the `data` of one server's answer. Raises `CallFailed`."""
    up, now = f"up{{{matcher}}}", str(at.timestamp())
    query = f"2 * group by (job, instance) ({up} and {up} offset 2m) or group by (job, instance) ({up})"
    span = [
        ("start", str((at - _RECENTLY).timestamp())),
        ("end", now),
        *[("match[]", f"{{{matcher}}}")] * bool(matcher),
    ]
    try:
        found = ask(Request("/api/v1/query", [("query", query), ("time", now)]))["result"]
        targets = {frozenset(each["metric"].items()): float(each["value"][1]) > 1 for each in found}
        names = {(label, each) for label in _LABELS for each in ask(Request(f"/api/v1/label/{label}/values", span))}
    except (ValueError, TypeError, LookupError, AttributeError):
        raise CallFailed("Its answer cannot be read.") from None
    settled = {target for target, is_settled in targets.items() if is_settled}
    return Holdings(frozenset({*targets, *names}), frozenset({*settled, *names}))


def places(holdings: Mapping[str, Holdings | None], earlier: Mapping[str, Place]) -> dict[str, Place]:
    """By address. A server that could not be surveyed stays where it was, so that its series are missed."""
    surveyed = {address: each for address, each in sorted(holdings.items()) if each}
    groups: dict[str, list[str]] = {}  # Under the one that has most.
    for address in sorted(
        surveyed, key=lambda address: (-len(surveyed[address].settled), -len(surveyed[address].present))
    ):
        leader = next((leader for leader in groups if surveyed[leader].covers(surveyed[address])), address)
        groups.setdefault(leader, []).append(address)

    found: dict[str, Place] = {}
    unused = (number for number in itertools.count() if all(place.shard != number for place in earlier.values()))
    for leader, members in groups.items():
        taken = {place.shard for place in found.values()}
        kept = [earlier[each].shard for each in members if each in earlier and earlier[each].shard not in taken]
        shard = kept[0] if kept else next(unused)
        found |= {each: Place(shard, not surveyed[each].covers(surveyed[leader])) for each in members}
    first = min((place.shard for place in (found or earlier).values()), default=0)
    return {address: found.get(address) or earlier.get(address) or Place(first) for address in holdings}
