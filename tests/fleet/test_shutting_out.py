"""Dedicating a node to one group, as the admin who does it and the people who lose it see it."""

import pytest
from django.core.management import call_command
from django.urls import reverse

from apps.fleet.models import Node, NodePool
from apps.sessions.admission import NoSuchHardware
from apps.sessions.services import pools
from tests.storage.scene import Scene
from tests.support.fake_cluster import node
from tests.support.forms import OpenForm, act
from tests.support.world import fresh

pytestmark = [pytest.mark.quick, pytest.mark.embedded]


@pytest.fixture
def theirs(world):
    world.lab.node_local_storage = True
    return NodePool.objects.create(name="Pool", group=world.new_group("Secret project"))


def dedicate(pool, name="node1"):
    return pools.assign(Node.objects.get(name=name), pool, actor=None)


def titles(user):
    return list(user.notifications.order_by("pk").values_list("title", flat=True))


def test_the_admin_reads_who_loses_what_before_a_node_moves_and_exactly_those_are_refused(world, alice, theirs):
    scene = Scene(world)
    volume = scene.personal(alice, on="node-local")
    tied = world.ask("pause", scene.start(alice, volume, name="<b>tied</b>"))
    world.start(alice, name="busy", count=2)
    type(volume).objects.update(nodes=["node1"])
    own = world.ask("pause", world.start(world.person("insider", group=theirs.group), name="inside"))
    world.set_nodes(node("node1", cards=2), node("node2", cards=1))
    spared = world.ask("pause", world.start(alice, name="spared", count=1))
    browser, node1 = world.signed_in(world.admin), Node.objects.get(name="node1")

    page = act(browser, "fleet_node", "assign", node1.pk, answered="yes", pool=theirs.pk)
    assert fresh(node1).pool is None
    assert "Vision loses the use of" in page
    assert "“&lt;b&gt;tied&lt;/b&gt;” (alice@example.org)" in page
    assert "the volume “Mine”" in page
    assert "cannot restart or resume there: “busy”" in page
    assert "spared" not in page
    assert "“inside”" not in page

    act(browser, "fleet_node", "assign", node1.pk, answered="yes", pool=theirs.pk, reviewed="yes")
    assert {"“<b>tied</b>” is shut out of its node", "The volume “Mine” is shut out of its node"} < {*titles(alice)}
    with pytest.raises(NoSuchHardware, match="on node1, which is dedicated to another group"):
        world.ask("resume", tied)
    assert [world.ask("resume", each).state for each in (own, spared)] == ["running", "running"]

    dedicate(None)
    assert "“<b>tied</b>” can use its node again" in titles(alice)


def test_changing_a_pools_group_is_reviewed_too_and_renaming_it_is_not(world, alice, theirs):
    dedicate(ours := NodePool.objects.create(name="Ours", group=world.group))
    world.ask("pause", world.start(alice))
    browser, path = world.signed_in(world.admin), reverse("admin:fleet_nodepool_change", args=[ours.pk])
    assert OpenForm(browser, path, having="name").save(name="Renamed") is None

    review = OpenForm(browser, path, having="name").save(group=theirs.group_id)
    assert "the workspace of “work”" in review.response.text
    assert fresh(ours).group == world.group
    assert review.save() is None
    assert (fresh(ours).group, titles(alice)) == (theirs.group, ["“work” is shut out of its node"])


def test_the_command_and_the_api_tell_the_owners_too(world, alice, theirs, capsys):
    world.lab.node_local_storage = False  # Any node can mount it, but it stays in its cluster.
    world.ask("pause", world.start(alice))
    call_command("node", "assign", "node1", "Pool")
    assert "Vision loses the use of the workspace of “work” (alice@example.org)." in capsys.readouterr().out
    world.api(world.admin).patch(f"/api/v1/node-pools/{theirs.pk}", {"group": None})
    assert titles(alice) == ["“work” is shut out of its node", "“work” can use its node again"]


def test_someone_who_is_shut_out_reads_why_at_creation_and_in_the_queue_but_not_by_whom(world, alice, theirs):
    world.start(alice, count=2)
    waiting = world.create(alice, count=1)
    dedicate(theirs)
    world.settle()
    with pytest.raises(NoSuchHardware) as refusal:
        world.create(alice)
    why = "Every node that it could go to is dedicated to another group. Ask an admin to open one to your group."
    assert (refusal.value.message, fresh(waiting).reason) == (why, why)


def test_a_pool_is_blamed_only_if_one_of_its_nodes_would_do(world, alice, theirs):
    world.set_nodes(node("node1", cards=2), node("node2", cards=1))
    dedicate(theirs)
    with pytest.raises(NoSuchHardware, match=r"is 1\. The nodes that could run it are dedicated to other groups"):
        world.create(alice, count=2)
    with pytest.raises(NoSuchHardware, match=r"the most on one node is 1\.$"):
        world.create(alice, count=3)

    dedicate(None)
    dedicate(NodePool.objects.create(name="Ours", group=world.group), "node2")
    world.limit(spill_over=False)
    with pytest.raises(NoSuchHardware, match="a policy keeps your group to its own nodes"):
        world.create(alice, count=2)


def test_a_node_that_has_gone_is_not_said_to_be_dedicated(world, alice, theirs):
    session = world.ask("pause", world.start(alice))
    world.set_nodes(node("node2"))
    with pytest.raises(NoSuchHardware, match="on node1, which is no longer in its cluster"):
        world.ask("resume", session)
