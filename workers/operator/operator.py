"""Four jobs, a thread each: two watch the cluster, and two tell gShare."""

import re
import threading
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from apps.runtimes.kubernetes import hami, manifests, objects, pods
from apps.runtimes.kubernetes.objects import Json, is_ready, label, name_of
from apps.runtimes.protocol import Phase
from workers.common.control_plane import ControlPlaneAway
from workers.common.jobs import Jobs
from workers.operator.cluster import Cluster
from workers.operator.control_plane import ControlPlane
from workers.operator.watch import Watch

MAX_WAITING_HINTS = 10_000
HINTS_PER_POST = 500

_RUN_ID = re.compile(r"run_[0-9A-Z]{26}")


class Hints:
    """The runs that gShare has yet to hear about. Dropping one only leaves it to gShare's next poll."""

    def __init__(self) -> None:
        self._waiting: set[str] = set()
        self._arrival = threading.Condition()

    def add(self, run_ids: Iterable[str]) -> None:
        with self._arrival:
            # Anyone can label a pod, and one malformed id would have its whole batch refused.
            for run_id in filter(_RUN_ID.fullmatch, run_ids):
                if len(self._waiting) < MAX_WAITING_HINTS:
                    self._waiting.add(run_id)
            self._arrival.notify()

    def take(self) -> list[str]:
        """Remove and return a batch, waiting until there is one."""
        with self._arrival:
            self._arrival.wait_for(lambda: self._waiting)
            return [self._waiting.pop() for _ in range(min(len(self._waiting), HINTS_PER_POST))]


@dataclass(frozen=True)
class Pace:
    report_seconds: float = 15
    debounce_seconds: float = 0.5
    first_retry_seconds: float = 1
    longest_retry_seconds: float = 15


class Operator:
    def __init__(self, cluster: Cluster, control_plane: ControlPlane, pace: Pace | None = None) -> None:
        self._cluster = cluster
        self._control_plane = control_plane
        self._pace = pace or Pace()
        self._hints = Hints()
        self._nodes_changed = threading.Event()
        self._jobs = Jobs(
            "operator",
            first_retry_seconds=self._pace.first_retry_seconds,
            longest_retry_seconds=self._pace.longest_retry_seconds,
        )
        self._nodes = Watch(
            cluster,
            objects.NODES,
            labels="",
            key=name_of,
            essence=_node_essence,
            on_change=lambda _: self._nodes_changed.set(),
            pause_seconds=self._pace.first_retry_seconds,
        )
        self._pods = Watch(
            cluster,
            objects.PODS,
            labels=f"{manifests.OWNER_LABEL}={cluster.id}",
            key=lambda pod: label(pod, manifests.RUN_LABEL),
            essence=_pod_essence,
            on_change=lambda run_id: self._hints.add([run_id]),
            pause_seconds=self._pace.first_retry_seconds,
        )

    def run(self) -> bool:
        """Work until stopped, or return False on meeting what trying again cannot mend."""
        vital = [self._watch_nodes, self._watch_pods, self._post_reports]  # Hints can be a long time coming.
        return self._jobs.run([*vital, self._post_hints], vital=vital)

    def stop(self) -> None:
        self._jobs.stop()

    def _watch_nodes(self) -> Iterator[None]:
        return self._nodes.follow()

    def _watch_pods(self) -> Iterator[None]:
        return self._pods.follow()

    def _post_reports(self) -> Iterator[None]:
        while True:
            time.sleep(self._pace.debounce_seconds)
            self._nodes_changed.clear()  # Before looking, so that a change during the look gets its own report.
            due = time.monotonic() + self._pace.report_seconds - self._pace.debounce_seconds
            report = self._cluster.observe(self._control_plane.node_selector())
            self._control_plane.post_report(report, cluster_uid=self._cluster.uid())
            yield
            self._nodes_changed.wait(due - time.monotonic())

    def _post_hints(self) -> Iterator[None]:
        while True:
            run_ids = self._hints.take()
            try:
                self._control_plane.post_hints(run_ids)
            except ControlPlaneAway:
                self._hints.add(run_ids)
                raise
            yield


def _node_essence(node: Json) -> object:
    """Leaves out the heartbeats that the kubelet and HAMi keep writing on a node that has not changed."""
    labels, allocatable = node["metadata"].get("labels"), node["status"].get("allocatable")
    return labels, node["spec"], allocatable, is_ready(node), list(hami.cards(node)), hami.cordoned_uuids(node)


def _pod_essence(pod: Json) -> object:
    """Leaves out the steps of a start that is going well. Each hint costs a lookup, and a class starts all at once."""
    status = pods.status(pod)
    is_on_its_way = status.phase is Phase.STARTING and not status.unschedulable
    return Phase.STARTING if is_on_its_way else pod["metadata"]["resourceVersion"]
