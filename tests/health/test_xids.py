"""Xids from a real Prometheus and from the agent."""

from datetime import timedelta

import pytest
from django.core.exceptions import ImproperlyConfigured
from django.utils import timezone

from apps.accounts.models import User
from apps.health.models import Fault, XidWatch
from apps.metrics.prometheus import Prometheus
from apps.people.services.lifecycle import create_person
from apps.runtimes.health import XidEvent
from gshare_site import environment
from tests.health.scene import CARD, OTHER_CARD, card_of, timeline
from tests.support.fake_cluster import node
from tests.support.ports import free_port
from tests.support.world import fresh, state
from workers.agent.cards import NO_POD

FAILED = "Card 0 on node1 of lab has failed with Xid 79"

embedded = pytest.mark.embedded


def test_xid_79_gives_one_cordon_and_one_notice_and_only_a_session_on_shared_storage_moves(world, alice, watched):
    second_admin = create_person(User(email="second@example.org", is_super_admin=True), actor=None)
    shared = watched.start_on_node1(alice, share=0.25, name="shared")
    local = watched.start_on_node1(alice, share=0.25, name="local")
    neighbour = watched.start_on_node1(alice, count=1, name="neighbour")
    assert card_of(shared) == card_of(local) == CARD
    world.lab.workspace_nodes = lambda ref: frozenset(["node1"]) if ref.session_id == local.pk else None
    world.run_task("locate_workspace", local.pk)

    watched.dcgm[CARD] = {"gauge": 79, "is_readable": False}
    watched.wait(minutes=3)

    assert (watched.cordons(), world.lab.cordoned) == (1, {"node1"})
    assert watched.notices() == watched.notices(second_admin) == [FAILED]
    assert [card.is_usable for card in watched.node().devices.all()] == [False, True]
    assert (state(shared), shared.runs.first().node.name) == ("running", "node2")
    assert state(local) == "queued"
    assert fresh(local).reason.endswith("It can run only on node1, where its files are.")
    told = alice.notifications.get(title="“local” has to leave a faulty device").body
    assert "Xid 79 (the card fell off the bus)" in told
    assert "Its files are only on node1, which is cordoned" in told
    assert (state(neighbour), neighbour.runs.count()) == ("running", 1)
    assert set(world.lab.workspaces) == {shared.pk, local.pk, neighbour.pk}

    watched.change_node(boot_id="second")
    del watched.dcgm[CARD]
    watched.wait(seconds=15)

    assert (state(local), world.lab.cordoned) == ("running", set())
    assert watched.notices() == [FAILED, "Card 0 on node1 of lab is back in service"]
    world.assert_sound()


@embedded
def test_xid_31_gives_no_cordon_and_goes_on_the_timeline_of_the_cards_only_holder(alice, watched):
    session = watched.start_on_node1(alice, share=0.5)

    watched.dcgm[CARD] = {"gauge": 31}
    watched.wait(minutes=2)

    assert (watched.cordons(), watched.notices(), watched.state()) == (0, [], "healthy")
    assert sum("caused Xid 31" in line for line in timeline(session)) == 1
    assert (state(session), fresh(session).reason) == ("running", "Ready to open.")


@embedded
def test_what_a_gauge_showed_before_it_was_first_read_is_blamed_on_nobody(alice, scene, feed):
    session = scene.start_on_node1(alice, share=0.5)
    scene.feed, scene.dcgm[CARD] = feed, {"gauge": 31}

    scene.wait(seconds=15)

    assert scene.history() == ["Xid 31 (an access to an invalid address)."]
    assert not any("Xid" in line for line in timeline(session))


@embedded
def test_a_cards_only_session_is_not_blamed_for_a_process_of_the_node(alice, scene):
    session = scene.start_on_node1(alice, share=0.5)

    scene.xid(31, pod_uids=(NO_POD,))

    assert not any("Xid" in line for line in timeline(session))


@embedded
def test_on_a_shared_card_only_the_agent_can_tell_whose_xid_it_is(alice, scene):
    mine, theirs = (scene.start_on_node1(alice, share=0.25) for _ in range(2))
    run_ids = [session.runs.get().pk for session in (mine, theirs)]

    scene.xid(13)
    scene.xid(43, pod_uids=("a", "b"), run_ids=run_ids)
    scene.xid(45, pod_uids=("a", "foreign"), run_ids=run_ids[:1])
    scene.xid(31, pod_uids=("a",), run_ids=run_ids[:1])

    assert [line[:39] for line in timeline(mine) + timeline(theirs) if "Xid" in line] == [
        "A program in this session caused Xid 31"
    ]


