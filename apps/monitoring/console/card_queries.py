"""PromQL for cards. Each expression gives one series for each card, with no label but its UUID.

Cards are picked by UUID, which holds whatever an exporter calls their node, and if it does not name it at all.
"""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import timedelta

from apps.metrics import expressions
from apps.metrics.prometheus import Prometheus
from apps.runtimes import exporters

CARD_LABEL = "UUID"  # dcgm-exporter's own, since renaming a label is slow on a large fleet.

_HAMI_LABELS = ("deviceuuid", "device_uuid")  # In the order of HAMi's names: old, then new.
_UNDER_MIG = expressions.matching(exporters.DCGM_MIG_LABEL, ".+")
_NOT_UNDER_MIG = expressions.equal(exporters.DCGM_MIG_LABEL, "")


@dataclass(frozen=True)
class CardQueries:
    prometheus: Prometheus
    window: timedelta  # What one value sums up. With no sample in it, there is no value.
    uuids: Collection[str] | None = None  # None is every card.

    def utilization(self) -> str:
        """Under MIG the usual figures read 0 whatever the load, so there the busiest instance counts."""
        usual = [self._per_card(exporters.DCGM_PERCENT, _NOT_UNDER_MIG, most=100)]
        usual += self._hami(exporters.HAMI_CARD_PERCENT, most=100)
        mig = [self._per_card(exporters.DCGM_USED_MIB, _UNDER_MIG), *self._hami(exporters.HAMI_POD_MIG)]
        engine = self._per_card(exporters.DCGM_ENGINE_RATIO, most=1)
        return f"(({' or '.join(usual)}) unless ({' or '.join(mig)})) or 100 * {engine}"

    def memory_bytes(self) -> str:
        """A card's MIG instances add up. Its duplicates do not."""
        parts = self._per_card(exporters.DCGM_USED_MIB, by=f"{CARD_LABEL}, {exporters.DCGM_MIG_LABEL}")
        hami = self._hami(exporters.HAMI_CARD_BYTES, most=exporters.MOST_BYTES)
        return " or ".join([f"2^20 * sum by ({CARD_LABEL}) ({parts})", *hami])

    def temperature(self) -> str:
        return self._per_card(exporters.DCGM_CELSIUS, over_time="max")

    def power(self) -> str:
        return self._per_card(exporters.DCGM_WATTS)

    def sm_clock(self) -> str:
        return self._per_card(exporters.DCGM_SM_MEGAHERTZ)

    def memory_clock(self) -> str:
        return self._per_card(exporters.DCGM_MEMORY_MEGAHERTZ)

    def xid(self) -> str:
        """The highest Xid code that its gauge showed. Both 0 and no series mean none."""
        return self._per_card(exporters.DCGM_XID, over_time="max")

    def _hami(self, names: tuple[str, str], *, most: float = exporters.MOST_PLAUSIBLE) -> list[str]:
        versions = zip(names, _HAMI_LABELS, strict=True)
        return [self._per_card(name, uuid_label=label, most=most) for name, label in versions]

    def _per_card(
        self,
        name: str,
        *matchers: str,
        uuid_label: str = CARD_LABEL,
        most: float = exporters.MOST_PLAUSIBLE,
        over_time: str = "avg",
        by: str = CARD_LABEL,
    ) -> str:
        selector = self.prometheus.select(name, self._picking(uuid_label), *matchers)
        values = f"{over_time}_over_time({selector}[{self.window.total_seconds():.0f}s]) <= {most}"
        if uuid_label != CARD_LABEL:  # Under MIG, HAMi also adds a bracketed slot to the UUID.
            values = f'label_replace({values}, "{CARD_LABEL}", "$1", "{uuid_label}", "([^[]+).*")'
        return f"max by ({by}) ({values})"

    def _picking(self, uuid_label: str) -> str:
        if self.uuids is None:
            return expressions.matching(uuid_label, ".+")
        if not self.uuids:
            return expressions.one_of(uuid_label, [])
        return expressions.matching(uuid_label, rf"({'|'.join(map(expressions.escape_regex, self.uuids))})(\[.*)?")
