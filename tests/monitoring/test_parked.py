"""HAMi and Kubernetes go on naming a parked pod. It holds nothing, and sees nothing of whoever has its card."""

import pytest

from apps.fleet.models import Node
from apps.monitoring.console import card_map
from tests.monitoring.pages import kube_pod
from tests.monitoring.scene import ANNA, BEN, GIB
from tests.support import exporters

pytestmark = pytest.mark.embedded


def test_the_exporter_and_the_map_of_cards_count_it_as_no_holder(world, alice, scrape):
    world.park_here()
    parked, running = world.park(world.start(alice, count=1)), world.start(alice, share=0.5)
    found = scrape()

    assert [each.labels["session"] for each in found.all("session_gpu_share")] == [running.pk]
    assert [each.labels["session"] for each in found.all("session_gpu_parked")] == [parked.pk]
    assert (found.value("session_hourly_credits", session=parked.pk), found.value("sessions", state="parked")) == (0, 1)
    assert [run.session for runs in card_map._holders(list(Node.objects.all())).values() for run in runs] == [running]


def test_the_rules_give_the_card_to_its_borrower(scene):
    scene.dcgm(90, used=30 * GIB, holder=ANNA)
    scene.hami(90, {ANNA: (0, 0, 10 * GIB)})
    scene.gshare({BEN: (1, 1)})
    parked = [("gshare_session_gpu_parked", {"namespace": ANNA.namespace, "pod": ANNA.name, "UUID": "GPU-1"}, 1)]
    scene.scrape("gshare", exporters.page(parked), namespace="gshare", honor_labels=True)
    scene.scrape("kube", "".join(kube_pod(pod, "Running", {"gpu": 1}, node="n1") for pod in (ANNA, BEN)))

    scene.expect_of("pod:gpu_count:allocated", [({"namespace": BEN.namespace, "pod": BEN.name}, 1)])
    scene.expect(share={BEN: 1}, card_percent={BEN: 90}, used={BEN: 30 * GIB})
