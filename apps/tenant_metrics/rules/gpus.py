"""Who holds which card, and their parts of its numbers.

The first rules bring every exporter's names and labels to one form and drop duplicates. What they record has `holder`
in place of `namespace`, so no tenant can read it. Cards are matched by UUID alone, since gShare's own series may have
been scraped in another cluster. A slice is a MIG instance, or a card that has none.
"""

from apps.metrics import promql
from apps.runtimes import exporters
from apps.tenant_metrics import series
from apps.tenant_metrics.rules.writing import Rule, Site, by, call, chain, moved, with_first_of

_MIG = exporters.DCGM_MIG_LABEL
_FREE_MIB = "DCGM_FI_DEV_FB_FREE"
_WATTS = "DCGM_FI_DEV_POWER_USAGE"
_MILLIJOULES = "DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION"
_HAMI_LIMIT_BYTES = ("vGPU_device_memory_limit_in_bytes", "hami_vgpu_memory_limit_bytes")
_SESSION_SHARE = "gshare_session_gpu_share"
_SESSION_CORES = "gshare_session_gpu_cores_share"
_SESSION_BYTES = "gshare_session_gpu_reserved_bytes"
_HAMI_CARD = (*exporters.HAMI_CARD_PERCENT, *exporters.HAMI_CARD_BYTES)
_HAMI_POD = (*exporters.HAMI_POD_PERCENT, *exporters.HAMI_POD_BYTES, *_HAMI_LIMIT_BYTES)
_DCGM = (exporters.DCGM_PERCENT, exporters.DCGM_ENGINE_RATIO, exporters.DCGM_USED_MIB, _FREE_MIB, _WATTS)

_MIB = 2**20
# Anything higher is a driver's code for "no value".
_MOST_MIB = 2**22
_MOST_WATTS = 10_000

_SLICE_READING = "gpu_slice:reading:max"
_HOLDER_READING = "gpu_holder:reading:max"
_CARD = "gpu_card:info:group"
_CARD_BYTES = "gpu_card:memory:bytes"
_SLICE_BYTES = "gpu_slice:memory:bytes"
_SLICE_PERCENT = "gpu_slice:utilization:percent"
_HOLDER = "gpu_holder:info:group"
_HOLDER_SHARE = "gpu_holder:share:ratio"
_SOLE_HOLDER = "gpu_holder:alone:group"
_HOLDER_PERCENT = "gpu_holder:card_utilization:percent"

_HOLDING = "UUID, holder, holder_pod"
_SLICE = f"UUID, {_MIG}"


def rules(site: Site) -> list[Rule]:
    """In order: each reads what those before it have just recorded."""
    return [*_readings(site), *_cards(site), *_holders(site), *_tenants(site)]


def _readings(site: Site) -> list[Rule]:
    def read(*names: str) -> str:
        named = moved(f"{{{promql.one_of('__name__', names)}}}", "__name__", "reading")
        return with_first_of(site.believed(f"{named} >= 0 < Inf"), "card", exporters.CARD_LABELS)

    def highest(labels: str, readings: str) -> str:
        labels = f"{labels}, {_MIG}, reading"
        return by("max", f"UUID, {labels}", moved(by("max", f"card, {labels}", readings), "card", "UUID"))

    # dcgm-exporter's series is here for its labels, which name the pod where it can tell.
    held = read(*_HAMI_POD, _SESSION_SHARE, _SESSION_CORES, _SESSION_BYTES, exporters.DCGM_USED_MIB)
    held = with_first_of(held, "holder", exporters.NAMESPACE_LABELS)
    held = with_first_of(held, "holder_pod", exporters.POD_LABELS)
    held = with_first_of(held, "holder_container", exporters.CONTAINER_LABELS)
    return [
        Rule(_SLICE_READING, highest(site.labels(), read(*_DCGM, *_HAMI_CARD, *exporters.HAMI_POD_MIG))),
        Rule(_HOLDER_READING, highest("holder, holder_pod, holder_container", held)),
    ]


