"""Every exporter's names and labels in one form, without duplicates. The other rules start from these.

They have `holder` in place of `namespace`, so no tenant can read them. Cards are matched by UUID alone, since gShare's
own series may have been scraped in another cluster. A slice is a MIG instance, or a card that has none.
"""

from apps.metrics import expressions
from apps.monitoring.rules.builders import Rule, Site, by, chain, moved, with_first_of, with_holder
from apps.runtimes import exporters

MIG = exporters.DCGM_MIG_LABEL
SLICE = f"UUID, {MIG}"
MIB = 2**20

SESSION_SHARE = "gshare_session_gpu_share"
SESSION_CORES = "gshare_session_gpu_cores_share"
SESSION_BYTES = "gshare_session_gpu_reserved_bytes"
SESSION_PARKED = "gshare_session_gpu_parked"
HAMI_POD = (*exporters.HAMI_POD_PERCENT, *exporters.HAMI_POD_BYTES, *exporters.HAMI_POD_LIMIT_BYTES)
_DCGM = (
    *(exporters.DCGM_PERCENT, exporters.DCGM_ENGINE_RATIO, exporters.DCGM_TENSOR_RATIO),
    *(exporters.DCGM_MEMORY_COPY_PERCENT, exporters.DCGM_USED_MIB, exporters.DCGM_FREE_MIB),
    *(exporters.DCGM_WATTS, exporters.DCGM_LIMIT_WATTS, exporters.DCGM_CELSIUS),
    *(exporters.DCGM_XID, exporters.DCGM_UNCORRECTED_ECC_ERRORS),
)

# Anything higher is a driver's code for "no value".
MOST_WATTS = 10_000

NAME_LABEL = "reading"  # Holds the name that a reading was scraped under.
_SLICE_READING = "gpu_slice:reading:max"
HOLDER_READING = "gpu_holder:reading:max"
CARD = "gpu_card:info:group"
CARD_BYTES = "gpu_card:memory:bytes"
SLICE_BYTES = "gpu_slice:memory:bytes"
SLICE_PERCENT = "gpu_slice:utilization:percent"


def rules(site: Site) -> list[Rule]:
    return [*_readings(site), *_slices(site)]


def _readings(site: Site) -> list[Rule]:
    def read(*names: str) -> str:
        named = moved(f"{{{expressions.one_of('__name__', names)}}}", "__name__", NAME_LABEL)
        return with_first_of(site.believed(f"{named} >= 0 < Inf"), "card", exporters.CARD_LABELS)

    def highest(labels: str, readings: str) -> str:
        labels = f"{labels}, {MIG}, {NAME_LABEL}"
        return by("max", f"UUID, {labels}", moved(by("max", f"card, {labels}", readings), "card", "UUID"))

    # dcgm-exporter's series is here for its labels, which name the pod where it can tell.
    of_sessions = SESSION_SHARE, SESSION_CORES, SESSION_BYTES, SESSION_PARKED
    held = with_holder(read(*HAMI_POD, *of_sessions, exporters.DCGM_USED_MIB))
    return [
        Rule(_SLICE_READING, highest(site.labels(), read(*_DCGM, *exporters.HAMI_CARD, *exporters.HAMI_POD_MIG))),
        Rule(HOLDER_READING, highest("holder, holder_pod, holder_container", held)),
    ]


def _slices(site: Site) -> list[Rule]:
    of_card = f"{of_slice(exporters.DCGM_PERCENT, *exporters.HAMI_CARD_PERCENT)} <= 100"
    percent = chain(
        "or",
        by("max", SLICE, chain("unless on (UUID)", of_card, is_split())),  # Under MIG it reads 0 whatever the load.
        by("max", SLICE, f"100 * {of_slice(exporters.DCGM_ENGINE_RATIO)} <= 100"),
    )
    size = chain("+", slice_bytes(exporters.DCGM_USED_MIB), slice_bytes(exporters.DCGM_FREE_MIB))
    return [
        # One for each card, even if two clusters have reported it. It carries the site's labels to the tenants' series.
        Rule(CARD, by("topk", "UUID", "1", by("group", site.labels("UUID"), _SLICE_READING))),
        Rule(SLICE_BYTES, f"{size} > 0"),
        Rule(CARD_BYTES, by("sum", "UUID", SLICE_BYTES)),
        Rule(SLICE_PERCENT, percent),
    ]


def of_slice(*names: str) -> str:
    return f"{_SLICE_READING}{{{expressions.one_of(NAME_LABEL, names)}}}"


def of_holder(*names: str) -> str:
    return f"{HOLDER_READING}{{{expressions.one_of(NAME_LABEL, names)}}}"


def unless_parked(of_holders: str) -> str:
    """The exporters go on naming a parked pod, which holds nothing and must not be shown what a borrower does."""
    return chain("unless on (holder, holder_pod)", of_holders, of_holder(SESSION_PARKED))


def of_card(name: str, *, most: int) -> str:
    """A figure that each MIG instance repeats from its card."""
    return by("max", "UUID", f"{of_slice(name)} <= {most}")


def slice_bytes(name: str) -> str:
    return chain("*", str(MIB), by("max", SLICE, f"{of_slice(name)} <= {exporters.MOST_BYTES // MIB}"))


def card_watts() -> str:
    return of_card(exporters.DCGM_WATTS, most=MOST_WATTS)


def card_mean_watts(site: Site) -> str:
    """From the card's energy counter where it has one, since that misses nothing between two scrapes."""
    counted = site.believed(f"rate({exporters.DCGM_MILLIJOULES}[2m]) / 1000 <= {MOST_WATTS}")
    return chain("or", by("max", "UUID", counted), card_watts())


def is_split() -> str:
    return chain("or", f'{_SLICE_READING}{{{MIG}!=""}}', of_slice(*exporters.HAMI_POD_MIG))
