"""Two hours of several tenants' series. Each tenant has other values and another number of them."""

import json
import random
from pathlib import Path

from tests.metrics.promql.generator import KEYWORD_METRICS
from tests.support import remote_write

CALLER = "team-a"
# One name begins with the caller's, and the cards that nobody holds have none.
EVERYONE = {CALLER: 4, "team-b": 6, "team-ab": 2, "": 3}
CASES = [json.loads(line)["query"] for line in Path(__file__).with_name("promql_cases.jsonl").read_text().splitlines()]
_CASES_PINNED_TIME = 1_700_000_000


def load(url, cards_by_namespace, *, now, **more_labels):
    times = [_CASES_PINNED_TIME - 10, *range(now - 7207, now + 120, 60)]
    samples = {}
    for namespace, cards in cards_by_namespace.items():
        for labels in _series(namespace, cards):
            labels = tuple(sorted((name, value) for name, value in (labels | more_labels).items() if value))
            samples[labels] = list(zip((1000 * time for time in times), _values(labels, len(times)), strict=True))
    remote_write.send(url, samples)


def _series(namespace, cards):
    for card in range(cards):
        pod = {"namespace": namespace, "pod": namespace and f"train-{card}"}
        labels = pod | {"gpu": str(card % 2), "UUID": f"GPU-{namespace}-{card}", "Hostname": f"node.n{card // 2}"}
        for name in ("DCGM_FI_DEV_GPU_UTIL", "DCGM_FI_DEV_FB_USED"):
            yield {"__name__": name, "modelName": "NVIDIA A100", **labels}
        yield {"__name__": "container_cpu_usage_seconds_total", **pod, "pod": f"train-{card}"}
        if card < 2:
            yield from ({"__name__": name, "on": "yes", **labels} for name in KEYWORD_METRICS)
    yield from ({"__name__": "job:wait:bucket", "namespace": namespace, "le": bound} for bound in ("1", "5", "+Inf"))


def _values(labels, count):
    """Multiples of 1/64, so that they add up to the same in any order."""
    chance, named = random.Random(repr(labels)), dict(labels)
    top = 4 if named.get("pod") == "train-3" else 100  # That pod is idle.
    values = [chance.randrange(top * 64) / 64 for _ in range(count)]
    return [sum(values[: index + 1]) for index in range(count)] if named["__name__"].endswith("_total") else values
