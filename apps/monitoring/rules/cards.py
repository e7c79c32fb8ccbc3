"""One series for each card that dcgm-exporter reports, however many pods, MIG instances or scrapes repeat it."""

from apps.metrics import expressions
from apps.monitoring import series
from apps.monitoring.rules import readings
from apps.monitoring.rules.builders import Rule, Site, by, chain, with_first_of
from apps.runtimes import exporters

# The scrape's label comes first, since dcgm-exporter names its own pod unless it is told the node.
_NODE_LABELS = ("node", "Hostname", "hostname")


def rules(site: Site) -> list[Rule]:
    def record(name: str, of_uuids: str, meaning: str) -> Rule:
        return Rule(name, described(of_uuids), meaning)

    engine, tensor = map(_activity, (exporters.DCGM_ENGINE_RATIO, exporters.DCGM_TENSOR_RATIO))
    copying = readings.of_card(exporters.DCGM_MEMORY_COPY_PERCENT, most=100)
    used, free = map(_bytes, (exporters.DCGM_USED_MIB, exporters.DCGM_FREE_MIB))
    limit = chain(">", readings.of_card(exporters.DCGM_LIMIT_WATTS, most=readings.MOST_WATTS), "0")
    joules = chain("*", "60", readings.card_mean_watts(site))
    celsius = readings.of_card(exporters.DCGM_CELSIUS, most=exporters.MOST_PLAUSIBLE)
    ecc_errors = readings.of_card(exporters.DCGM_UNCORRECTED_ECC_ERRORS, most=exporters.MOST_PLAUSIBLE)
    # Newer drivers have no series until the first Xid.
    xid = chain(
        "or", described(readings.of_card(exporters.DCGM_XID, most=exporters.MOST_PLAUSIBLE)), f"0 * {series.CARD}"
    )
    return [
        Rule(series.CARD, _inventory(site), "1 for each card"),
        record(series.CARD_UTILIZATION, _weighted(readings.SLICE_PERCENT), "Time in which a kernel ran"),
        record(series.CARD_ENGINE, engine, "Activity of the graphics engine"),
        record(series.CARD_TENSOR, tensor, "Activity of the tensor pipes"),
        record(series.CARD_MEMORY_COPY, copying, "Time in which memory was read or written"),
        record(series.CARD_MEMORY_USED, used, "Memory in use"),
        record(series.CARD_MEMORY_FREE, free, "Free memory"),
        record(series.CARD_POWER, readings.card_watts(), "Power"),
        record(series.CARD_POWER_LIMIT, limit, "The power limit"),
        record(series.CARD_ENERGY, joules, "Energy in that minute"),
        record(series.CARD_TEMPERATURE, celsius, "Temperature"),
        Rule(series.CARD_XID, xid, "The last Xid, or 0. It stays after recovery"),
        record(series.CARD_ECC_ERRORS, ecc_errors, "Double-bit memory errors since the driver was loaded"),
    ]


def described(of_uuids: str) -> str:
    """Give one series for each UUID its card's labels."""
    return chain("* on (UUID) group_right ()", of_uuids, series.CARD)


def _inventory(site: Site) -> str:
    # Under MIG a card may report no utilization, but it has memory.
    reported = site.believed(f"{{{expressions.one_of('__name__', [exporters.DCGM_PERCENT, exporters.DCGM_USED_MIB])}}}")
    cards = by("group", site.labels("node", "gpu", "modelName", "UUID"), with_first_of(reported, "node", _NODE_LABELS))
    return by("topk", "UUID", "1", cards)


def _bytes(name: str) -> str:
    return by("sum", "UUID", readings.slice_bytes(name))


def _activity(name: str) -> str:
    return _weighted(by("max", readings.SLICE, f"{readings.of_slice(name)} <= 1"))


def _weighted(of_slices: str) -> str:
    """The mean of a card's MIG instances, by their memory where that is known."""
    weighted = chain("/", by("sum", "UUID", chain("*", of_slices, readings.SLICE_BYTES)), readings.CARD_BYTES)
    return chain("or", weighted, by("avg", "UUID", of_slices))
