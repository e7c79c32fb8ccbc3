"""The page at `/metrics`: the installation's series, and those of the process that answers."""

import os
import socket
from collections.abc import Iterator
from copy import copy

from prometheus_client import REGISTRY, Metric, generate_latest
from prometheus_client.registry import Collector

from apps.health.exporter import HealthCollector
from apps.monitoring.exporter import GshareCollector

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
INSTALLATION_COLLECTORS = (GshareCollector(), HealthCollector())


class ProcessCollector(Collector):
    """What django-prometheus and the client count in this process's memory, under a label that names the process.

    Without it, processes behind one address would take turns in one series, and each turn would look like a reset.
    """

    def collect(self) -> Iterator[Metric]:
        process = {"process": f"{socket.gethostname()}:{os.getpid()}"}
        for family in map(copy, REGISTRY.collect()):  # Some collectors hand out the same family each time.
            family.samples = [sample._replace(labels=sample.labels | process) for sample in family.samples]
            yield family


def page() -> bytes:
    return b"".join(generate_latest(each) for each in (*INSTALLATION_COLLECTORS, ProcessCollector()))
