"""A card whose memory HAMi has scaled, and whose real size only the agent knows."""

import pytest

from apps.fleet.models import Device
from apps.runtimes.health import CardCondition

pytestmark = pytest.mark.embedded


def measure(scene, memory_mib):
    for card in Device.objects.select_related("node"):
        scene.post(node=card.node.name, cards=[CardCondition(card.uuid, memory_mib=memory_mib)])
    scene.wait(seconds=15)


def test_shares_and_the_catalogue_follow_what_the_driver_says_that_a_card_has(world, scene, alice):
    measure(scene, 20_000)

    session = world.start(alice, share=0.5)

    assert world.lab.pod_of(session).spec.gpu.memory_mib == 10_000
    assert set(Device.objects.values_list("memory_mib", "offering__memory_mib")) == {(20_000, 20_000)}


def test_no_more_is_sold_than_hami_would_give(scene):
    measure(scene, 80_000)

    assert set(Device.objects.values_list("memory_mib", "offering__memory_mib")) == {(40_960, 40_960)}
