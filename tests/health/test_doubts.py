"""Trouble that only fences a card, cards that vanish, and the fences that HAMi is told of."""

from datetime import timedelta

import pytest
import yaml
from django.test import TestCase
from django.utils import timezone

from apps.catalog.models import Image
from apps.clusters.services import maintenance
from apps.core.errors import Refusal
from apps.fleet.models import Cluster
from apps.health import xids
from apps.health.models import Fault
from apps.health.services import fencing
from apps.runtimes.health import CardCondition
from apps.runtimes.protocol import ResourceReport, Withheld
from tests.health.scene import CARD, OTHER_CARD, card_of, timeline
from tests.support.server import CHECKOUT
from tests.support.world import fresh, micros, state

pytestmark = [pytest.mark.embedded, pytest.mark.quick]


@pytest.fixture
def session(scene, alice):
    session = scene.start_on_node1(alice, share=0.5)
    assert card_of(session) == CARD
    return session


def has_stayed(session):
    return (state(session), session.runs.count()) == ("running", 1)


def unlist(scene, *uuids):
    cards = scene.world.lab.nodes["node1"].devices
    scene.change_node(devices=tuple(card for card in cards if card.uuid not in uuids))
    return cards


def panic(scene):
    """HAMi's plugin is down, and its list is as it left it."""
    for uuid in (CARD, OTHER_CARD):
        scene.change_card(uuid, healthy=False, withheld=Withheld.PLUGIN_DOWN)


@pytest.mark.parametrize("code", [8, 11, 32, 69, 94])
def test_a_programs_xid_that_hami_marks_the_card_for_moves_no_neighbour(scene, session, code):
    scene.xid(code)
    scene.change_card(healthy=False)
    scene.wait(minutes=2)

    assert has_stayed(session)
    assert (scene.device().card.fenced, Fault.objects.get().failed_at, scene.cordons()) == (True, None, 0)
    assert scene.notices() == ["Card 0 on node1 of lab is fenced"]


def test_a_fatal_xid_that_dcgm_is_late_with_dates_from_hamis_mark(watched, alice):
    session = watched.start_on_node1(alice, share=0.5)
    watched.change_card(healthy=False)
    watched.wait(seconds=15)
    watched.dcgm[CARD] = {"gauge": 48}
    watched.wait(minutes=1)

    fault = Fault.objects.get()
    assert (fault.xid, fault.failed_at, session.runs.count()) == (48, fault.opened_at, 2)


@pytest.mark.parametrize("code", [109, 144, 145, 146, 149, 154])
def test_an_xid_that_may_be_harmless_fences_the_card_for_a_probation(scene, session, code):
    scene.each_step = [scene.agent_is_content]
    for _ in range(2):
        scene.xid(code)
        scene.wait(minutes=2)
    assert (scene.state(), scene.cordons(), len(scene.notices())) == ("probation", 0, 1)

    scene.wait(minutes=2)
    assert (scene.state(), has_stayed(session)) == ("healthy", True)


@pytest.mark.parametrize("codes", [[150], [149, 154], [154, 145], [109, 154]], ids=str)
def test_it_is_fatal_if_it_always_is_or_the_driver_asks_for_a_recovery(scene, session, codes):
    for code in codes:
        scene.xid(code)
        scene.wait(seconds=5)

    assert (scene.cordons(), session.runs.first().node.name) == (1, "node2")


def test_a_fatal_fault_during_a_drain_keeps_the_node_closed_when_the_drain_is_put_off(scene):
    maintenance.drain(scene.node(), at=timezone.now() + timedelta(minutes=5), actor=None)
    scene.xid(79)
    maintenance.drain(scene.node(), at=timezone.now() + timedelta(days=7), actor=None)
    scene.wait(seconds=5)

    assert (scene.node().cordoned, scene.world.lab.cordoned) == (True, {"node1"})


def test_two_doubts_far_apart_are_not_a_fault(scene, session):
    scene.xid(109)
    scene.wait(minutes=3, step=timedelta(minutes=3))
    scene.xid(154)

    assert (scene.cordons(), Fault.objects.get().failed_at) == (0, None)


@pytest.mark.parametrize("code", [123, 142, 147, 148])
def test_a_harmless_xid_is_only_history(scene, code):
    scene.xid(code)

    assert (Fault.objects.count(), scene.cordons(), len(scene.history())) == (0, 0, 1)


def test_hami_is_installed_to_mark_a_card_only_for_fatal_or_unknown_xids():
    [variable] = yaml.safe_load((CHECKOUT / "deploy/hami/values.yaml").read_text())["devicePlugin"]["extraEnvs"]

    assert set(map(int, variable["value"].split(","))) == set(range(1, 162)) - xids.FATAL_BY_DEFAULT


@pytest.mark.parametrize("gone", [[CARD], [CARD, OTHER_CARD]], ids=["one", "all"])
def test_a_card_that_vanishes_under_a_run_has_failed_since_then(world, scene, session, gone):
    cards = unlist(scene, *gone)
    scene.wait(minutes=1)
    owed = fresh(session).cost_micros
    assert has_stayed(session)

    scene.wait(minutes=2)

    assert (state(session), scene.notices()) == ("running", ["Card 0 on node1 of lab has failed"])
    assert card_of(session) not in gone
    assert fresh(session).cost_micros == owed == micros(2) // 60
    assert any("refunded" in line for line in timeline(session))
    scene.change_node(devices=cards, boot_id="second")
    scene.wait(seconds=15)
    assert scene.state() == "healthy"
    world.assert_sound()


