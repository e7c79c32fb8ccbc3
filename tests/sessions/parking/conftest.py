import pytest

from tests.support.fake_cluster import node


@pytest.fixture
def world(world):
    """One card, on a node where parking has passed its self-test."""
    world.set_nodes(node("node1", cards=1))
    world.park_here()
    return world


@pytest.fixture
def bob(world):
    return world.person("bob")
