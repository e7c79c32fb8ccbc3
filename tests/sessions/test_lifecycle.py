from datetime import timedelta

import pytest

from apps.audit.models import AuditEntry
from apps.catalog.services import RegistryLogin, update_image
from apps.core.errors import Forbidden, Refusal
from apps.credits.services import InsufficientCredit
from apps.runtimes.protocol import GpuGrant
from apps.sessions.services import access, billing, lifecycle, logs
from apps.sessions.services.reconcile import reconcile
from tests.support.fake_cluster import node
from tests.support.world import fresh, state, wallet

pytestmark = pytest.mark.quick


def test_every_transition_is_in_the_timeline_with_a_reason(world, alice):
    session = world.start(alice, share=0.5)
    for verb in ("pause", "resume", "terminate"):
        world.ask(verb, session)

    stint = [("queued", "Looking for a place."), ("starting", "Starting on node1."), ("running", "Ready to open.")]
    assert list(session.timeline.order_by("pk").values_list("state", "reason")) == [
        *stint,
        ("pausing", "Paused by its owner."),
        ("paused", "Paused by its owner."),
        *stint,
        ("terminating", "Terminated by its owner."),
        ("terminated", "Terminated by its owner."),
    ]
    pause = AuditEntry.objects.get(action="session.pause")
    assert (pause.actor, pause.before["state"], pause.after["state"]) == (alice.email, "running", "pausing")


@pytest.mark.parametrize(
    ("size", "grant"),
    [
        ({}, None),
        ({"share": 0.25}, GpuGrant(("GPU-node1-0",), 10240, 25, 40960)),
        ({"share": 1 / 3}, GpuGrant(("GPU-node1-0",), 13639, 33, 40960)),
        ({"share": 1}, GpuGrant(("GPU-node1-0",), None, 100, 40960)),
        ({"count": 2}, GpuGrant(("GPU-node1-0", "GPU-node1-1"), None, 100, 40960)),
    ],
)
def test_the_runtime_is_told_exactly_what_was_reserved(world, alice, size, grant):
    session = world.start(alice, workspace_gib=25, **size)
    spec = world.lab.pod_of(session).spec
    assert spec.gpu == grant
    assert (spec.ref.workspace.namespace, spec.node, spec.image) == (
        world.group.namespace,
        "node1",
        "example.org/lab:1",
    )
    assert (spec.cpu_millis, spec.memory_mib, spec.workspace_gib, spec.grace_seconds) == (1000, 2048, 25, 30)


def test_a_private_image_is_pulled_with_its_login(world, alice):
    update_image(world.image, {}, RegistryLogin("robot", "s3cret"), actor=world.admin)
    spec = world.lab.pod_of(world.start(alice)).spec
    assert spec.registry_credentials == '{"auths": {"example.org": {"auth": "cm9ib3Q6czNjcmV0"}}}'


def test_nudges_alone_start_and_stop_a_session(world, alice, django_capture_on_commit_callbacks):
    with django_capture_on_commit_callbacks(execute=True):
        session = world.create(alice, count=1)
    world.deliver()
    assert len(world.lab.pods) == 1

    with django_capture_on_commit_callbacks(execute=True):
        lifecycle.pause(session, actor=alice)
    world.deliver()
    assert world.lab.pods == {}


def test_freed_hardware_starts_the_longest_waiting_session_that_fits(world, alice):
    running = [world.start(alice, count=1), world.start(alice, count=1)]
    waiting = []
    for count in (2, 1, 1):
        world.outage(seconds=1)
        waiting.append(world.create(alice, count=count))
    assert fresh(waiting[0]).reason == "Waiting for 2 × NVIDIA A100-SXM4-40GB to come free."

    world.ask("pause", running[0])
    assert [state(session) for session in waiting] == ["queued", "running", "queued"]


def test_a_newcomer_does_not_take_the_card_that_another_is_waiting_for(world, alice):
    world.set_nodes(node("node1", cards=1))
    running, waiting = world.start(alice, count=1), world.create(alice, count=1)
    lifecycle.pause(running, actor=alice)
    for _ in range(2):
        reconcile(running.runs.get().pk)  # Its nudge to the queue is lost.
    assert (state(running), state(waiting)) == ("paused", "queued")

    world.outage(seconds=1)
    newcomer = world.create(alice, count=1)
    world.settle()
    assert (state(waiting), state(newcomer)) == ("running", "queued")


def test_restart_keeps_the_card_although_others_wait_for_it(world, alice):
    world.start(alice, count=1)
    session, waiting = world.start(alice, count=1), world.create(world.person("bob"), count=1)
    before = world.lab.pod_of(session).spec

    world.ask("restart", session)

    after = world.lab.pod_of(session).spec
    assert (state(session), state(waiting)) == ("running", "queued")
    assert after.gpu == before.gpu
    assert after.secret != before.secret


