"""Parking for `FakeCluster`. As with the driver, a restore that does not fit ruins the run."""

from dataclasses import dataclass, replace
from datetime import datetime

from django.utils import timezone

from apps.runtimes.parking.protocol import CardMemory, NodeSupport, ParkStatus, SelfTest, Stage
from apps.runtimes.protocol import Phase, Unavailable

NOT_SET_UP = "HAMi is not set up for parking on this node."


@dataclass
class Helper:
    """What a pod's helper knows, and how a test makes it behave."""

    limit_mib: int
    stage: Stage = Stage.RESIDENT
    turn: int = 0
    reason: str = ""
    card_mib: int = 1024  # What the run holds of each of its cards.
    is_wanted: bool = False
    cell_at: datetime | None = None  # When a cell last went straight to its kernel.
    obstacle: str = ""
    failure: str = ""  # Its next park or restore ends so.
    keeps_cards: bool = False  # It says PARKED, and has not left them.
    explanation: str = ""


class FakeParking:
    """No node is set up for it until `enable`."""

    def __init__(self, cluster):
        self._cluster = cluster
        self._helpers = {}
        self.nodes = {}  # Their `NodeSupport`s, by name.
        self.verdicts = {}  # Of self-tests, by node. Any other passes, and None is one under way.
        self.tested = []  # Nodes, in order.
        self.is_slow = False  # An order stays PARKING or RESTORING until this is cleared.
        self.declines = False  # Every restore, as a helper does that finds too little room.
        self.is_slow_to_resize = False
        self.resize_error = None
        self.measure_error = None
        self.knows_own_memory = True  # As the local runtime does. HAMi's monitor does not.
        self.outsiders_mib = {}  # By UUID, what programs that gShare does not know of hold.

    def enable(self, *, driver="580.95.05", scale=4):
        self.nodes = {name: NodeSupport(driver, scale=scale) for name in self._cluster.nodes}

    def of(self, session):
        return self._helper(self._cluster.pod_of(session))

    def support(self):
        self._cluster._answer()
        with_cards = [name for name, report in self._cluster.nodes.items() if report.devices]
        return {name: self.nodes.get(name, NodeSupport("", NOT_SET_UP, scale=1)) for name in with_cards}

    def self_test(self, node, card, *, image):
        self._cluster._answer()
        self.tested.append(node)
        return self.verdicts.get(node, SelfTest(has_passed=True))

    def status(self, ref):
        pod = self._running(ref)
        helper = self._helper(pod)
        if not self.is_slow:
            self._finish(pod, helper)
        reason = helper.reason or (helper.obstacle if helper.stage is Stage.RESIDENT else "")
        gpu_mib = helper.card_mib * len(pod.spec.gpu.uuids)
        cell_age = helper.cell_at and int((timezone.now() - helper.cell_at).total_seconds())
        return ParkStatus(helper.stage, helper.turn, gpu_mib, helper.card_mib, reason, helper.is_wanted, cell_age)

    def park(self, ref, *, turn, host_mib):
        before, helper = self.status(ref), self._helper(self._running(ref))
        if self._takes(helper, turn) and helper.stage is not Stage.PARKED:
            if helper.obstacle or before.host_mib > host_mib:
                helper.stage, helper.reason = Stage.RESIDENT, helper.obstacle or "It has taken more GPU memory."
            else:
                helper.stage = Stage.PARKING
        return self.status(ref)

    def restore(self, ref, *, turn):
        helper = self._helper(self._running(ref))
        if self._takes(helper, turn) and helper.stage is not Stage.RESIDENT and not self.declines:
            helper.stage = Stage.RESTORING
        return self.status(ref)

    def explain_wait(self, ref, reason):
        self._helper(self._running(ref)).explanation = reason

    def set_memory_limit(self, ref, memory_mib):
        helper = self._helper(self._running(ref))
        if self.resize_error:
            raise self.resize_error
        if not self.is_slow_to_resize:
            helper.limit_mib = memory_mib
        return helper.limit_mib == memory_mib

    def card_memory(self, workload):
        self._cluster._answer()
        if self.measure_error:
            raise self.measure_error
        pod = self._cluster.pods.get(workload.run_id)
        found = {uuid: self._measure(workload.node, uuid, pod) for uuid in workload.card_uuids}
        return found if self.knows_own_memory else {uuid: replace(each, own_mib=None) for uuid, each in found.items()}

    def _takes(self, helper, turn):
        if is_new := turn > helper.turn and helper.stage is not Stage.FAILED:
            helper.reason = ""
        helper.turn = max(turn, helper.turn)
        return is_new

    def _finish(self, pod, helper):
        if helper.stage is Stage.PARKING:
            has_room = helper.limit_mib >= pod.spec.memory_mib + helper.card_mib * len(pod.spec.gpu.uuids)
            helper.reason = helper.failure or ("" if has_room else "It was killed for passing its memory limit.")
            helper.stage = Stage.FAILED if helper.reason else Stage.PARKED
        elif helper.stage is Stage.RESTORING:
            cards = [self._measure(pod.spec.node, uuid, pod) for uuid in pod.spec.gpu.uuids]
            fits = all(card.used_mib <= card.total_mib for card in cards)
            helper.reason = helper.failure or ("" if fits else "The driver ran out of memory.")
            helper.stage = Stage.FAILED if helper.reason else Stage.RESIDENT
            helper.is_wanted, helper.explanation = False, ""

    def _measure(self, node, uuid, own_pod):
        def held(pod):
            helper = self._helper(pod)
            is_on_it = pod.phase is not Phase.ENDED and pod.spec.gpu and uuid in pod.spec.gpu.uuids
            return helper.card_mib if is_on_it and (helper.stage is not Stage.PARKED or helper.keeps_cards) else 0

        total = next(card.memory_mib for card in self._cluster.nodes[node].devices if card.uuid == uuid)
        used = sum(map(held, list(self._cluster.pods.values()))) + self.outsiders_mib.get(uuid, 0)
        return CardMemory(total, used, held(own_pod) if own_pod else 0)

    def _helper(self, pod):
        return self._helpers.setdefault(pod.spec.ref.run_id, Helper(pod.spec.memory_mib))

    def _running(self, ref):
        self._cluster._answer()
        pod = self._cluster.pods.get(ref.run_id)
        if not pod or pod.phase is not Phase.READY or pod.spec.node in self._cluster.down_since:
            raise Unavailable("The session is not running.")
        return pod
