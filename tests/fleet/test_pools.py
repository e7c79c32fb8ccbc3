import pytest
from django.core.management import CommandError, call_command

from apps.catalog.models import Policy
from apps.sessions.admission import NoSuchHardware
from tests.support.fake_cluster import node
from tests.support.world import state

pytestmark = pytest.mark.quick


@pytest.fixture(autouse=True)
def pools(world):
    """Best fit alone would take these in the opposite order."""
    world.set_nodes(node("shared", cards=1), node("organizations", cards=2), node("groups", cards=3))
    call_command("node_pool", "create", "group's", "--group", "Vision")
    call_command("node_pool", "create", "organization's", "--organization", "University")
    call_command("node", "assign", "groups", "group's")
    call_command("node", "assign", "organizations", "organization's")


def cards_seen_by(world, user):
    return [free["cards"] for free in world.api(user).get("/api/v1/capacity").json()["results"]]


def test_the_groups_nodes_come_first_then_the_organizations_then_shared_ones(world, alice):
    used = [world.lab.pod_of(world.start(alice, count=1)).spec.node for _ in range(6)]
    assert used == ["groups"] * 3 + ["organizations"] * 2 + ["shared"]


def test_others_neither_see_nor_get_a_dedicated_node(world, alice):
    colleague = world.person("colleague", group=world.new_group("Robotics", world.organization))
    outsider = world.person("outsider", role=None)
    assert [cards_seen_by(world, user) for user in (alice, colleague, outsider)] == [[6], [3], [1]]

    world.start(outsider, count=1)
    assert state(world.create(outsider, count=1)) == "queued"
    with pytest.raises(NoSuchHardware, match="the most on one node is 2"):
        world.create(colleague, count=3)


def test_without_spill_over_those_with_nodes_of_their_own_stay_on_them(world, alice):
    world.limit(spill_over=False)
    world.start(alice, count=3)
    world.start(alice, count=2)
    waiting = world.create(alice, count=1)
    assert (state(waiting), cards_seen_by(world, alice)) == ("queued", [5])
    assert cards_seen_by(world, world.person("outsider", role=None)) == [1]

    Policy.objects.create(scope="group", group=world.group, spill_over=True)
    world.settle()
    assert state(waiting) == "running"


def test_a_pool_has_one_tenant_and_is_deleted_only_when_empty(world, capsys):
    with pytest.raises(CommandError, match="not to both"):
        call_command("node_pool", "dedicate", "group's", "--group", "Vision", "--organization", "University")
    with pytest.raises(CommandError, match="still used"):
        call_command("node_pool", "delete", "group's")

    api = world.api(world.admin)
    for each in api.get("/api/v1/nodes?present=true").json()["results"]:
        api.patch(f"/api/v1/nodes/{each['id']}", {"pool": "organization's"})
    call_command("node_pool", "delete", "group's")
    call_command("node_pool", "list")
    assert capsys.readouterr().out.endswith("University  groups, organizations, shared\n")


def test_without_spill_over_files_in_another_cluster_can_still_be_reached(world, alice):
    elsewhere, _ = world.add_cluster("elsewhere", node("plain"))
    session = world.ask("pause", world.start(alice, cluster=elsewhere))
    world.limit(spill_over=False)
    assert world.ask("resume", session).state == "running"
    with pytest.raises(NoSuchHardware):
        world.create(alice, cluster=elsewhere)
