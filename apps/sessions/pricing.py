from dataclasses import dataclass
from datetime import timedelta

from apps.scheduling.snapshot import WHOLE_CARD

HOUR = timedelta(hours=1)
HOLD_WINDOW = timedelta(minutes=15)

_MICROSECOND = timedelta(microseconds=1)
_SCALE = WHOLE_CARD * (HOUR // _MICROSECOND)


@dataclass(frozen=True)
class Price:
    """Hourly rates in micro-credits. All arithmetic is on integers and rounds once, down."""

    gpu_rate_micros: int
    gpu_milli: int  # Thousandths of a card, over all cards.
    preset_rate_micros: int

    @property
    def hourly_micros(self) -> int:
        return self.cost_of(HOUR)

    @property
    def hold_micros(self) -> int:
        return self.cost_of(HOLD_WINDOW)

    def cost_of(self, duration: timedelta, *, parked: timedelta = timedelta()) -> int:
        """For the part of the time that is `parked`, only the preset is paid for."""
        spared = self.gpu_rate_micros * self.gpu_milli * (parked // _MICROSECOND)
        return (self._scaled_rate * (duration // _MICROSECOND) - spared) // _SCALE

    def reduced_to(self, percent: int) -> "Price":
        return Price(self.gpu_rate_micros * percent // 100, self.gpu_milli, self.preset_rate_micros * percent // 100)

    def time_bought_by(self, micros: int) -> timedelta:
        """Not defined for a free session."""
        return micros * _SCALE // self._scaled_rate * _MICROSECOND

    @property
    def _scaled_rate(self) -> int:
        return self.gpu_rate_micros * self.gpu_milli + self.preset_rate_micros * WHOLE_CARD