def test_a_loop_of_xids_makes_one_row_at_a_cost_that_does_not_grow(world, alice, scene, django_assert_max_num_queries):
    session = scene.start_on_node1(alice, share=0.5)
    whose = {"pod_uids": ("a",), "run_ids": (session.runs.get().pk,)}
    for _ in range(2):
        world.outage(seconds=1)
        events = [XidEvent(CARD, 31, timezone.now() - timedelta(milliseconds=ms), **whose) for ms in range(300)]
        for _repeat in range(2):
            with django_assert_max_num_queries(25):
                scene.post(xids=events)

    assert [event.count for event in scene.device().history.all()] == [600]
    assert sum("Xid 31" in line for line in timeline(session)) == 1


@embedded
@pytest.mark.parametrize(
    ("first", "between", "then"),
    [
        ({"gauge": 79}, {"gauge": 79}, {"gauge": 48}),
        ({"gauge": 79}, {"gauge": 0}, {"gauge": 79}),
        ({"gauge": 79}, {"gauge": None}, {"gauge": 79}),
        ({"gauge": 79}, {"gauge": 31}, {"gauge": 79}),
        ({"gauge": 79, "counts": {79: 1}}, {"gauge": 79, "counts": {79: 1}}, {"gauge": 79, "counts": {79: 2}}),
        ({"gauge": 79, "counts": {79: 1}}, {"gauge": 79, "counts": {}}, {"gauge": 79, "counts": {79: 1}}),
        tuple({"gauge": code, "labels_code": False} for code in (79, 0, 79)),
    ],
    ids=["another code", "after 0", "after none", "after 31", "count rises", "count again", "old exporter"],
)
def test_after_an_uncordon_the_stuck_gauge_is_no_fault_but_a_new_one_is(watched, first, between, then):
    def show(scrape):
        watched.dcgm[CARD] = scrape
        watched.wait(seconds=15)

    show(first)
    watched.uncordon()
    show(first)
    show(between)
    assert (watched.node().state, len(watched.notices())) == ("ready", 1)

    show(then)
    assert (watched.node().state, watched.cordons(), len(watched.notices())) == ("cordoned", 2, 2)


@embedded
def test_a_gauge_stays_acknowledged_through_a_gap_in_its_data_and_an_uncordon_by_kubectl(world, watched):
    watched.dcgm[CARD] = {"gauge": 79}
    watched.wait(seconds=30, step=timedelta(seconds=15))
    world.lab.cordoned.clear()
    watched.dcgm[CARD] = None
    watched.wait(minutes=12, step=timedelta(minutes=6))
    watched.dcgm[CARD] = {"gauge": 79}
    watched.wait(minutes=1)

    assert (watched.node().state, watched.cordons(), watched.notices()) == ("ready", 1, [FAILED])
    assert not watched.device().card.is_usable


@embedded
def test_the_same_code_after_a_reboot_is_a_new_fault(watched):
    watched.dcgm[CARD] = {"gauge": 79}
    watched.wait(seconds=15)
    watched.change_node(boot_id="second")
    watched.wait(seconds=30, step=timedelta(seconds=15))

    assert (watched.node().state, Fault.objects.count()) == ("cordoned", 2)


@embedded
def test_a_fatal_xid_that_was_overwritten_while_gshare_was_down_is_found(world, watched):
    failed_at = timezone.now() + timedelta(minutes=5)
    for code in (79, 45, 45):
        world.outage(minutes=5)
        watched.dcgm[CARD] = {"gauge": code}
        watched.scrape()

    watched.wait(seconds=15)

    assert (watched.node().state, Fault.objects.get().failed_at) == ("cordoned", failed_at)


@embedded
def test_one_fault_from_three_sources_is_one_fault_even_if_an_admin_is_quicker_than_dcgm(world, watched):
    watched.change_card(healthy=False)
    watched.wait(seconds=15)
    watched.xid(79, at=timezone.now() - timedelta(seconds=5))
    watched.uncordon()
    watched.dcgm[CARD] = {"gauge": 79}
    watched.wait(seconds=45)

    fault = Fault.objects.get()
    assert (fault.xid, fault.sources) == (79, ["hami", "agent", "dcgm"])
    assert watched.cordons() == 1
    assert watched.notices() == ["Card 0 on node1 of lab is fenced", "Card 0 on node1 of lab has failed with Xid 79"]


