from abc import ABC, abstractmethod
from collections.abc import Callable

from apps.scheduling.banks import Banks, Floats, Ints, Size
from apps.scheduling.demand import Profile


class Policy(ABC):
    """The lowest cost plus surcharge wins. Ties go to the first bank, then to the first card."""

    def __init__(self, banks: Banks) -> None:
        self.banks = banks

    @abstractmethod
    def costs(self, rows: Ints, size: Size) -> Floats:
        """For each card of these banks, the cost of a placement that uses it. One column stands for all cards.

        A cost is kept until its bank changes, so it may depend on no other bank, not even through rounding.
        """

    def surcharges(self, rows: Ints, size: Size) -> Floats | float:
        """For each of these banks, the part of the cost that depends on the rest of the fleet."""
        return 0.0

    def follow(self, profile: Profile) -> bool:
        """Take in what has been learned, and say whether that has outdated the costs given so far."""
        return False


PolicyFactory = Callable[[Banks], Policy]
