"""Finding out where parking works. It is on for a node only once a self-test has passed there, with its driver."""

from contextlib import suppress
from datetime import timedelta

from django.conf import settings
from django.core.cache import cache
from django.db import transaction
from django.db.models import F, Q
from django.urls import reverse
from django.utils import timezone
from redis import RedisError

from apps.accounts.models import User
from apps.audit import services as audit
from apps.catalog.models import Image
from apps.core.tasks import nudge
from apps.fleet import runtimes
from apps.fleet.models import Cluster, Device, Node, NodeQuerySet
from apps.fleet.services import inventory
from apps.notifications.services import notify_super_admins
from apps.runtimes.parking.protocol import CONTEXT_MIB, SELF_TEST_MIB, NodeSupport, SelfTest
from apps.runtimes.parking.self_test import LIFETIME_SECONDS
from apps.runtimes.protocol import GpuGrant, Rejected, Unavailable
from apps.scheduling.snapshot import WHOLE_CARD
from apps.sessions.idle.models import Watch
from apps.sessions.models import Allocation
from apps.sessions.parking import cards

CHECK_EVERY_SECONDS = 60
RETRY_AFTER = timedelta(hours=1)  # A test can fail for a cause that passes, such as a registry that is down.
SELF_TEST_CORES_PERCENT = 10
UNUSED_FOR = timedelta(minutes=5)  # Of a card that is somebody's, before a test may borrow from it.
_NEEDED_MIB = SELF_TEST_MIB + CONTEXT_MIB
_UNKNOWN = NodeSupport("", "Its runtime does not list it as a node with cards.")


def nudge_due() -> None:
    nodes = _with_cards()
    for cluster_id in nodes.order_by().values_list("cluster", flat=True).distinct():
        with suppress(RedisError):
            if cache.add(f"parking-checked:{cluster_id}", True, CHECK_EVERY_SECONDS):
                nudge("check_parking", cluster_id)
    _nudge_tests(nodes)


def check(cluster_id: str) -> None:
    """Take in how the cluster's nodes are set up. A new driver turns parking off until it has been tested."""
    nodes = _with_cards().filter(cluster=cluster_id)
    if (cluster := Cluster.objects.registered().filter(pk=cluster_id).first()) is None:
        return
    reported = runtimes.runtime_for(cluster).parking.support()
    for node in nodes:
        support = reported.get(node.name, _UNKNOWN)
        facts = {"driver": support.driver, "parking_obstacle": support.obstacle, "parking_scale": support.scale}
        if any(getattr(node, name) != value for name, value in facts.items()):
            with transaction.atomic():
                inventory.lock_fleet()
                audit.update(node, facts, actor=None)
    _nudge_tests(nodes)


def test(node_id: str) -> None:
    """A test takes several calls, and is seen through although its card is taken meanwhile."""
    node = _due(_with_cards()).select_related("cluster").filter(pk=node_id).first()
    if node is None:
        return
    under_way = f"parking-test-card:{node.pk}"
    card = node.devices.filter(pk=cache.get(under_way)).first() or _spare_card(node) or _unused_card(node)
    if card is None:
        return
    cache.add(under_way, card.pk, LIFETIME_SECONDS)
    grant = GpuGrant((card.uuid,), SELF_TEST_MIB, SELF_TEST_CORES_PERCENT, card.memory_mib)
    try:
        verdict = runtimes.runtime_for(node.cluster).parking.self_test(node.name, grant, image=_image())
    except Rejected as error:
        verdict = SelfTest(has_passed=False, reason=str(error))
    if verdict:
        cache.delete(under_way)
        _record(node, verdict)


@transaction.atomic
def ask_for_test(node: Node, *, actor: User | None) -> None:
    """Parking is off there until the new test has passed."""
    inventory.lock_fleet()
    audit.update(node, {"parking_tested_at": None}, actor=actor)
    nudge("check_parking", node.cluster_id)


@transaction.atomic
def _record(tested: Node, verdict: SelfTest) -> None:
    inventory.lock_fleet()
    node, failure = Node.objects.get(pk=tested.pk), "" if verdict.has_passed else verdict.reason or "It failed."
    if failure and not (node.parking_test_failure and node.parking_tested_driver == tested.driver):
        notify_super_admins(
            f"Sessions cannot be parked on {node}",
            f"Its self-test failed. {failure} Idle sessions there are paused instead. It is tested again every hour.",
            path=reverse("admin:fleet_node_change", args=[node.pk]),
        )
    result = {"parking_tested_driver": tested.driver, "parking_test_failure": failure}
    audit.update(node, result | {"parking_tested_at": timezone.now()}, actor=None)


def _nudge_tests(nodes: NodeQuerySet) -> None:
    for node_id in _due(nodes).values_list("pk", flat=True):
        nudge("test_parking", node_id)


def _with_cards() -> NodeQuerySet:
    answering = Cluster.objects.registered().filter(last_error="")
    return Node.objects.filter(cluster__in=answering, pk__in=Device.objects.filter(present=True).values("node"))


def _due(nodes: NodeQuerySet) -> NodeQuerySet:
    has_failed = ~Q(parking_test_failure="") & Q(parking_tested_at__lt=timezone.now() - RETRY_AFTER)
    is_untested = Q(parking_tested_at=None) | ~Q(parking_tested_driver=F("driver"))
    is_open = Q(online=True, ready=True, schedulable=True, cordoned=False)
    return nodes.filter(is_untested | has_failed, is_open, parking_obstacle="").exclude(driver="")


def _spare_card(node: Node) -> Device | None:
    def spare_mib(card: Device) -> int:
        return card.memory_mib * (WHOLE_CARD - card.reserved_memory_milli) // WHOLE_CARD - card.foreign_memory_mib

    usable = [card for card in node.devices.all() if card.is_usable and card.reserved_cores_milli < WHOLE_CARD]
    return max((card for card in usable if spare_mib(card) >= _NEEDED_MIB), key=spare_mib, default=None)


def _unused_card(node: Node) -> Device | None:
    """A card that is taken but idle, since with a queue none is ever spare, and there parking matters most.

    Not for the hourly retries: each would count as use of the card, and keep its session from being paused.
    """
    if node.parking_tested_at and node.parking_tested_driver == node.driver:
        return None
    since, held = timezone.now() - UNUSED_FOR, Allocation.objects.held().filter(device__node=node)
    quiet = Watch.objects.running().filter(gpu_quiet_since__lte=since, measured_at__gt=since).values("run")
    in_use = held.exclude(run__in=quiet).values("device")
    for allocation in held.exclude(device__in=in_use).select_related("device", "run__node"):
        with suppress(Unavailable):
            memory = cards.measure(allocation.run, runtimes.runtime_for(node.cluster).parking)[allocation.device]
            if allocation.device.is_usable and memory.free_mib >= 2 * _NEEDED_MIB:
                return allocation.device
    return None


def _image() -> str:
    """Nodes have the default image already."""
    default = Image.objects.in_catalog().filter(is_default=True).exclude(reference__startswith="/").first()
    return default.reference if default else str(settings.DEFAULT_IMAGE)
