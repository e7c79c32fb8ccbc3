from datetime import timedelta

import pytest

from apps.audit.models import AuditEntry
from apps.catalog.models import Image, Preset
from tests.support.fake_cluster import A100, node
from tests.support.world import fresh, micros, state, wallet

pytestmark = pytest.mark.quick


def resume(world, session, **size):
    if size.get("gpu"):
        size["gpu"] = {"offering": A100, **size["gpu"]}
    answer = world.api(session.owner).post(f"/api/v1/sessions/{session.pk}/resume", size).json()
    world.settle()
    return answer


def test_a_workspace_moves_between_cpu_a_share_and_whole_cards_and_each_run_pays_its_own_price(world, alice):
    large = Preset.objects.create(name="Large", cpu_millis=8000, memory_mib=32768, hourly_rate_micros=micros(1))
    cuda = Image.objects.create(name="CUDA", reference="example.org/cuda:1", cuda_version="12.4")
    session = world.start(alice)
    for size in ({"gpu": {"share": 0.25}, "image": "CUDA"}, {"gpu": {"count": 2}, "preset": "Large"}, {"gpu": None}):
        world.ask("pause", session)
        assert resume(world, session, **size)["state"] == "starting"
        world.advance(hours=1, step=timedelta(minutes=30))
    world.ask("terminate", session)

    specs = world.lab.created
    assert [(spec.gpu and (len(spec.gpu.uuids), spec.gpu.cores_percent), spec.cpu_millis) for spec in specs] == [
        (None, 1000),
        ((1, 25), 1000),
        ((2, 100), 8000),
        (None, 8000),
    ]
    assert {spec.ref.workspace for spec in specs} == {session.workspace}
    assert (fresh(session).preset, specs[-1].image) == (large, cuda.reference)
    assert wallet(alice).balance_micros == micros(100 - 1 - 9 - 1)
    entry = AuditEntry.objects.filter(action="session.resize").first()
    assert (entry.before["gpu"], entry.after["gpu"]) == (f"2 × {A100}", "no GPU")
    world.assert_sound()


@pytest.mark.parametrize(
    ("gpu", "code"), [({"count": 3}, "no_such_hardware"), ({"count": 2}, "quota_exceeded"), ({"share": 2}, "invalid")]
)
def test_a_size_that_is_refused_changes_nothing(world, alice, gpu, code):
    world.limit(max_gpu_milli=1000)
    session = world.ask("pause", world.start(alice, share=0.5))
    events = session.timeline.count()
    assert resume(world, session, gpu=gpu)["error"]["code"] == code
    assert (state(session), fresh(session).gpu, session.timeline.count()) == ("paused", session.gpu, events)


def test_a_running_session_must_pause_first_but_asking_twice_is_harmless(world, alice):
    session = world.ask("pause", world.start(alice))
    assert resume(world, session, gpu={"share": 0.5})["state"] == "starting"
    assert resume(world, session, gpu={"share": 0.5})["state"] == "running"
    error = resume(world, session, gpu={"share": 0.25})["error"]
    assert error["message"] == "A session that is running cannot be resumed at another size."


def test_a_queued_session_keeps_its_size_and_turn_unless_the_new_size_starts_at_once(world, alice):
    world.start(alice, count=1)
    world.start(alice, share=0.5)
    session = world.create(alice, count=2)
    world.advance(minutes=5)
    assert resume(world, session, gpu={"count": 1})["error"]["code"] == "would_wait"
    assert (fresh(session).gpu_count, fresh(session).state_changed_at) == (2, session.state_changed_at)
    assert resume(world, session, gpu={"share": 0.5})["state"] == "starting"


def test_files_tied_to_a_node_without_cards_say_why_they_cannot_have_one(world, alice):
    world.lab.node_local_storage = True
    world.set_nodes(node("node1", cards=2, cpu_millis=1500), node("plain"))
    session = world.ask("pause", world.start(alice))
    assert session.workspace_nodes == ["plain"]
    assert "plain" in resume(world, session, gpu={"count": 1})["error"]["message"]
    assert resume(world, session)["state"] == "starting"


def test_one_that_may_want_a_gpu_later_keeps_its_files_beside_cards(world, alice):
    world.lab.node_local_storage = True
    world.set_nodes(node("node1", cards=2), node("plain"))
    session = world.ask("pause", world.start(alice, gpu_later=True))
    assert resume(world, session, gpu={"count": 2})["state"] == "starting"

    waiting = world.create(alice, count=1)
    resume(world, waiting, gpu=None)
    assert waiting.runs.get().node.name == "node1"

    world.set_nodes(node("plain"))
    world.start(alice, gpu_later=True)


@pytest.mark.parametrize(("is_node_local", "nodes"), [(True, "node1 node1 plain"), (False, "node1 plain plain")])
def test_files_that_may_be_tied_to_a_node_go_beside_cards_unasked_while_those_keep_half_the_cpus(
    world, alice, is_node_local, nodes
):
    world.lab.node_local_storage = is_node_local
    world.set_nodes(node("node1", cards=2, cpu_millis=4000), node("plain"))
    sessions = [world.start(alice) for _ in range(3)]
    assert [session.runs.get().node.name for session in sessions] == nodes.split()
    assert resume(world, world.ask("pause", sessions[1]), gpu={"count": 1})["state"] == "starting"


def test_being_beside_cards_is_no_reason_to_go_to_a_standby_cluster(world, alice):
    world.set_nodes(node("plain"))
    world.add_cluster("spare", node("far", cards=1), role="standby")
    assert world.start(alice).runs.get().node.name == "plain"
