"""The figures in docs/develop/benchmarks.md. Run it with `make bench-placement TRACES=folder`."""

import heapq
import random
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean, stdev

from apps.scheduling.decisions import Place
from apps.scheduling.replay import POLICIES, Simulation, gpu_milli, replay
from apps.scheduling.snapshot import WHOLE_CARD, Machine, Request
from apps.scheduling.trace_tables import BadTrace
from apps.scheduling.traces import TracePod, read_nodes, read_pods

TRACES = ("default", "gpushare100", "multigpu50", "gpuspec33", "cpu250")
LIFETIMES = 5  # The first half of them fills the fleet, and is not counted.


def filling(machines: list[Machine], pods: list[TracePod], policy: str, seed: int) -> dict[str, float]:
    result = replay(machines, pods, seed=seed, policy=policy)
    return {
        "at 100": result.allocated_percent,
        "at 130": result.allocated_percent_at_130,
        "decisions/s": result.decisions_per_second,
    }


def ending(machines: list[Machine], pods: list[TracePod], policy: str, seed: int) -> dict[str, float]:
    """Poisson arrivals that ask for the whole fleet on average, exponential lifetimes and no queue."""
    chance = random.Random(seed)
    simulation = Simulation(machines, pods, policy, chance)
    rate = simulation.capacity_milli / fmean(map(gpu_milli, simulation.workload))
    running: list[tuple[float, Request, Place]] = []
    asked, refused = [], []
    now = 0.0
    while (now := now + chance.expovariate(rate)) < LIFETIMES:
        # Drawn before the decision, so that every policy meets the same sessions.
        request, ends = chance.choice(simulation.workload), now + chance.expovariate(1)
        while running and running[0][0] <= now:
            simulation.placer.release(*heapq.heappop(running)[1:])
        if place := simulation.offer(request):
            heapq.heappush(running, (ends, request, place))
        if now > LIFETIMES / 2:
            asked.append(gpu_milli(request))
            refused += [] if place else [gpu_milli(request)]
    return {
        "GPU refused %": 100 * sum(refused) / max(1, sum(asked)),
        "requests refused %": 100 * len(refused) / max(1, len(asked)),
        "multi-card refused %": 100 * count_multi_card(refused) / max(1, count_multi_card(asked)),
    }


def count_multi_card(amounts_milli: list[int]) -> int:
    return sum(milli > WHOLE_CARD for milli in amounts_milli)


def variants(machines: list[Machine], pods: list[TracePod]) -> Iterator[tuple[str, list[Machine], list[TracePod]]]:
    """Fleets and workloads that the policy was not tuned on."""
    chance = random.Random(0)
    cards = [card for machine in machines for card in machine.cards]
    yield "one model each", machines, [replace(pod, models=frozenset([chance.choice(cards).model])) for pod in pods]
    yield "quarters", machines, [replace(pod, gpu_milli=-(-pod.gpu_milli // 250) * 250) for pod in pods]
    yield "more CPU", machines, [replace(pod, cpu_millis=pod.cpu_millis * 5 // 4) for pod in pods]
    yield "more memory", machines, [replace(pod, memory_mib=pod.memory_mib * 3 // 2) for pod in pods]
    yield "no multi-card", machines, [pod for pod in pods if pod.gpu_count <= 1]
    yield "40 nodes", chance.sample(machines, min(40, len(machines))), pods


def summary(runs: Sequence[dict[str, float]]) -> str:
    columns = {name: [run[name] for run in runs] for name in runs[0]}
    return "   ".join(
        f"{name} {fmean(values):.2f} ± {stdev(values) if len(values) > 1 else 0:.2f}"
        for name, values in columns.items()
    )


def run(options: Namespace) -> None:
    experiment = ending if options.ending else filling
    nodes = read_nodes(options.folder / "openb_node_list_gpu_node.csv")
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    for trace in options.traces:
        listed = read_pods(options.folder / f"openb_pod_list_{trace}.csv")
        for variant, machines, pods in variants(nodes, listed) if options.variants else [("", nodes, listed)]:
            for policy in options.policies:
                runs = [experiment(machines, pods, policy, seed) for seed in seeds]
                print(f"{trace:12} {variant:14} {policy:9} {summary(runs)}", flush=True)


def main() -> None:
    parser = ArgumentParser(description="Compare placement policies: mean ± standard deviation over the seeds.")
    parser.add_argument("folder", type=Path, help="Holds the openb_*.csv files.")
    parser.add_argument("--traces", nargs="+", default=TRACES)
    parser.add_argument("--policies", nargs="+", choices=POLICIES, default=list(POLICIES))
    parser.add_argument("--first-seed", type=int, default=42, help="Tune on other seeds than 42 to 51.")
    parser.add_argument("--seeds", type=int, default=10, help="How many.")
    parser.add_argument("--ending", action="store_true", help="Let sessions end, and count what is turned away.")
    parser.add_argument("--variants", action="store_true", help="Run altered copies of each trace instead.")
    try:
        run(parser.parse_args())
    except BadTrace as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
