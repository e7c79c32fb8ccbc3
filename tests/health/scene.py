"""Two nodes with two cards each, and the programs that report on them."""

import json
from dataclasses import asdict, replace
from datetime import timedelta

from django.test import Client, TestCase
from django.utils import timezone

from apps.audit.models import AuditEntry
from apps.clusters.services import cluster_reports
from apps.fleet.models import Node
from apps.fleet.services import nodes, operators
from apps.health.models import DeviceHealth
from apps.health.services import sweep
from apps.health.standing import standing_of
from apps.runtimes.health import CardCondition, NodeHealth, PluginDevice, XidEvent
from apps.runtimes.protocol import ResourceReport
from apps.sessions.models import Run
from apps.sessions.services import billing, queue
from tests.support import exporters
from tests.support.fake_cluster import node

CARD, OTHER_CARD = "GPU-node1-0", "GPU-node1-1"
NIC, NIC_A, NIC_B = "amd.com/nic", "0000:41:00.0", "0000:42:00.0"
_PUSHES = ("push_cordon", "push_fences")


class Scene:
    def __init__(self, world):
        self.world = world
        self.feed = None
        self.dcgm = {}  # By UUID, what `exporters.dcgm_xids` is given. With None, the card is not scraped.
        self.each_step = []  # What the node's programs do while time passes.
        world.lab.nodes = {name: node(name, cards=2, boot_id="first") for name in ("node1", "node2")}
        self.wait(seconds=1)
        self.token = operators.issue_agent_token(world.cluster, actor=None)

    # The cluster

    def change_node(self, name="node1", **facts):
        self.world.lab.nodes[name] = replace(self.world.lab.nodes[name], **facts)

    def change_card(self, uuid=CARD, **facts):
        cards = self.world.lab.nodes["node1"].devices
        self.change_node(devices=tuple(replace(card, **facts) if card.uuid == uuid else card for card in cards))

    def count_nics(self, allocatable, name="node1"):
        self.change_node(name, resources=(ResourceReport(NIC, 2, allocatable),))

    def start_on_node1(self, user, **options):
        nodes.cordon(self.node("node2"), actor=None)
        session = self.world.start(user, **options)
        nodes.uncordon(self.node("node2"), actor=None)
        return session

    def wait(self, *, step=timedelta(minutes=1), **duration):
        remaining = timedelta(**duration)
        while remaining:
            passed = min(step, remaining)
            remaining -= passed
            self.world.clock.shift(passed)
            self.scrape()
            for action in self.each_step:
                action()
            self._sweep()

    def _sweep(self):
        """The services behind the tasks, since a whole round of those takes several times as long."""
        with TestCase.captureOnCommitCallbacks(execute=True):
            cluster_reports.poll(self.world.cluster.pk)
            sweep.sweep(self.world.cluster.pk)
            billing.tick_all()
            queue.place_queued()
        self.world.messages[:] = [message for message in self.world.messages if message[0] in _PUSHES]
        has_fences = any(message[0] == "push_fences" for message in self.world.messages)
        self.world.deliver()
        if has_fences:  # A card that HAMi has been told is back can be used at once.
            self.world.run_task("place_queued")
        if Run.objects.filter(phase__in=["starting", "stopping"]).exists():
            self.world.settle()

    def scrape(self):
        for report in self.world.lab.nodes.values() if self.feed else ():
            states = {card.uuid: self.dcgm.get(card.uuid, {}) for card in report.devices}
            pages = [exporters.dcgm_xids(uuid, node=report.name, **s) for uuid, s in states.items() if s is not None]
            self.feed.push("".join(pages), job="dcgm", instance=report.name)

    # The node's programs

    def send(self, body, *, token=None, cluster=None):
        return Client().post(
            f"/internal/agent/{(cluster or self.world.cluster).pk}/health",
            json.dumps(body, default=lambda moment: moment.isoformat()),
            content_type="application/json",
            headers={"Authorization": f"Bearer {token or self.token}"},
        )

    def post(self, *, at=None, node="node1", **parts):
        response = self.send(asdict(NodeHealth(node, at or timezone.now(), **parts)))
        assert response.status_code == 204, response.content

    def xid(self, code, uuid=CARD, *, at=None, **whose):
        self.post(xids=[XidEvent(uuid, code, at or timezone.now(), **whose)])

    def agent_is_content(self):
        self.post(cards=[CardCondition(uuid, temperature_celsius=40) for uuid in (CARD, OTHER_CARD)])

    def nics(self, *, is_healthy=True, holder=None, problem="", **options):
        pod = holder.runs.first().ref.pod if holder else ("", "")
        devices = [PluginDevice(NIC, NIC_A, is_healthy, *pod), PluginDevice(NIC, NIC_B, True)]
        self.post(plugin_devices=devices, exporter_problem=problem, **options)

    # What came of it

    def node(self, name="node1"):
        return Node.objects.get(name=name)

    def device(self, name=CARD):
        return DeviceHealth.objects.with_standing().get(name=name, node__name="node1")

    def state(self, name=CARD):
        return standing_of(self.device(name)).state

    def history(self, name=CARD):
        return [event.message for event in self.device(name).history.order_by("pk")]

    def cordons(self):
        entries = AuditEntry.objects.filter(action="node.update", target="node1")
        return sum(entry.after.get("cordoned") is True for entry in entries)

    def notices(self, user=None):
        return [notice.title for notice in (user or self.world.admin).notifications.order_by("pk")]

    def uncordon(self):
        nodes.uncordon(self.node(), actor=self.world.admin)


def card_of(session):
    return session.runs.first().devices.get().uuid


def timeline(session):
    return [event.reason for event in session.timeline.order_by("pk")]