@embedded
def test_a_repeated_or_late_post_does_not_undo_an_uncordon_but_a_new_xid_does(world, scene):
    fast_clock = timezone.now() + timedelta(minutes=1)
    scene.xid(79, at=fast_clock)
    world.outage(seconds=30)
    scene.uncordon()

    scene.xid(79, at=fast_clock)
    scene.xid(48, at=timezone.now() - timedelta(seconds=20))
    assert scene.node().state == "ready"

    world.outage(seconds=1)
    scene.xid(79, at=fast_clock + timedelta(seconds=31))
    assert (scene.node().state, scene.notices()) == ("cordoned", [FAILED, FAILED])


@embedded
def test_cards_that_fail_together_share_a_notice(scene):
    scene.post(xids=[XidEvent(uuid, 119, timezone.now()) for uuid in (CARD, OTHER_CARD)])

    assert (scene.cordons(), scene.notices()) == (1, ["2 devices on node1 of lab have failed"])


@embedded
def test_the_fatal_set_is_a_setting(scene, settings, monkeypatch):
    def read(text):
        monkeypatch.setenv("XIDS", text)
        return environment.numbers("XIDS", frozenset([79]), least=1, most=9999)

    assert (read(""), read("none"), read("63, 109")) == ({79}, set(), {63, 109})
    with pytest.raises(ImproperlyConfigured, match="whole numbers"):
        read("79;48")

    settings.FATAL_XIDS = read("63")
    scene.xid(79)
    assert scene.node().state == "ready"
    scene.xid(63)
    assert scene.node().state == "cordoned"


@embedded
def test_a_sweep_asks_as_much_of_many_cards_as_of_few(world, watched, monkeypatch, django_assert_max_num_queries):
    world.set_nodes(*(node(f"node{number}", cards=8) for number in range(12)))
    watched.dcgm = {f"GPU-node{number}-3": {"gauge": 43} for number in range(12)}
    watched.wait(seconds=15)
    asked, ask = [], Prometheus._ask
    monkeypatch.setattr(Prometheus, "_ask", lambda *args, **options: asked.append(args) or ask(*args, **options))

    with django_assert_max_num_queries(16):
        world.run_task("check_cluster_health", world.cluster.pk)

    assert len(asked) == 3


@embedded
def test_a_prometheus_that_is_down_is_shown_and_holds_up_no_other_source(watched, feed):
    feed.set_url(f"http://127.0.0.1:{free_port()}")
    watched.change_card(healthy=False)

    watched.wait(seconds=15)

    assert "cannot be reached" in XidWatch.objects.get().problem
    assert watched.state() == "faulty"


@embedded
@pytest.mark.parametrize("is_exporter_late", [False, True])
def test_an_old_xid_on_a_card_that_answers_fences_it_and_moves_nobody(alice, scene, feed, is_exporter_late):
    session = scene.start_on_node1(alice, share=0.5)
    if is_exporter_late:  # Prometheus is there already, with nothing in it.
        scene.wait(seconds=15)
    scene.feed, scene.dcgm[CARD] = feed, {"gauge": 79}

    scene.wait(seconds=15)

    assert (state(session), session.runs.count(), scene.cordons()) == ("running", 1, 0)
    assert [card.is_usable for card in scene.node().devices.all()] == [False, True]
    assert scene.notices() == ["Card 0 on node1 of lab shows an old Xid"]
    scene.wait(minutes=5)
    assert (scene.state(), session.runs.count(), scene.notices(alice)) == ("healthy", 1, [])


@embedded
@pytest.mark.parametrize("scrape", [{"is_readable": False}, {"counts": {79: 1}}, {}])
def test_an_xid_of_unknown_age_is_a_fault_once_anything_bears_it_out(alice, scene, feed, scrape):
    session = scene.start_on_node1(alice, share=0.5)
    scene.feed, scene.dcgm[CARD] = feed, {"gauge": 79, **scrape}
    scene.wait(seconds=15)
    if not scrape:
        scene.wait(seconds=15)
        scene.xid(79)
    scene.wait(seconds=15)

    assert (card_of(session), scene.cordons(), scene.notices()[-1]) == ("GPU-node2-0", 1, FAILED)
