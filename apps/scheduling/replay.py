"""The experiment of the FGD paper: offer pods to an empty fleet until they have asked for 130% of its GPU."""

import random
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from statistics import fmean

from apps.scheduling.decisions import Place
from apps.scheduling.demand import Demand
from apps.scheduling.placement import Placer
from apps.scheduling.policies.base import PolicyFactory
from apps.scheduling.policies.best_fit import BestFit
from apps.scheduling.policies.fgd import Fgd
from apps.scheduling.policies.usable import Usable
from apps.scheduling.snapshot import WHOLE_CARD, GpuRequest, Machine, Request
from apps.scheduling.trace_tables import BadTrace
from apps.scheduling.traces import CLUSTER, TracePod

FINAL_PERCENT = 130
MAX_ARRIVALS = 500_000
_CLUSTERS = frozenset([CLUSTER])

# Each is handed the whole workload, but only FGD looks at it.
POLICIES: dict[str, Callable[[Sequence[Request]], PolicyFactory]] = {
    "default": lambda workload: Usable,
    "best-fit": lambda workload: BestFit,
    "fgd": lambda workload: partial(Fgd, workload=workload),
}


@dataclass(frozen=True)
class Result:
    allocated_percent: float  # When 100% has arrived.
    allocated_percent_at_130: float
    arrivals: int
    refused: int
    decisions_per_second: float  # Of CPU time, with learning and taking.


class Simulation:
    """An empty fleet that learns from each request after deciding on it."""

    def __init__(
        self, machines: Sequence[Machine], pods: Iterable[TracePod], policy: str, chance: random.Random
    ) -> None:
        models = frozenset(card.model for machine in machines for card in machine.cards)
        if not models:
            raise BadTrace("No node has a card, so there is no GPU to allocate.")
        self.capacity_milli = WHOLE_CARD * sum(len(machine.cards) for machine in machines)
        self.workload = [_request(pod, models) for pod in pods]
        if not any(request.gpu for request in self.workload):
            raise BadTrace("No pod asks for a GPU, so there is no GPU to allocate.")
        # Ties go to the lowest id, and the order of a node list must not decide the result.
        shuffled = chance.sample(sorted(machines, key=lambda machine: machine.id), len(machines))
        fleet = [replace(machine, id=f"{position:06}") for position, machine in enumerate(shuffled)]
        self._demand = Demand()
        self.placer = Placer(fleet, self._demand, policy=POLICIES[policy](self.workload))

    def offer(self, request: Request) -> Place | None:
        decision = self.placer.decide(request)
        self._demand.learn(request)
        if not isinstance(decision, Place):
            return None
        self.placer.take(request, decision)
        return decision


def replay(
    machines: Sequence[Machine],
    pods: Iterable[TracePod],
    *,
    seed: int,
    policy: str = "default",
    progress: Callable[[list[Request]], Iterable[Request]] = iter,
) -> Result:
    """Nothing leaves or moves, and a pod that fits nowhere is dropped."""
    chance = random.Random(seed)  # noqa: S311 (an experiment has to be repeatable)
    simulation = Simulation(machines, pods, policy, chance)
    arrivals = _arrivals(simulation.workload, simulation.capacity_milli * FINAL_PERCENT // 100, chance)
    allocated_at: dict[int, list[float]] = defaultdict(list)
    arrived_milli = allocated_milli = refused = 0
    percent_per_milli = 100 / simulation.capacity_milli
    started = time.process_time()
    for request in progress(arrivals):
        arrived_milli += gpu_milli(request)
        if simulation.offer(request):
            allocated_milli += gpu_milli(request)
        else:
            refused += 1
        allocated_at[round(arrived_milli * percent_per_milli)].append(allocated_milli * percent_per_milli)
    seconds = max(time.process_time() - started, time.get_clock_info("process_time").resolution)
    return Result(
        allocated_percent=_reading(allocated_at, 100),
        allocated_percent_at_130=_reading(allocated_at, FINAL_PERCENT),
        arrivals=len(arrivals),
        refused=refused,
        decisions_per_second=len(arrivals) / seconds,
    )


def gpu_milli(request: Request) -> int:
    return request.gpu.total_milli if request.gpu else 0


def _request(pod: TracePod, installed: frozenset[str]) -> Request:
    gpu = _gpu(pod.models or installed, pod.gpu_count, pod.gpu_milli) if pod.gpu_count else None
    return Request(pod.cpu_millis, pod.memory_mib, _CLUSTERS, gpu)


@lru_cache(4096)  # Equal requests share one set of models, which keeps a long trace small.
def _gpu(models: frozenset[str], count: int, milli: int) -> GpuRequest:
    model, *others = sorted(models)
    return GpuRequest(model, count, milli, milli, frozenset(others))


def _arrivals(workload: list[Request], most_milli: int, chance: random.Random) -> list[Request]:
    """The workload shuffled, then cut down or topped up with random draws from it."""
    arrivals = chance.sample(workload, len(workload))
    asked_milli = sum(map(gpu_milli, arrivals))
    if asked_milli > most_milli:
        while asked_milli > most_milli:
            asked_milli -= gpu_milli(arrivals.pop())
        return arrivals
    while (asked_milli := asked_milli + gpu_milli(drawn := chance.choice(workload))) <= most_milli:
        arrivals.append(drawn)
        if len(arrivals) > MAX_ARRIVALS:
            raise BadTrace(f"These pods ask for so little GPU that over {MAX_ARRIVALS:,} are needed. Use fewer nodes.")
    return arrivals


def _reading(allocated_at: dict[int, list[float]], percent: int) -> float:
    """On a small fleet one pod can jump over the mark. The last allocation before it then still holds at the mark."""
    if percent in allocated_at:
        return fmean(allocated_at[percent])
    return max((allocated[-1] for arrived, allocated in allocated_at.items() if arrived < percent), default=0.0)
