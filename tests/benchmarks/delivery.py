"""How many series a team's Prometheus is spared, and what a pass costs gShare. `make bench-delivery` runs it."""

import time
from datetime import timedelta

from apps.fleet.models import Cluster
from apps.monitoring.delivery.models import AllowedHost
from apps.monitoring.delivery.services import accesses, delivery
from tests.monitoring.delivery import busy_cluster
from tests.monitoring.delivery.scene import stored
from tests.support.prometheus import running_prometheus
from tests.support.world import START

NEIGHBOURS, PASSES = 24, 5
CASES = [
    ("Isolation lifted, all metrics", {"metrics": [".+"], "metricIsolation": False}),
    ("One team, all metrics", {"metrics": [".+"]}),
    ("One team, the default GPU set", {}),
]


def test_reduction(world, settings):
    settings.DELIVERY_MAX_SERIES = 20_000
    labelled = busy_cluster.label_sets([world.group.namespace, *(f"team-{number}" for number in range(NEIGHBOURS))])
    with running_prometheus() as source:
        busy_cluster.record(source, labelled, [START.timestamp() + second for second in range(-59, 900, 15)])
        Cluster.objects.update(prometheus_url=source)
        print(f"\n{len(labelled):,} series in the cluster")
        for title, fields in CASES:
            with running_prometheus() as target:
                AllowedHost.objects.create(origin=target)
                document = fields | {"remoteWrite": {"remoteWrite": {"url": f"{target}/api/v1/write"}}}
                access = accesses.create(world.group, None, name=title, document=document, actor=world.admin)
                if access.wants_all_tenants:
                    accesses.grant(access, {"isolation_lifted": True}, revision=None, actor=world.admin)
                costs = []
                for _ in range(PASSES):
                    began = time.process_time()
                    delivery.deliver(world.group.pk)
                    costs.append(time.process_time() - began)
                    world.clock.shift(timedelta(seconds=30))
                held = len(stored(target, '{__name__!=""}', at=time.time()))
                accesses.delete(access, actor=world.admin)
            fewer, cost = 1 - held / len(labelled), sorted(costs)[PASSES // 2]
            print(f"{title}: {held:,} series, {fewer:.1%} fewer, {cost * 1000:.0f} ms of CPU for the median pass")
