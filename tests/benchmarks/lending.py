"""A working week with pausing, and with parking and spot work. It is a simulation, so any machine gives its figures."""

import argparse
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

from tqdm import tqdm

from tests.support.week_replay import DAY, HOUR, Rules, Week

TARGET = 1.5
RULES = {
    "Paused after 1 hour": Rules(),
    "Paused after 8 hours": Rules(pause_after=8 * HOUR),
    "Paused after 1 hour, batch kept to one node": Rules(batch_nodes=1),
    "Parked after 15 minutes, paused after a day": Rules(park_after=15, parked_timeout=DAY),
    "Parked after 15 minutes, for any time": Rules(park_after=15),
}
COLUMNS = ["interactive", "batch", "undone", "kernels_lost_to_idleness", "kernels_lost_for_memory"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[201, 202, 203])
    parser.add_argument("--nodes", type=int, default=4)
    parser.add_argument("--days", type=int, default=5)
    options = parser.parse_args()
    weeks, cases = {name: [] for name in RULES}, [(name, seed) for name in RULES for seed in options.seeds]
    with ProcessPoolExecutor() as pool:
        futures = [pool.submit(_replay, name, seed, options) for name, seed in cases]
        for (name, _), future in zip(cases, tqdm(futures, unit=" weeks"), strict=True):
            weeks[name].append(future.result())
    baseline = [_work(totals) for totals in next(iter(weeks.values()))]
    print("Rules", "GPU-hours", f"Ratio (target {TARGET})", *COLUMNS, "minutes waited for a burst", sep=" | ")
    for name, runs in weeks.items():
        total, ratios = sum(runs, Counter()), [_work(run) / base for run, base in zip(runs, baseline, strict=True)]
        ratio = f"{_work(total) / sum(baseline):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
        means = (f"{total[column] / len(runs):,.1f}" for column in COLUMNS)
        waited = total["minutes_waited"] / total["bursts"]
        print(name, f"{_work(total) / len(runs):,.0f}", ratio, *means, f"{waited:.1f}", sep=" | ")


def _replay(name, seed, options):
    return Week(RULES[name], seed=seed, nodes=options.nodes, days=options.days).run()


def _work(totals):
    return totals["interactive"] + totals["batch"]


if __name__ == "__main__":
    main()
