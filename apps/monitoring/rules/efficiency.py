"""What each card makes of its time and power, and how long it is held back."""

from apps.monitoring import series
from apps.monitoring.rules.builders import Alert, Rule, Site, by, call, chain, relabelled
from apps.monitoring.rules.cards import described
from apps.runtimes import exporters

_THROTTLED_NANOSECONDS = {
    "power": exporters.DCGM_POWER_THROTTLED_NANOSECONDS,
    "thermal": exporters.DCGM_THERMAL_THROTTLED_NANOSECONDS,
}


def rules(site: Site) -> list[Rule]:
    watts = call("clamp_min", _mean(series.CARD_POWER), "1")
    power, thermal = (call("clamp_max", _throttled(site, cause), "1") for cause in ("power", "thermal"))
    return [
        Rule(series.TENSOR_SATURATION, _mean(series.CARD_TENSOR), "Tensor activity over five minutes, from 0 to 1"),
        Rule(series.UTILIZATION_PER_WATT, chain("/", _mean(series.CARD_UTILIZATION), watts), "Percent for each watt"),
        Rule(series.POWER_THROTTLING, power, "The part of five minutes spent slowed by the power limit, up to 1"),
        Rule(series.THERMAL_THROTTLING, thermal, "The same, for heat"),
    ]


def throttle_validation(site: Site) -> Alert:
    """The rules cap the fractions, which would hide a counter that is not what they take it for."""
    fractions = (relabelled(_throttled(site, cause), "cause", cause, "UUID", ".*") for cause in _THROTTLED_NANOSECONDS)
    return Alert(
        "GPUThrottleFractionOverOne",
        chain("or", *fractions) + " > 1.01",  # A card that is always throttled reads 1, give or take rounding.
        minutes=15,
        severity="warning",
        condition="A card's power or thermal throttle counter grows by more than 1.01 seconds each second",
        summary="Card {{ $labels.gpu }} of {{ $labels.node }} reports more {{ $labels.cause }} throttling than time.",
        advice="The rules take the counter for nanoseconds. Check its unit for this card and this version of DCGM.",
    )


def _mean(name: str) -> str:
    return f"avg_over_time({name}[5m])"


def _throttled(site: Site, cause: str) -> str:
    return described(by("max", "UUID", site.believed(f"rate({_THROTTLED_NANOSECONDS[cause]}[5m]) / 1e9")))
