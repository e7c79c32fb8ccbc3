"""Playing requests that begin and end through the real services, tasks and ledger, on the fake cluster."""

import heapq
from collections import Counter
from dataclasses import dataclass, field
from datetime import timedelta
from decimal import Decimal
from functools import cache

from django.core import mail
from django.core.management import call_command
from django.db.models import Sum
from django.utils import timezone

from apps.catalog.models import Offering, Preset
from apps.credits.models import Entry, Hold, Transfer
from apps.sessions.models import Run, Session
from apps.sessions.services import lifecycle
from tests.support.world import START, wallet

RATE_MICROS = 3_700_001  # Not round, so that rounding matters.
BALANCE_CREDITS = 1_000_000
PEOPLE, GROUPS = 40, 8
SECONDS_BETWEEN_TICKS = 6 * 3600  # Ticking every 15 s through five months would take days.


@dataclass
class TimedReplay:
    """A request that has to wait still runs for as long as the trace says, so the bill is known beforehand."""

    world: object
    pods: list
    waits: list = field(default_factory=list)
    longest_queue: int = 0

    def run(self, progress=iter):
        self._set_up()
        events = [(pod.created, 1, number, None) for number, pod in enumerate(self.pods)]
        heapq.heapify(events)
        waiting, last_tick = {}, -SECONDS_BETWEEN_TICKS
        for _ in progress(range(2 * len(self.pods))):
            second, _order, number, session = heapq.heappop(events)
            self.world.clock.move_to(START + timedelta(seconds=second))
            if second - last_tick >= SECONDS_BETWEEN_TICKS:
                last_tick = second
                self.world.run_task("poll_clusters")
                self.world.run_task("bill")
            if session:
                lifecycle.terminate(session, actor=session.owner)
            else:
                session = self._create(number)
                waiting[session.pk] = number, session
            self._settle()
            for spec in self._new_pods():
                number, session = waiting.pop(spec.ref.workspace.session_id)
                pod = self.pods[number]
                self.waits.append(second - pod.created)
                heapq.heappush(events, (second + pod.deleted - pod.created, 0, number, session))
            self.longest_queue = max(self.longest_queue, len(waiting))
        return self

    def check(self):
        """Return the bill in micro-credits, once it has been found equal to both independent sums."""
        call_command("check_ledger")
        assert set(Session.objects.values_list("state", flat=True)) == {"terminated"}
        assert not Hold.objects.exists()
        by_trace, by_runs = Counter(), Counter()
        for number, pod in enumerate(self.pods):
            by_trace[self.people[number % PEOPLE].pk] += _cost(pod.gpu_count * pod.gpu_milli, pod.deleted - pod.created)
        for owner, cards, milli, ready_at, stopped_at in Run.objects.values_list(
            "session__owner", "gpu_count", "gpu_memory_milli", "ready_at", "stopped_at"
        ):
            by_runs[owner] += _cost(cards * milli, (stopped_at - ready_at) // timedelta(seconds=1))
        paid = Counter({user.pk: BALANCE_CREDITS * 10**6 - wallet(user).balance_micros for user in self.people})
        assert paid == by_trace == by_runs
        charges = Entry.objects.filter(transfer__kind=Transfer.Kind.CHARGE, amount_micros__gt=0)
        assert charges.aggregate(total=Sum("amount_micros"))["total"] == paid.total()
        return paid.total()

    def _set_up(self):
        world = self.world
        Offering.objects.update(hourly_rate_micros=RATE_MICROS)
        groups = [world.new_group(f"Group {number}") for number in range(GROUPS)]
        self.people = [
            world.person(f"person{number}", balance=BALANCE_CREDITS, group=groups[number % GROUPS])
            for number in range(PEOPLE)
        ]
        self._preset = cache(
            lambda cpu, memory: Preset.objects.create(name=f"{cpu}/{memory}", cpu_millis=cpu, memory_mib=memory)
        )

    def _create(self, number):
        pod = self.pods[number]
        size = {"share": Decimal(pod.gpu_milli) / 1000} if pod.gpu_count == 1 else {"count": pod.gpu_count}
        preset = self._preset(pod.cpu_millis, pod.memory_mib)
        return self.world.create(self.people[number % PEOPLE], name=pod.name, preset=preset, **size)

    def _settle(self):
        self.world.deliver()
        while Run.objects.filter(phase__in=["starting", "stopping"]).exists():
            self.world.run_task("watch_changes")
        mail.outbox.clear()

    def _new_pods(self):
        """Also checks, from what the cluster was given and not from our own counters, that nothing is overbooked."""
        lab, taken = self.world.lab, Counter()
        for spec in (pod.spec for pod in lab.pods.values()):
            node = lab.nodes[spec.node]
            claims = {(spec.node, "cpu"): (spec.cpu_millis, node.cpu_millis)}
            claims[spec.node, "memory"] = spec.memory_mib, node.memory_mib
            for card in (card for card in node.devices if spec.gpu and card.uuid in spec.gpu.uuids):
                claims[card.uuid, "memory"] = spec.gpu.memory_mib or card.memory_mib, card.memory_mib
                claims[card.uuid, "cores"] = spec.gpu.cores_percent, 100
                claims[card.uuid, "slots"] = 1, card.slots
            for resource, (amount, capacity) in claims.items():
                taken[resource] += amount
                assert taken[resource] <= capacity, f"{resource} is overbooked at {timezone.now()}"
        new, lab.created = lab.created, []
        return new


def _cost(gpu_milli, seconds):
    return RATE_MICROS * gpu_milli * seconds // (1000 * 3600)
