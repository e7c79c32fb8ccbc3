from collections import defaultdict

import pytest
from django.test import Client

from apps.accounts.services import issue_token
from apps.fleet import runtimes
from tests.monitoring.tenants.endpoint.fake_api_server import FakeApiServer
from tests.monitoring.tenants.endpoint.support import Source, push_cards
from tests.support.prometheus import Feed


@pytest.fixture
def rivals(world):
    return world.new_group("Rivals")


@pytest.fixture
def cards(world, feed, rivals):
    """In `lab`, the group has two cards and its rivals have one."""
    push_cards(feed, world.group.namespace, a=10, b=30)
    push_cards(feed, rivals.namespace, secret=99)
    feed.push(f'rival_plans{{namespace="{rivals.namespace}",plan="secret"}} 99\nnode_secret 99')
    return feed


@pytest.fixture
def east(world, cards, rivals):
    """A second cluster, in which the group has one card."""
    east = Feed(*world.add_cluster("east"))
    push_cards(east, world.group.namespace, a=80)
    push_cards(east, rivals.namespace, secret=99)
    return east


@pytest.fixture
def source_of():
    return lambda user, **headers: Source(Client(), issue_token(user, name="test", actor=user)[1], **headers)


@pytest.fixture
def source(alice, source_of):
    return source_of(alice)


@pytest.fixture
def api_servers(monkeypatch):
    """By the cluster's name."""
    servers = defaultdict(FakeApiServer)
    monkeypatch.setattr(runtimes, "client_for", lambda cluster, **_: servers[cluster.name])
    return servers
