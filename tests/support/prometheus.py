"""A real Prometheus, and a way to give it hours of history on the `world`'s frozen clock.

A test gets that from the `feed` fixture. Pages in the exporters' formats get the labels that a scrape would add,
and go in by remote write. Tests share one server, and are kept apart as clusters would be, by a label.
"""

import atexit
import json
import subprocess
import tempfile
import uuid
from collections import Counter, defaultdict
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from functools import cache
from pathlib import Path

import pytest
import requests
from django.utils import timezone
from prometheus_client.parser import text_string_to_metric_families

from apps.fleet.models import Cluster
from tests.support import exporters, needs, remote_write
from tests.support.ports import free_port
from tests.support.waiting import serving_until_killed

SCRAPE_INTERVAL = timedelta(seconds=15)
# Prometheus refuses samples that are older than its newest by half a block, and each test turns the clock back.
_ONE_BLOCK = ["--storage.tsdb.min-block-duration=100y", "--storage.tsdb.max-block-duration=100y"]


@contextmanager
def running_prometheus(*, program=None, **config):
    """Yield the address of a new server, with these sections in its configuration file."""
    program = program or needs.program("prometheus")
    address = f"127.0.0.1:{free_port()}"
    with tempfile.TemporaryDirectory(prefix="gshare-prometheus-") as folder:
        settings, log = Path(folder, "prometheus.yml"), Path(folder, "log")
        settings.write_text(json.dumps(config))
        flags = [f"--config.file={settings}", f"--storage.tsdb.path={folder}/data", f"--web.listen-address={address}"]
        with log.open("w") as output:
            command = [program, *flags, *_ONE_BLOCK, "--web.enable-remote-write-receiver"]
            server = subprocess.Popen(command, stdout=output, stderr=output)
        with serving_until_killed(server, f"http://{address}/-/ready", log=log.read_text):
            yield f"http://{address}"


@cache
def shared_prometheus():
    stack = ExitStack()
    atexit.register(stack.close)
    return stack.enter_context(running_prometheus())


class Feed:
    """One cluster's series. Time only moves forward in it."""

    def __init__(self, cluster, fake, url=None):
        self.url, self.label = url or shared_prometheus(), uuid.uuid4().hex
        self.jobs = {"hami", "dcgm", "cadvisor"}  # And "node" for node-exporter.
        self.hami_names = "new"
        self.hostname_label = "Hostname"
        self._cluster, self._fake = cluster, fake
        self._started_at = self._scraped_at = timezone.now() - SCRAPE_INTERVAL
        self._cpu_seconds = Counter()
        self._pending = defaultdict(list)
        self.set_url(self.url)

    def set_url(self, url):
        """Point the cluster here or, for a Prometheus that is down, at http://127.0.0.1:1."""
        Cluster.objects.filter(pk=self._cluster.pk).update(
            prometheus_url=url, prometheus_matcher=f'cluster="{self.label}"'
        )
        self._cluster.refresh_from_db()

    def catch_up(self):
        """Record every scrape since the last one, as if the fake cluster had all along been as it is now."""
        while self._scraped_at + SCRAPE_INTERVAL <= timezone.now():
            self._scraped_at += SCRAPE_INTERVAL
            for run_id, pod in self._fake.pods.items():
                self._cpu_seconds[run_id] += pod.cpu_cores * SCRAPE_INTERVAL.total_seconds()
            for node in self._fake.scraped_nodes():
                for job in self.jobs:
                    page, target = self._scrape(job, node)
                    self._add(page, self._scraped_at, {"job": job, "instance": node, "node": node, **target})
        self._flush()

    def skip(self):
        """Leave a gap from the last scrape until now."""
        self._scraped_at = timezone.now()

    def push(self, page, *, at=None, **target_labels):
        """Record one scrape of a page."""
        self.push_each(page, [at or timezone.now()], **target_labels)

    def push_each(self, page, times, **target_labels):
        for at in times:
            self._add(page, at, {"job": "pushed", "instance": "pushed", **target_labels})
        self._flush()

    def evaluate(self, rules):
        """Record what these rules would have, every minute so far. Prometheus itself knows only the real time.

        They read every cluster's series, so give the feed a server of its own.
        """
        span = {
            "start": (self._started_at + SCRAPE_INTERVAL).timestamp(),
            "end": timezone.now().timestamp(),
            "step": 60,
        }
        for rule in rules:
            reply = requests.post(f"{self.url}/api/v1/query_range", {"query": rule.expression, **span}, timeout=30)
            for series in reply.json()["data"]["result"]:
                labels = tuple(sorted((series["metric"] | {"__name__": rule.record}).items()))
                self._pending[labels] = [(round(at * 1000), float(value)) for at, value in series["values"]]
            self._flush()

    def _scrape(self, job, node):
        """A page, and the labels of its target. As in the charts' own ServiceMonitors, those name the exporter."""
        exporter = {"namespace": "monitoring", "pod": f"{job}-{node}", "container": job}
        match job:
            case "hami":
                return exporters.hami(self._fake.cards_on(node), names=self.hami_names), exporter
            case "dcgm":
                cards = self._fake.cards_on(node)
                return exporters.dcgm(cards, node=node, hostname_label=self.hostname_label), exporter
            case "node":
                uptime = self._scraped_at - self._started_at
                return exporters.node_exporter(node=node, uptime_seconds=uptime.total_seconds()), exporter
            case "cadvisor":
                pods = {run_id: pod for run_id, pod in self._fake.pods.items() if pod.spec.node == node}
                uses = {pod.spec.ref.pod: (self._cpu_seconds[run_id], pod.memory_bytes) for run_id, pod in pods.items()}
                return exporters.cadvisor(uses), {}

    def _add(self, page, at, target_labels):
        target, milliseconds = tuple({"cluster": self.label, **target_labels}.items()), round(at.timestamp() * 1000)
        for line in [*page.splitlines(), "up 1"]:
            if line and not line.startswith("#"):
                series, _, value = line.rpartition(" ")
                self._pending[labels_once_scraped(series, target)].append((milliseconds, float(value)))

    def _flush(self):
        remote_write.send(self.url, self._pending)
        self._pending.clear()


@cache
def labels_once_scraped(series, target):
    [family] = text_string_to_metric_families(f"{series} 0\n")
    [sample], labels = family.samples, dict(target)
    own = {f"exported_{name}" if name in labels else name: value for name, value in sample.labels.items() if value}
    return tuple(sorted({"__name__": sample.name, **own, **labels}.items()))


@pytest.fixture
def feed(world):
    """Gives `world.cluster` a Prometheus that scrapes `world.lab`, whenever `catch_up` is called."""
    return Feed(world.cluster, world.lab)
