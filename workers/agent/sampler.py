"""Turning cgroups' counters and cards' readings into a sample for each run."""

import logging
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime

from apps.runtimes.live import Counters, Sample, sample_between
from workers.agent.cards import CardReading
from workers.agent.cgroups import Cgroups
from workers.agent.control_plane import SessionPod

logger = logging.getLogger(__name__)

_ROUNDS_BETWEEN_SEARCHES = 30  # For a pod that was not found the last time.


class Sampler:
    def __init__(self, cgroups: Cgroups) -> None:
        self._cgroups = cgroups
        self._folders: dict[str, str | None] = {}  # These two are by pod.
        self._counters: dict[str, Counters] = {}
        self._rounds_since_search = 0
        self._has_warned = False

    def sample(self, pods: Sequence[SessionPod], cards: Mapping[str, CardReading]) -> list[Sample]:
        """A pod gives none the first time, as a rate takes two readings, and none once it has gone."""
        self._locate(pods)
        earlier, self._counters = self._counters, {}
        samples, now = [], datetime.now(UTC)
        for pod in pods:
            folder = self._folders[pod.pod_uid]
            if folder is None or (counters := self._cgroups.read(folder)).cpu_seconds is None:
                continue
            self._counters[pod.pod_uid] = counters
            if before := earlier.get(pod.pod_uid):
                own_cards = tuple(cards[uuid].sample_of(pod.pod_uid) for uuid in pod.card_uuids if uuid in cards)
                samples.append(sample_between(before, counters, run_id=pod.run_id, at=now, cards=own_cards))
        return samples

    def _locate(self, pods: Sequence[SessionPod]) -> None:
        self._rounds_since_search += 1
        is_retry_due = None in self._folders.values() and self._rounds_since_search >= _ROUNDS_BETWEEN_SEARCHES
        if is_retry_due or any(pod.pod_uid not in self._folders for pod in pods):
            found = self._cgroups.find_pods()
            self._folders = {pod.pod_uid: found.get(pod.pod_uid) for pod in pods}
            self._rounds_since_search = 0
            if not found and not self._has_warned:
                self._has_warned = True
                logger.warning("The cgroup tree has no pods, though sessions run here. Is --cgroup-root the node's?")
