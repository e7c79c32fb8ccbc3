"""What the policies allow one person to book in one group. Unlike most limits, each of these has a default."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Self

from apps.accounts.models import Group, User
from apps.catalog.policies import Layer, layers_for
from apps.scheduling.slots import LEAST_NOTICE
from apps.scheduling.snapshot import WHOLE_CARD


@dataclass(frozen=True)
class Terms:
    layers: list[Layer]
    group_hours: int  # Of a whole card in a week, for all that its leads book for a whole group.
    gpu_milli: int  # At once, apart from those.
    ahead: timedelta
    notice: timedelta
    parking_notice: (
        timedelta  # For a lead's booking, to work that is only parked. For anybody's it would jump the queue.
    )
    unused_percent: int
    no_show_after: timedelta
    free_cancellation: timedelta

    @classmethod
    def of(cls, user: User, group: Group) -> Self:
        layers = layers_for(user, group)
        limits = layers[-1].limits
        return cls(
            layers,
            group_hours=_or(limits.max_group_booked_hours, 120),
            gpu_milli=_or(limits.max_booked_gpus, 8) * WHOLE_CARD,
            ahead=timedelta(days=_or(limits.max_booking_days_ahead, 182)),
            notice=max(LEAST_NOTICE, timedelta(seconds=_or(limits.booking_notice_seconds, 12 * 3600))),
            parking_notice=max(LEAST_NOTICE, timedelta(seconds=_or(limits.booking_notice_seconds, 3600))),
            unused_percent=_or(limits.unused_booking_percent, 50),
            no_show_after=timedelta(seconds=_or(limits.no_show_seconds, 30 * 60)),
            free_cancellation=timedelta(seconds=_or(limits.free_cancellation_seconds, 3600)),
        )


def _or(value: int | None, default: int) -> int:
    return default if value is None else value
