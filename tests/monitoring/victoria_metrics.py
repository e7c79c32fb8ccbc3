"""A scene on a real VictoriaMetrics, whose dialect differs from Prometheus's in small ways."""

import subprocess
import time
from contextlib import contextmanager

import requests

from tests.monitoring.scene import CHECKED_MINUTE
from tests.support import needs, remote_write
from tests.support.ports import free_port
from tests.support.waiting import serving_until_killed


def check(scene):
    """Record each rule in turn, as vmalert would once every rule had caught up with those before it."""
    start = (int(time.time()) // 60 - 60) * 60
    times = [start + 60 * minute for minute in range(CHECKED_MINUTE + 1)]

    with _running(scene.folder / "victoria-metrics") as url:

        def store(samples_by_labels):
            remote_write.send(url, samples_by_labels)
            requests.get(f"{url}/internal/force_flush", timeout=10).raise_for_status()

        def evaluate(query):
            span = {"start": times[0], "end": times[-1], "step": 60}
            reply = requests.post(f"{url}/api/v1/query_range", {"query": query, **span}, timeout=10)
            assert reply.ok, reply.text
            results = reply.json()["data"]["result"]
            return [(each["metric"], [(round(at * 1000), float(n)) for at, n in each["values"]]) for each in results]

        milliseconds = [at * 1000 for at in times]
        store({labels: list(zip(milliseconds, values, strict=False)) for labels, values in scene.inputs.items()})
        for rule in (rule for group in scene.groups for rule in group["rules"] if "record" in rule):
            name = {"__name__": rule["record"]}
            store({tuple(sorted((labels | name).items())): samples for labels, samples in evaluate(rule["expr"])})
        for query, expected in scene.checks:
            found = {frozenset(labels.items()): samples[-1][1] for labels, samples in evaluate(query)}
            assert found == {frozenset(labels.items()): value for labels, value in expected}, query


@contextmanager
def _running(folder):
    address = f"127.0.0.1:{free_port()}"
    flags = [f"-storageDataPath={folder}", f"-httpListenAddr={address}", "-search.disableCache", "-loggerLevel=ERROR"]
    server = subprocess.Popen([needs.program("victoria-metrics"), *flags, "-memory.allowedBytes=200MB"])
    with serving_until_killed(server, f"http://{address}/health"):
        yield f"http://{address}"
