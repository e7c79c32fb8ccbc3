"""Whether a run can be parked, as far as the database knows. Its runtime may still find that it cannot."""

from collections import defaultdict
from collections.abc import Collection
from datetime import datetime, timedelta
from functools import cached_property

from django.db.models import Count, Q, Sum
from django.utils import timezone

from apps.fleet.models import Device, Node
from apps.scheduling.snapshot import WHOLE_CARD
from apps.sessions.models import Allocation, Run
from apps.sessions.states import ParkingStep, RunPhase

REFUSAL_HOLDS = timedelta(minutes=10)  # What was in the way, such as a full node or one program, may have gone by then.


def why_not(run: Run, *, refused_since: datetime | None = None) -> str:
    """A sentence, or nothing if it can be parked or is already."""
    return Eligibility([run]).why_not(run, refused_since=refused_since)


class Eligibility:
    """For any number of runs, in at most three queries, and none where they come with nodes that do not park."""

    def __init__(self, runs: Collection[Run]) -> None:
        self._node_ids = {run.node_id for run in runs}
        self._loaded_nodes = {run.node_id: run.node for run in runs if Run.node.is_cached(run)}

    def why_not(self, run: Run, *, refused_since: datetime | None = None) -> str:
        """A park that was refused counts against the run if that was at `refused_since` or later."""
        is_fresh = run.park_refused_at and run.park_refused_at >= (refused_since or timezone.now() - REFUSAL_HOLDS)
        return self.obstacle(run) or (run.park_refusal if is_fresh else "")

    def obstacle(self, run: Run) -> str:
        """The same, whatever became of earlier tries."""
        if not run.gpu_count:
            return "It has no GPU."
        if run.phase != RunPhase.RUNNING:
            return "It is not running."
        if run.parking in (ParkingStep.PARKING, ParkingStep.PARKED):
            return ""
        return self._nodes[run.node_id].parking_problem or self._why_no_room(run)

    def _why_no_room(self, run: Run) -> str:
        """HAMi goes on counting a parked pod, so a card must keep room for a whole card's worth of work beside them."""
        scale = self._nodes[run.node_id].parking_scale
        for card, (memory_milli, cores_milli, slots) in self._cards[run.pk]:
            parked_milli = max(memory_milli + run.gpu_memory_milli, cores_milli + run.gpu_cores_milli)
            if (scale and parked_milli > (scale - 1) * WHOLE_CARD) or slots + 1 >= card.slots:
                return "As many sessions are parked on its card as there is room for."
        return ""

    @cached_property
    def _nodes(self) -> dict[str, Node]:
        return self._loaded_nodes | Node.objects.in_bulk(self._node_ids - self._loaded_nodes.keys())

    @cached_property
    def _cards(self) -> defaultdict[str, list[tuple[Device, list[int]]]]:
        """By run: each of its cards, with the memory, cores and slots of what is parked there."""
        live = Allocation.objects.filter(device__node__in=self._node_ids).exclude(run__phase=RunPhase.ENDED)
        off_cards = Q(run__parking__in=[ParkingStep.PARKING, ParkingStep.PARKED])
        totals = live.filter(off_cards).values_list("device")
        sums = totals.annotate(Sum("run__gpu_memory_milli"), Sum("run__gpu_cores_milli"), Count("pk"))
        parked = {device_id: amounts for device_id, *amounts in sums}
        cards = defaultdict(list)
        for allocation in live.select_related("device"):
            cards[allocation.run_id].append((allocation.device, parked.get(allocation.device_id, [0, 0, 0])))
        return cards
