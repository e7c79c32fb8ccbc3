"""Five jobs, a thread each, so that neither a hung driver nor an absent gShare holds up the others."""

import logging
import random
import threading
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime

from apps.runtimes.health import NodeHealth, XidEvent
from workers.agent.backlog import SampleBacklog, XidBacklog
from workers.agent.cards import CardLog, CardReading, Cards
from workers.agent.control_plane import ControlPlane, SessionPod
from workers.agent.sampler import Sampler
from workers.agent.xids import XidListener
from workers.common.control_plane import MessageRejected
from workers.common.jobs import Jobs

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Pace:
    sample_seconds: float = 1
    idle_seconds: float = 3  # Between questions to gShare while there is nothing to sample.
    health_seconds: float = 15
    driver_retry_seconds: float = 30
    first_retry_seconds: float = 1
    longest_retry_seconds: float = 10


class Agent:
    def __init__(
        self, node: str, control_plane: ControlPlane, sampler: Sampler, cards: Cards, pace: Pace | None = None
    ) -> None:
        self._node = node
        self._control_plane = control_plane
        self._sampler = sampler
        self._cards = cards
        self._pace = pace or Pace()
        # Where in each second it samples: not where every other node does, and well clear of the next second.
        self._phase = random.uniform(0.1, 0.6)  # noqa: S311
        self._pods: list[SessionPod] = []
        self._card_log = CardLog()
        self._samples = SampleBacklog()
        self._xids = XidBacklog()
        self._health_news = threading.Event()
        self._jobs = Jobs(
            "agent",
            first_retry_seconds=self._pace.first_retry_seconds,
            longest_retry_seconds=self._pace.longest_retry_seconds,
        )

    def run(self) -> bool:
        """Work until stopped, or return False on meeting what trying again cannot mend."""
        vital = [self._sample, self._post_samples, self._post_health]  # No restart mends a driver that hangs.
        return self._jobs.run([self._read_cards, self._hear_xids, *vital], vital=vital)

    def stop(self) -> None:
        self._jobs.stop()

    def _read_cards(self) -> Iterator[None]:
        faults = None
        while True:
            readings = self._cards.read()
            self._card_log.note(readings)
            if faults != (faults := _faults_in(readings)):
                self._health_news.set()
            yield
            if readings is None:
                time.sleep(self._pace.driver_retry_seconds)
            self._wait_for_phase(self._phase - 0.2)  # In time for the next samples.

    def _hear_xids(self) -> Iterator[None]:
        listener = XidListener(retry_seconds=self._pace.driver_retry_seconds)
        while True:
            if xid := listener.wait(self._pace.sample_seconds):
                pod_uids = self._card_log.recent_pods(xid.card_uuid)
                run_ids = tuple(pod.run_id for pod in self._pods if pod.pod_uid in pod_uids)
                if self._xids.add(XidEvent(xid.card_uuid, xid.code, datetime.now(UTC), pod_uids, run_ids)):
                    logger.warning("Xid %d on %s.", xid.code, xid.card_uuid)
                self._health_news.set()
            yield

    def _sample(self) -> Iterator[None]:
        while True:
            self._wait_for_phase(self._phase)
            self._samples.add(self._sampler.sample(self._pods, self._card_log.current()))
            yield

    def _post_samples(self) -> Iterator[None]:
        samples = self._samples.peek(wait_seconds=0)
        while True:
            try:
                self._pods = self._control_plane.post_samples(self._node, samples)
            except MessageRejected:
                self._samples.remove(samples)
                raise
            self._samples.remove(samples)
            yield
            samples = self._samples.peek(wait_seconds=self._pace.idle_seconds)

    def _post_health(self) -> Iterator[None]:
        while True:
            self._health_news.clear()  # Before looking, so that news during the request gets one of its own.
            xids, cards = tuple(self._xids.peek()), self._card_log.conditions()
            if xids or cards is not None:
                now = datetime.now(UTC)
                self._deliver(NodeHealth(self._node, now, xids, cards, cuda_version=self._cards.cuda_version))
            yield
            time.sleep(self._pace.sample_seconds)  # A storm of Xids costs gShare one request a second.
            if not self._xids.peek():
                self._health_news.wait(self._pace.health_seconds - self._pace.sample_seconds)

    def _deliver(self, health: NodeHealth) -> None:
        try:
            self._control_plane.post_health(health)
        except MessageRejected:
            for event in health.xids:
                self._deliver_alone(event)
            raise
        self._xids.remove(health.xids)

    def _deliver_alone(self, event: XidEvent) -> None:
        """One that gShare will never take must neither hold back the later ones nor take others with it."""
        try:
            self._control_plane.post_health(NodeHealth(self._node, datetime.now(UTC), (event,)))
        except MessageRejected:
            logger.error("gShare would not take Xid %d on %s, of %s.", event.code, event.card_uuid, event.at)
        self._xids.remove([event])

    def _wait_for_phase(self, phase: float) -> None:
        period = self._pace.sample_seconds
        delay = (phase * period - time.time()) % period
        time.sleep(delay if delay > period / 10 else delay + period)  # Never twice a period, if the clock is slowed.


def _faults_in(readings: Mapping[str, CardReading] | None) -> object:
    """What gShare should hear of at once, where the rest of a card's condition can wait its turn."""
    conditions = (reading.condition for reading in (readings or {}).values())
    return {each.uuid: (each.is_lost, each.uncorrected_ecc_errors) for each in conditions}