def test_a_card_that_is_taken_out_while_free_or_is_soon_back_is_no_fault(scene, session):
    cards = unlist(scene, CARD)
    scene.wait(minutes=2)
    scene.change_node(devices=cards)
    unlist(scene, OTHER_CARD)
    scene.wait(minutes=4)

    assert (has_stayed(session), Fault.objects.count()) == (True, 0)


@pytest.mark.parametrize("witness", ["agent", "kubelet"])
def test_a_list_that_has_lost_a_working_card_moves_nobody(scene, session, witness):
    unlist(scene, CARD, OTHER_CARD)
    if witness == "agent":
        scene.each_step = [scene.agent_is_content]
    else:
        scene.change_node(resources=(ResourceReport("nvidia.com/gpu", 20, 20),))
    scene.wait(minutes=4)

    assert (has_stayed(session), Fault.objects.count()) == (True, 0)


@pytest.mark.parametrize(("cuda_version", "faults"), [("", 0), ("12.4", 1)], ids=["silent", "answering"])
def test_on_this_machine_only_a_driver_that_answers_can_say_that_every_card_has_gone(
    scene, session, cuda_version, faults
):
    Cluster.objects.update(kind=Cluster.Kind.LOCAL)
    scene.change_node(devices=(), cuda_version=cuda_version)
    scene.wait(minutes=3)

    assert Fault.objects.count() == faults


@pytest.mark.parametrize(
    "said",
    [[CardCondition(CARD, is_lost=True)], [CardCondition(CARD)], []],
    ids=["lost", "answers with errors", "unknown to an agent that restarted"],
)
def test_when_hamis_plugin_has_panicked_the_agent_shows_which_card_fell(alice, scene, session, said):
    neighbour = scene.start_on_node1(alice, count=1)
    scene.agent_is_content()
    panic(scene)
    scene.each_step = [lambda: scene.post(cards=[*said, CardCondition(OTHER_CARD, temperature_celsius=40)])]
    scene.wait(minutes=3)

    assert (session.runs.first().node.name, has_stayed(neighbour)) == ("node2", True)
    assert Fault.objects.get().device.name == CARD


@pytest.mark.parametrize("agent", ["falls silent", "never had a figure"])
def test_a_plugin_that_is_down_proves_nothing_by_itself(scene, session, agent):
    if agent == "falls silent":
        scene.agent_is_content()
    else:
        scene.each_step = [lambda: scene.post(cards=[CardCondition(CARD)])]
    panic(scene)
    scene.wait(minutes=5)

    assert (has_stayed(session), Fault.objects.count()) == (True, 0)


@pytest.mark.parametrize(
    ("cards", "blind_minutes", "faults"),
    [([CARD, OTHER_CARD], 0, 0), ([CARD], 12, 0), ([CARD], 0, 1)],
    ids=["every card", "its only card, since long before", "its only card, as the plugin fell"],
)
def test_an_agent_that_reads_no_card_may_itself_be_what_is_broken(scene, session, cards, blind_minutes, faults):
    unlist(scene, *{CARD, OTHER_CARD} - set(cards))
    scene.agent_is_content()
    scene.each_step = [lambda: scene.post(cards=[CardCondition(uuid) for uuid in cards])]
    if blind_minutes:
        scene.wait(minutes=blind_minutes, step=timedelta(minutes=1))
    for uuid in cards:
        scene.change_card(uuid, healthy=False, withheld=Withheld.PLUGIN_DOWN)
    scene.wait(minutes=4)

    assert (has_stayed(session), Fault.objects.count()) == (not faults, faults)


@pytest.mark.parametrize("is_message_lost", [False, True])
def test_hami_is_told_of_a_fence_and_of_its_end(world, scene, is_message_lost):
    for change, fenced in [(fencing.fence, {CARD}), (fencing.return_to_service, set())]:
        with TestCase.captureOnCommitCallbacks(execute=True):
            change(scene.device(), actor=world.admin)
        if is_message_lost:
            world.messages.clear()
            scene.wait(seconds=15)
        world.deliver()
        assert world.lab.fenced_cards == {"node1": fenced}
        scene.wait(seconds=15)

    assert scene.state() == "healthy"


def test_the_agent_tells_of_a_driver_that_no_label_does(world, alice, scene):
    image = Image.objects.create(name="New", reference="example.org/cuda:13", cuda_version="13.0")
    scene.post(cuda_version="12.4")
    scene.post(node="node2", cuda_version="13.0")
    scene.change_node("node2", cuda_version="12.8")
    scene.wait(seconds=15)

    assert (scene.node().cuda_version, scene.node("node2").cuda_version) == ("12.4", "12.8")
    with pytest.raises(Refusal, match="driver"):
        world.create(alice, share=0.5, image=image)

    scene.change_node(boot_id="with another driver")
    scene.wait(seconds=30, step=timedelta(seconds=15))
    assert scene.node().cuda_version == ""
