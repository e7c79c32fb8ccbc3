from datetime import timedelta

import pytest

from apps.core.charts import units
from apps.core.charts.time_axis import Column, TimeAxis
from tests.support.world import START

pytestmark = pytest.mark.embedded


@pytest.mark.parametrize(
    ("unit", "highest", "labels"),
    [
        (units.PERCENT, 0, "0% 25% 50% 75% 100%"),
        (units.PERCENT, 100.0000001, "0% 25% 50% 75% 100%"),
        (units.PERCENT_OF_SHARE, 25, "0% 10% 20% 30%"),
        (units.BYTES, 40 * 2**30, "0 GiB 10 GiB 20 GiB 30 GiB 40 GiB"),
        (units.CORES, 0.002, "0 CPU 0.05 CPU 0.1 CPU 0.15 CPU 0.2 CPU"),
        (units.COUNT, 9, "0 5 10"),
        (units.MEGAHERTZ, 1410, "0 MHz 500 MHz 1,000 MHz 1,500 MHz"),
    ],
)
def test_an_axis_has_round_ticks_in_one_unit(unit, highest, labels):
    assert " ".join(label for _, label in unit.ticks(highest)) == labels


@pytest.mark.parametrize(
    ("duration", "labels"),
    [
        (timedelta(hours=1), ["14:45", "15:00", "15:15"]),
        (timedelta(hours=24), ["18:00", "11 Mar", "06:00", "12:00"]),
        (timedelta(days=30), ["18 Mar", "25 Mar", "1 Apr", "8 Apr"]),
    ],
)
def test_time_has_ticks_at_round_times_of_the_installations_zone(settings, duration, labels):
    settings.TIME_ZONE, step = "Asia/Kolkata", duration / 120
    axis = TimeAxis([Column(START + index * step, START + (index + 1) * step) for index in range(120)])
    assert [tick.label for tick in axis.ticks] == labels