def test_a_restart_that_credit_cannot_cover_is_refused_before_anything_stops(world):
    session = world.start(world.person("carol", balance=2), count=1)
    world.advance(minutes=20)
    with pytest.raises(InsufficientCredit):
        world.ask("restart", session)
    assert state(session) == "running"


def test_a_restart_whose_node_was_cordoned_finds_another(world, alice):
    session = world.start(alice, count=1)
    world.set_nodes(node("node1", cards=2, schedulable=False), node("node2", cards=1))
    world.ask("restart", session)
    assert (state(session), world.lab.pod_of(session).spec.node) == ("running", "node2")


@pytest.mark.parametrize(("verb", "outcome"), [("pause", "paused"), ("terminate", "terminated")])
@pytest.mark.parametrize("moment", ["queued", "placed", "starting", "restarting"])
def test_a_session_can_be_stopped_at_any_moment_and_then_holds_nothing(world, alice, moment, verb, outcome):
    blocker = world.start(world.person("bob"), count=2) if moment == "queued" else None
    world.lab.slow_to_start = moment == "starting"
    session = world.create(alice, count=1)
    if moment != "placed":
        world.settle()
    if moment == "restarting":
        lifecycle.restart(session, actor=alice)

    world.ask(verb, session)

    assert (state(session), wallet(alice).held_micros) == (outcome, 0)
    assert len(world.lab.pods) == (1 if blocker else 0)


@pytest.mark.parametrize("verb", ["pause", "restart", "terminate"])
def test_asking_twice_is_the_same_as_asking_once(world, alice, verb):
    session = world.start(alice, count=1)
    getattr(lifecycle, verb)(session, actor=alice)
    events = session.timeline.count()
    getattr(lifecycle, verb)(session, actor=alice)
    assert session.timeline.count() == events


@pytest.mark.parametrize("verb", ["pause", "resume", "restart"])
def test_a_terminated_session_stays_terminated(world, alice, verb):
    session = world.ask("terminate", world.start(alice))
    with pytest.raises(lifecycle.WrongState, match="terminated cannot be"):
        world.ask(verb, session)


def test_resume_stays_in_the_workspaces_cluster(world, alice):
    session = world.ask("pause", world.start(alice, count=1))
    world.start(alice, count=2)
    world.add_cluster("other", node("spare", cards=2))
    assert world.ask("resume", session).state == "queued"


@pytest.mark.parametrize(("node_local", "outcome"), [(False, "running"), (True, "queued")])
def test_resume_moves_to_another_node_only_if_the_workspace_can(world, alice, node_local, outcome):
    world.lab.node_local_storage = node_local
    session = world.ask("pause", world.start(alice, count=1))
    world.start(alice, count=2)
    world.set_nodes(node("node1", cards=2), node("node2", cards=2))

    session = world.ask("resume", session)

    assert session.state == outcome
    assert ("only on node1, where its files are" in session.reason) == node_local


def test_an_admin_can_stop_a_session_but_not_enter_it_or_spend_on_it(world, alice):
    session = world.start(alice, count=1)
    with pytest.raises(Forbidden):
        access.connect(session, access.Visitor(world.admin))
    world.ask("pause", session, actor=world.admin)
    with pytest.raises(Forbidden):
        world.ask("resume", session, actor=world.admin)
    assert alice.notifications.get().body == "Paused by admin@example.org. Your files are kept."


def test_the_log_outlives_the_run_and_never_shows_its_secret(world, alice):
    session = world.start(alice)
    pod = world.lab.pod_of(session)
    pod.log = f"token={pod.spec.secret}\0\n"
    assert logs.read_log(session, actor=alice) == "token=(hidden)\n"
    world.ask("pause", session)
    assert logs.read_log(session, actor=alice) == "token=(hidden)\n"


def test_only_a_terminated_sessions_files_are_deleted_and_only_after_three_days(world, alice):
    paused = world.ask("pause", world.start(alice))
    terminated = world.ask("terminate", world.start(alice))
    world.outage(hours=71)
    world.run_task("tidy")
    assert set(world.lab.workspaces) == {paused.pk, terminated.pk}

    world.clock.shift(timedelta(hours=1))
    world.run_task("tidy")
    assert set(world.lab.workspaces) == {paused.pk}
    assert fresh(terminated).purge_due_at is None


@pytest.mark.parametrize("obstacle", ["quota", "image", "admin's notice"])
def test_a_restart_that_would_be_refused_stops_nothing(world, alice, obstacle):
    session = world.start(alice, count=2)
    match obstacle:
        case "quota":
            world.limit(max_gpu_milli=1000)
        case "image":
            update_image(world.image, {"enabled": False}, None, actor=world.admin)
        case _:
            billing.pause_with_notice(session, actor=world.admin)
    with pytest.raises(Refusal):
        world.ask("restart", session)
    assert session.runs.get().phase == "running"


def test_a_session_at_its_owners_limit_can_restart(world, alice):
    world.limit(max_concurrent_sessions=1)
    assert world.ask("restart", world.start(alice)).state == "running"
