"""A real Prometheus for the cluster and two for the tenant, on the `world`'s frozen clock."""

import struct
from collections import defaultdict
from contextlib import contextmanager
from datetime import timedelta

import requests
from django.utils import timezone

from apps.accounts.models import Role
from apps.core import secret_store
from apps.fleet.models import Cluster
from apps.monitoring.delivery.services import accesses, delivery, resources
from tests.runtimes.kubernetes.api_server import Reply, failure
from tests.support import remote_write
from tests.support.web_server import web_server
from tests.support.world import START

[STALE] = struct.unpack("<d", struct.pack("<Q", 0x7FF0000000000002))
SCRAPE_SECONDS = 10
OFFSET_MILLISECONDS = 1234  # No scrape is on a whole second.
SERVICE = {"serviceName": "prometheus", "statefulSetName": "prometheus", "replicas": 2}


def answering(code, body=b"", **headers):
    return lambda _request: Reply(code, body, headers)


def unreachable(_request):
    return failure(503, "error trying to reach service")


@contextmanager
def receiver(answer=lambda _path: (204, "", {})):
    """A `web_server` that takes POST too."""
    with web_server(answer) as server:

        class Handler(server.RequestHandlerClass):
            def do_POST(self):  # noqa: N802
                self.rfile.read(int(self.headers["Content-Length"]))
                self.do_GET()

        server.RequestHandlerClass = Handler
        yield server


def spec(*metrics, **remote_write):
    target = {} if remote_write.keys() & {"remoteWrite", "target"} else {"prometheus": SERVICE}
    return {"metrics": list(metrics), "remoteWrite": target | remote_write}


def stored(url, selector, *, at, span="12h"):
    """Every sample, by its series' labels."""
    form = {"query": f"{selector}[{span}]", "time": at}
    results = requests.post(f"{url}/api/v1/query", form, timeout=30).json()["data"]["result"]
    return {tuple(sorted(each["metric"].items())): each["values"] for each in results}


class Scene:
    def __init__(self, world, feed, kubernetes, replica_urls):
        self.world, self.feed, self.kubernetes, self.replicas = world, feed, kubernetes, replica_urls
        # Delivered series bear the cluster's name, which keeps tests apart in the replicas.
        reference = secret_store.put(kubernetes.kubeconfig)
        Cluster.objects.filter(pk=world.cluster.pk).update(name=feed.label, kubeconfig_reference=reference)
        world.cluster.refresh_from_db()
        self.namespace = world.group.namespace
        self.lead = world.person("lead", role=Role.GROUP_ADMIN)
        kubernetes.put_service(self.namespace)
        for number in range(2):
            self.set_replica(number)

    def set_replica(self, number, behind=None, **fields):
        self.kubernetes.put_pod(self.namespace, f"prometheus-{number}", behind or self.replicas[number], **fields)

    def posts_to(self, number):
        return [body for pod, body in self.kubernetes.posts if pod == f"prometheus-{number}"]

    def scrape(self, *series, start=-60, end=900, is_ended=False):
        """Each of `series` is a name, or a name and labels. Times are seconds from START."""
        samples = defaultdict(list)
        for number, each in enumerate(series):
            name, labels = (each, {}) if isinstance(each, str) else each
            labels = {"__name__": name, "cluster": self.feed.label, "namespace": self.namespace, **labels}
            for second in range(start, end + 1, SCRAPE_SECONDS):
                value = STALE if is_ended and second == end else 1000 * number + second / 3
                at = int(START.timestamp() + second) * 1000 + OFFSET_MILLISECONDS
                samples[tuple(sorted(pair for pair in labels.items() if pair[1]))].append((at, value))
        remote_write.send(self.feed.url, samples)

    def create(self, document, *, name="ours"):
        return accesses.create(self.world.group, None, name=name, document=document, actor=self.lead)

    def apply(self, document, *, name="ours", namespace=None):
        self.kubernetes.put("metricaccesses", namespace or self.namespace, name, spec=document)
        resources.sync(self.world.cluster.pk)

    def status(self, name="ours", namespace=None):
        resources.sync(self.world.cluster.pk)
        return self.kubernetes.objects["metricaccesses", namespace or self.namespace, name]["status"]

    def run(self, seconds=0, *, every=30):
        """Let time pass, and deliver whatever falls due."""
        for _ in range(seconds // every):
            delivery.deliver(self.world.group.pk)
            self.world.clock.shift(timedelta(seconds=every))
        delivery.deliver(self.world.group.pk)

    def held(self, number=0):
        return stored(self.replicas[number], f'{{cluster="{self.feed.label}"}}', at=timezone.now().timestamp())

    def in_source(self, matchers, *, start=-60, end):
        selector = f'{{cluster="{self.feed.label}",{matchers}}}'
        return stored(self.feed.url, selector, at=START.timestamp() + end, span=f"{end - start}s")

    def values_of(self, label, number=0):
        return {dict(labels).get(label) for labels in self.held(number)}

    def alive_at(self, second, number=0):
        form = {"query": f'{{cluster="{self.feed.label}"}}', "time": START.timestamp() + second}
        results = requests.post(f"{self.replicas[number]}/api/v1/query", form, timeout=30).json()["data"]["result"]
        return {each["metric"]["__name__"] for each in results}
