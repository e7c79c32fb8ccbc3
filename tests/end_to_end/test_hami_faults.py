"""What gShare does about each fault of the lab's stand-in for HAMi. It runs in this process, to await no sweep."""

from datetime import timedelta

import pytest

from apps.catalog.models import Image, Offering, Preset
from apps.fleet.models import Cluster, Device
from apps.health import standing
from apps.runtimes.kubernetes import objects
from apps.runtimes.kubernetes.runtime import KubernetesRuntime
from apps.runtimes.protocol import Verdict
from apps.sessions.services import reconcile
from tests.kubelab.hami.fitting import ALLOCATED
from tests.support import lab_hami
from tests.support.waiting import wait_for
from tests.support.world import fresh, state

pytestmark = [pytest.mark.cluster, pytest.mark.embedded]


class Site:
    """The world, with the lab as its only cluster. The A100s are on node1."""

    def __init__(self, world, owner, cluster):
        self.world, self.owner, self.kubernetes = world, owner, cluster.client()
        self.runtime = world.fakes["lab1"] = KubernetesRuntime(cluster.config())

    def hami_check(self):
        return next(check for check in self.runtime.probe().checks if check.name == "HAMi")

    def until(self, condition, what):
        def holds():
            for task in ("poll_clusters", "check_health", "watch_changes"):
                self.world.run_task(task)
            return condition()

        return wait_for(holds, interval=0.2, what=what)

    def ask(self, **size):
        self.world.run_task("poll_clusters")
        return self.world.create(self.owner, **size)

    def allocation_of(self, session):
        """What HAMi gave its pod: the card, the MiB and the cores."""

        def allocated():
            pods = self.kubernetes.items(objects.PODS, labels=f"gshare.io/session={session.pk}")
            return [objects.annotation(pod, ALLOCATED) for pod in pods if pod["spec"].get("nodeName")]

        uuid, _, memory, cores = self.until(allocated, "its pod to be bound")[0].strip(";:").split(",")
        return uuid, int(memory), int(cores)

    def told_admin(self):
        return "\n".join(f"{notice.title} {notice.body}" for notice in self.world.admin.notifications.all())


@pytest.fixture
def site(world, alice, lab, cluster):
    site = Site(world, alice, cluster)
    lease = site.kubernetes.find(objects.LEASES, "hami-scheduler", namespace="kube-system")
    world.set_nodes()
    world.clock.move_to(objects.renewal_of(lease) + timedelta(seconds=2), tick=True)
    Image.objects.update(reference=cluster.image)
    Preset.objects.update(cpu_millis=100, memory_mib=512)
    Cluster.objects.create(name="lab1", uid="lab1", route_verified=True)
    world.run_task("poll_clusters")
    Offering.objects.update(enabled=True)
    yield site
    lab.kubectl("delete", "pods", "-n", world.group.namespace, "--all", "--force")
    site.runtime.set_fenced_cards("node1", [])
    site.kubernetes.delete(objects.NAMESPACES, world.group.namespace)


@pytest.mark.parametrize(("plugin", "advice"), [("dead", "device plugin is down"), ("foreign", "another device")])
def test_without_hamis_plugin_nothing_is_placed_and_the_probe_says_why(site, lab, plugin, advice):
    with lab_hami.faulty(lab, "node1", plugin=plugin):
        session = site.ask(share=0.25)
        assert (state(session), advice in site.hami_check().message) == ("queued", True)

    assert site.allocation_of(session)[1:] == (10240, 25)


def test_without_a_scheduler_the_probe_fails_and_a_start_gives_its_card_back(site, lab, monkeypatch):
    monkeypatch.setattr(reconcile, "BINDING_PATIENCE", timedelta(seconds=1))
    with lab_hami.without_scheduler(lab):
        assert site.hami_check().verdict is Verdict.FAILED
        session = site.ask(share=0.25)
        site.until(lambda: state(session) == "queued", "it to give up")

    assert "was not scheduled" in site.told_admin()
    assert not Device.objects.filter(reserved_slots__gt=0).exists()


def test_scaled_memory_is_not_sold(site, lab):
    with lab_hami.faulty(lab, "node1", memory_scaling=1.8):
        assert "deviceMemoryScaling" in site.hami_check().message
        assert site.allocation_of(site.ask(share=0.5))[1] <= 40960 / 2


def test_a_card_that_vanishes_under_a_session_moves_it(site, lab, monkeypatch):
    monkeypatch.setattr(standing, "GAP_PATIENCE", timedelta())
    session = site.ask(share=0.25)
    site.until(lambda: state(session) == "running", "it to run")
    card = session.runs.get().devices.get()

    with lab_hami.faulty(lab, "node1", vanished=[card.index]):
        site.until(lambda: state(session) != "running", "the fault")

    assert (session.runs.last().stop_cause, "vanished" in site.told_admin()) == ("device_fault", True)


def test_an_unhealthy_card_is_fenced_and_its_session_stays(site, lab):
    first = site.ask(share=0.25)
    card = Device.objects.get(uuid=site.allocation_of(first)[0])

    with lab_hami.faulty(lab, "node1", unhealthy=[card.index]):
        site.until(lambda: fresh(card).fenced, "the fence")
        assert site.allocation_of(site.ask(share=0.25))[0] != card.uuid

    assert first.runs.get().stop_cause == ""


def test_a_card_that_is_cordoned_in_hami_is_passed_over(site, lab):
    with lab_hami.cordoned(lab, "node1", 0):
        assert site.allocation_of(site.ask(share=0.25))[0] == lab_hami.card_uuid(lab, "node1", 1)
        assert state(site.ask(count=1)) == "queued"


def test_a_node_that_refuses_every_pod_is_left_alone_and_its_reason_is_passed_on(site, lab, settings):
    settings.UNSCHEDULABLE_SECONDS = 1
    with lab_hami.faulty(lab, "node1", refuses=True):
        session = site.ask(share=0.25)
        site.until(lambda: "node1 would not take it" in fresh(session).reason, "the refusal")

    assert (state(session), session.runs.count(), site.owner.notifications.count()) == ("queued", 1, 0)
    assert "node unregistered" in fresh(session).reason
    assert "node unregistered" in site.told_admin()
