from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from apps.core.months import Month

pytestmark = pytest.mark.quick


@pytest.mark.parametrize(
    ("zone", "month", "start"),
    [
        ("Asia/Seoul", Month(2027, 1), "2026-12-31T15:00Z"),
        ("America/Asuncion", Month(2023, 10), "2023-10-01T04:00Z"),  # Clocks skip midnight.
        ("America/Havana", Month(2026, 11), "2026-11-01T04:00Z"),  # Midnight comes twice.
        ("America/St_Johns", Month(2009, 11), "2009-11-01T02:30Z"),  # At 00:01 it is October again.
    ],
)
def test_a_month_begins_once(zone, month, start):
    zone, start = ZoneInfo(zone), datetime.fromisoformat(start)
    assert month.start(zone) == (month + -1).end(zone) == start
    assert Month.of(start - timedelta(microseconds=1), zone) == month + -1
    assert {Month.of(start + timedelta(minutes=minutes), zone) for minutes in range(0, 180, 10)} == {month}
