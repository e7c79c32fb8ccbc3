"""Which images go to which nodes. tests/runtimes/kubernetes has the pulls themselves."""

import pytest

from apps.catalog.models import Image
from apps.clusters.services import deregistration
from apps.fleet import runtimes
from apps.fleet.models import Node
from apps.runtimes.kubernetes.image_pulls import Puller
from tests.support.fake_cluster import node


@pytest.fixture
def asked(world, monkeypatch):
    calls = []

    def keep(_, wanted, *, busy=(), now):
        calls.append(({name: [each.reference for each in images] for name, images in wanted.items()}, set(busy)))

    monkeypatch.setattr(Puller, "keep", keep)
    monkeypatch.setattr(runtimes, "client_for", lambda cluster: None)
    return calls


def test_nodes_get_the_catalogue_but_nobodys_own_and_no_cuda_without_cards(world, alice, asked):
    world.set_nodes(node("node1", cards=2), node("plain"))
    Image.objects.create(name="A CUDA one", reference="example.org/torch:1", cuda_version="12.4")
    Image.objects.create(name="Retired", reference="example.org/old:1", enabled=False)
    Image.objects.create(name="Mine", reference="example.org/mine:1", owner=alice)

    world.run_task("keep_images")

    assert asked == [({"node1": ["example.org/lab:1", "example.org/torch:1"], "plain": ["example.org/lab:1"]}, set())]


def test_no_pull_begins_on_a_node_that_is_closed_or_starting_a_session(world, alice, asked):
    world.set_nodes(node("node1", cards=2), node("closed"), node("idle"))
    Node.objects.filter(name="closed").update(cordoned=True)
    world.create(alice, count=1)

    world.run_task("keep_images")

    assert asked[0][1] == {"node1", "closed"}


def test_turning_it_off_or_deregistering_clears_the_pods_away(world, asked, settings):
    settings.PULL_IMAGES_AHEAD = False

    world.run_task("keep_images")
    deregistration.deregister(world.cluster, actor=None)

    assert [wanted for wanted, _ in asked] == [{"node1": []}, {}]
