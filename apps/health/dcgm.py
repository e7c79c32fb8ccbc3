"""Xids as Prometheus recorded them from dcgm-exporter, in three queries however many cards there are.

Neither series is a list of events. The gauge keeps the last code, also after a recovery, and the count is over a
sliding window. So a card's `Memory` keeps what each showed last, and only a rise above that is an Xid.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, NamedTuple, Self

from apps.health.xids import HIGHEST_CODE
from apps.metrics import expressions
from apps.metrics.prometheus import Prometheus
from apps.runtimes import exporters

GAUGE = exporters.DCGM_XID
COUNT = exporters.DCGM_XID_COUNT

Levels = dict[int, float]  # By code. The gauge has 1 for the code that it shows.


@dataclass
class Trace:
    """One card's recent scrapes."""

    answered_at: datetime | None = None  # When DCGM could last read the card. A stuck gauge proves nothing.
    scrapes: dict[str, dict[datetime, Levels]] = field(default_factory=lambda: {GAUGE: {}, COUNT: {}})


class Showing(NamedTuple):
    levels: Levels
    since: datetime


@dataclass(frozen=True)
class Memory:
    """It changes only when a series does, and reading the same samples again changes nothing."""

    showing: Mapping[str, Showing] = field(default_factory=dict)  # By series.
    boot_id: str = ""

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        showing = {
            name: Showing({int(code): level for code, level in levels.items()}, datetime.fromisoformat(since))
            for name, (levels, since) in stored.get("showing", {}).items()
        }
        return cls(showing, stored.get("boot_id", ""))

    def to_json(self) -> dict[str, Any]:
        showing = {name: [levels, since.isoformat()] for name, (levels, since) in self.showing.items()}
        return {"showing": showing, "boot_id": self.boot_id}

    def counts_any(self, codes: Collection[int]) -> bool:
        """While it does, a steady stream of them looks just like one."""
        return COUNT in self.showing and any(code in codes for code in self.showing[COUNT].levels)

    def advance(self, trace: Trace, *, boot_id: str, now: datetime) -> tuple["Memory", list[tuple[int, datetime]]]:
        """Return what to remember next, and the code and time of each new Xid."""
        showing, found = dict(self.showing), set()
        if self.boot_id and boot_id and boot_id != self.boot_id:  # No gauge outlives its machine.
            showing = dict.fromkeys(showing, Showing({}, now))
        for name, scrapes in trace.scrapes.items():
            without_any: dict[datetime, Levels] = {trace.answered_at: {}} if trace.answered_at else {}
            for at, levels in sorted((without_any | scrapes).items()):
                before = showing.get(name, Showing({}, datetime.min.replace(tzinfo=UTC)))
                if at > before.since and levels != before.levels:
                    found |= {(at, code) for code, level in levels.items() if level > before.levels.get(code, 0)}
                    showing[name] = Showing(levels, at)
        return Memory(showing, (boot_id or self.boot_id) if showing else ""), [(code, at) for at, code in sorted(found)]


def read(prometheus: Prometheus, *, start: datetime, end: datetime) -> dict[str, Trace]:
    """By UUID. Series that say "no Xid" are most of them, so only the time of the latest is fetched."""
    traces: dict[str, Trace] = defaultdict(Trace)
    # This comes first, so that a scrape stored between the queries cannot look like one without an Xid.
    signs = (prometheus.select(exporters.DCGM_CELSIUS), prometheus.select(GAUGE, expressions.equal("err_code", "0")))
    latest = f"max by (UUID, uuid) ({' or '.join(f'timestamp({selector})' for selector in signs)})"
    for series in prometheus.instant(latest, at=end):
        if (at := datetime.fromtimestamp(series.samples[0].value, UTC)) > start:
            traces[exporters.card_of(series.labels)].answered_at = at

    for series in prometheus.stored(prometheus.select(GAUGE, 'err_code!="0"'), start=start, end=end):
        scrapes = traces[exporters.card_of(series.labels)].scrapes[GAUGE]
        for at, code in series.samples:
            if 0 <= code <= HIGHEST_CODE:  # An older exporter has no err_code, and so its zeros come too.
                scrapes.setdefault(at, {}).update({int(code): 1} if code >= 1 else {})

    for series in prometheus.stored(
        prometheus.select(COUNT, expressions.matching("xid", "[1-9][0-9]{0,3}")), start=start, end=end
    ):
        scrapes, xid = traces[exporters.card_of(series.labels)].scrapes[COUNT], int(series.labels["xid"])
        for at, count in series.samples:
            levels = scrapes.setdefault(at, {})
            if 0 < count < 2**31:
                levels[xid] = max(count, levels.get(xid, 0))  # A card's MIG instances each repeat it.
    return dict(traces)