def _cards(site: Site) -> list[Rule]:
    of_card = f"{_of_slice(exporters.DCGM_PERCENT, *exporters.HAMI_CARD_PERCENT)} <= 100"
    percent = chain(
        "or",
        by("max", _SLICE, chain("unless on (UUID)", of_card, _is_split())),  # Under MIG it reads 0 whatever the load.
        by("max", _SLICE, f"100 * {_of_slice(exporters.DCGM_ENGINE_RATIO)} <= 100"),
    )
    return [
        # One for each card, even if two clusters have reported it. It carries the site's labels to the tenants' series.
        Rule(_CARD, by("topk", "UUID", "1", by("group", site.labels("UUID"), _SLICE_READING))),
        Rule(_SLICE_BYTES, chain("+", _slice_bytes(exporters.DCGM_USED_MIB), _slice_bytes(_FREE_MIB)) + " > 0"),
        Rule(_CARD_BYTES, by("sum", "UUID", _SLICE_BYTES)),
        Rule(_SLICE_PERCENT, percent),
    ]


def _holders(site: Site) -> list[Rule]:
    tenants = f'{_HOLDER_READING}{{{site.is_tenant("holder")},holder_pod!=""}}'
    by_dcgm = chain("and", by("group", f"{_HOLDING}, {_MIG}", _of_holder(exporters.DCGM_USED_MIB)), _HOLDER)
    pods_on_slice = by("count", _SLICE, by_dcgm)
    slices_bytes = chain(f"* on ({_SLICE}) group_left ()", by_dcgm, chain("/", _SLICE_BYTES, pods_on_slice))
    held_bytes = chain("or", f"{_of_pod(*_HAMI_LIMIT_BYTES)} > 0", by("sum", _HOLDING, slices_bytes))
    share = chain("or", _of_session(_SESSION_SHARE), chain("/ on (UUID) group_left ()", held_bytes, _CARD_BYTES))
    # 0.99, since HAMi's limit is rounded and DCGM leaves the driver's own memory out.
    has_whole_card = chain("and on (UUID)", f"{_HOLDER_SHARE} >= 0.99", by("count", "UUID", _HOLDER) + " == 1")
    has_instance = chain(f"and on ({_SLICE})", f'{_HOLDER}{{{_MIG}!=""}}', by("count", _SLICE, _HOLDER) + " == 1")
    slice_percent = chain("* on (UUID) group_left ()", chain("*", _SLICE_PERCENT, _SLICE_BYTES), f"(1 / {_CARD_BYTES})")
    percent = chain(
        "or",
        _if_alone(chain("or", f'{_SLICE_PERCENT}{{{_MIG}=""}}', slice_percent)),
        _of_pod(*exporters.HAMI_POD_PERCENT),
        _zero_unless_listed(),
        # Nobody is using a card that does nothing.
        chain("and on (UUID)", _zero_for_each_holder(), by("max", "UUID", _SLICE_PERCENT) + " == 0"),
    )
    return [
        Rule(_HOLDER, by("group", f"{_HOLDING}, {_MIG}", chain("and on (UUID)", tenants, _CARD))),
        Rule(_HOLDER_SHARE, call("clamp_max", chain(f"and on ({_HOLDING})", share, _HOLDER), "1")),
        Rule(_SOLE_HOLDER, by("group", f"{_HOLDING}, {_MIG}", chain("or", has_whole_card, has_instance))),
        Rule(_HOLDER_PERCENT, call("clamp_max", percent, "100")),  # HAMi adds up a pod's processes.
    ]


