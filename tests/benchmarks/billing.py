"""`make bench-billing`: the default trace, at its own times, through the real services and ledger."""

from functools import partial
from statistics import quantiles

import pytest
from tqdm import tqdm

from apps.credits.models import Transfer
from apps.scheduling.traces import read_pods
from tests.support.fake_cluster import node
from tests.support.timed_replay import TimedReplay

NODES = 7  # The trace peaks at 66 cards.


@pytest.mark.django_db(transaction=True)
def test_the_default_trace_is_billed_exactly(world, settings, traces):
    settings.NODE_STALE_SECONDS = 86_400
    world.set_nodes(*(node(f"node{n}", cards=8, cpu_millis=128_000, memory_mib=786_432) for n in range(1, NODES + 1)))
    pods = read_pods(traces / "openb_pod_list_default.csv")

    replay = TimedReplay(world, pods).run(partial(tqdm, bar_format="{l_bar}{bar}| {n}/{total} events", miniters=100))
    bill = replay.check()

    waits = [wait for wait in replay.waits if wait]
    median, *_, ninetieth = quantiles(waits, n=10)[4:]
    print(
        f"\n{len(pods):,} sessions on {8 * NODES} cards. {len(waits):,} waited, up to {replay.longest_queue} at once."
    )
    print(f"Their waits: median {median:,.0f} s, 90th percentile {ninetieth:,.0f} s, longest {max(waits):,} s.")
    print(f"{bill / 10**6:,.6f} credits in {Transfer.objects.filter(kind='charge').count():,} postings, as expected.")