def _tenants(site: Site) -> list[Rule]:
    def record(name: str, of_holders: str) -> Rule:
        known = chain(f"and on ({_HOLDING})", of_holders, _HOLDER)
        placed = chain(f"* on (UUID) group_left ({site.labels()})", known, _CARD)
        renamed = moved(moved(placed, "holder", "namespace"), "holder_pod", "pod")
        return Rule(name, by("max", site.labels("namespace", "pod", "UUID"), renamed))

    cores = chain("or", f"{_of_session(_SESSION_CORES)} > 0", f"{_HOLDER_SHARE} > 0")
    of_share = chain("or", call("clamp_max", chain("/", _HOLDER_PERCENT, cores), "100"), _HOLDER_PERCENT)
    used = chain(
        "or",
        _if_alone(_slice_bytes(exporters.DCGM_USED_MIB)),
        _of_pod(*exporters.HAMI_POD_BYTES),
        _if_alone(by("max", _SLICE, _of_slice(*exporters.HAMI_CARD_BYTES))),
        _zero_unless_listed(),
    )
    reserved = chain(
        "or",
        _of_session(_SESSION_BYTES),
        f"{_of_pod(*_HAMI_LIMIT_BYTES)} > 0",
        chain("* on (UUID) group_left ()", _HOLDER_SHARE, _CARD_BYTES),
    )
    # A share is the larger of memory and cores, so a card's shares can add up to more than the card.
    part = chain("/ on (UUID) group_left ()", _HOLDER_SHARE, call("clamp_min", by("sum", "UUID", _HOLDER_SHARE), "1"))
    watts = by("max", "UUID", f"{_of_slice(_WATTS)} <= {_MOST_WATTS}")  # Each MIG instance repeats its card's.
    counted_watts = by("max", "UUID", site.believed(f"rate({_MILLIJOULES}[2m]) / 1000 <= {_MOST_WATTS}"))
    return [
        record(series.SHARE, _HOLDER_SHARE),
        record(series.CARD_UTILIZATION, _HOLDER_PERCENT),
        record(series.UTILIZATION, of_share),
        record(series.MEMORY_USED, used),
        record(series.MEMORY_RESERVED, reserved),
        record(series.POWER, chain("* on (UUID) group_left ()", part, watts)),
        record(series.ENERGY, "60 * " + chain("* on (UUID) group_left ()", part, chain("or", counted_watts, watts))),
    ]


def _of_slice(*names: str) -> str:
    return f"{_SLICE_READING}{{{promql.one_of('reading', names)}}}"


def _of_holder(*names: str) -> str:
    return f"{_HOLDER_READING}{{{promql.one_of('reading', names)}}}"


def _of_pod(*names: str) -> str:
    """The sum of its containers. With `legacyMetrics`, HAMi reports each under both names."""
    return by("sum", _HOLDING, by("max", f"{_HOLDING}, holder_container", _of_holder(*names)))


def _of_session(name: str) -> str:
    return by("max", _HOLDING, _of_holder(name))


def _slice_bytes(name: str) -> str:
    return chain("*", str(_MIB), by("max", _SLICE, f"{_of_slice(name)} <= {_MOST_MIB}"))


def _if_alone(of_slices: str) -> str:
    """All that happens on a slice is its holder's, if there is only one."""
    return by("sum", _HOLDING, chain(f"* on ({_SLICE}) group_left ()", _SOLE_HOLDER, of_slices))


def _zero_for_each_holder() -> str:
    return f"0 * {by('group', _HOLDING, _HOLDER)}"


def _zero_unless_listed() -> str:
    """HAMi lists a pod from when it loads CUDA. So one that it leaves out has used nothing, except under MIG."""
    watched = chain("unless on (UUID)", _of_slice(*_HAMI_CARD), _is_split())
    unlisted = chain(f"unless on ({_HOLDING})", _zero_for_each_holder(), _of_holder(*_HAMI_POD))
    return chain("and on (UUID)", unlisted, watched)


def _is_split() -> str:
    return chain("or", f'{_SLICE_READING}{{{_MIG}!=""}}', _of_slice(*exporters.HAMI_POD_MIG))
