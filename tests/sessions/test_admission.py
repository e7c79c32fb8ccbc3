import pytest

from apps.accounts.models import Group, Membership, Role
from apps.catalog.models import Image, Offering, Preset
from apps.core.errors import Forbidden, LimitReached, Refusal
from apps.credits import services as credits
from apps.sessions import admission
from apps.sessions.admission import quote
from apps.sessions.capacity import Fleet
from apps.sessions.models import Session
from tests.support.fake_cluster import node
from tests.support.world import fresh, micros, state, wallet

pytestmark = pytest.mark.quick


def refusal_of(world, user, **options):
    before = Session.objects.count()
    with pytest.raises(Refusal) as caught:
        world.create(user, **options)
    assert Session.objects.count() == before
    return caught.value


def test_too_little_credit_is_refused_with_both_amounts(world):
    refusal = refusal_of(world, world.person("carol", balance="0.99"), count=1)
    assert refusal.message == "Covering the first 15 min takes 1.00 credits, but only 0.99 are available."
    assert (refusal.code, refusal.details) == ("insufficient_credit", {"needed": "1.000000", "available": "0.990000"})


@pytest.mark.parametrize(
    ("limit", "message"),
    [
        ({"max_concurrent_sessions": 1}, "running sessions is 1, with 1 in use, and this needs 1."),
        ({"max_gpu_milli": 750}, "GPUs is 0.75, with 0.5 in use, and this needs 0.5."),
        ({"max_cpu_millis": 1500}, "CPUs is 1.5, with 1 in use, and this needs 1."),
        ({"max_memory_mib": 3072}, "memory is 3 GiB, with 2 GiB in use, and this needs 2 GiB."),
    ],
)
def test_each_quota_is_refused_with_its_numbers_until_the_other_session_pauses(world, alice, limit, message):
    world.limit(**limit)
    first = world.start(alice, share=0.5)
    advice = "Pause another session first, or ask a super_admin to raise the limit."
    assert refusal_of(world, alice, share=0.5).message == f"Your limit for {message} {advice}"
    world.start(world.person("bob"), share=0.5)

    world.ask("pause", first)
    world.start(alice, share=0.5)
    with pytest.raises(admission.QuotaExceeded):
        world.ask("resume", first)


def test_a_gpu_limit_of_zero_still_allows_cpu_sessions(world, alice):
    world.limit(max_gpu_milli=0)
    assert "Ask for less" in refusal_of(world, alice, share=0.25).message
    world.start(alice)


def test_the_workspace_limit_caps_new_sessions_but_locks_nobody_out(world, alice):
    large = world.ask("pause", world.start(alice, workspace_gib=50))
    world.limit(max_workspace_gib=5)
    assert "is 5 GiB, and this one asks for 6 GiB" in refusal_of(world, alice, workspace_gib=6).message
    assert world.start(alice).workspace_gib == 5
    assert world.ask("resume", large).state == "running"


def test_a_person_can_keep_only_so_many_sessions(world, alice, monkeypatch):
    monkeypatch.setattr(admission, "MAX_SESSIONS_PER_PERSON", 1)
    session = world.ask("pause", world.start(alice))
    assert isinstance(refusal_of(world, alice), LimitReached)
    world.ask("terminate", session)
    world.start(alice)


def test_hardware_that_exists_nowhere_is_refused_and_not_queued(world, alice):
    huge = Preset.objects.create(name="Huge", cpu_millis=128_000, memory_mib=1024)
    too_many, too_large = refusal_of(world, alice, count=3), refusal_of(world, alice, preset=huge)
    assert too_many.message == "No node that you may use has 3 × NVIDIA A100-SXM4-40GB: the most on one node is 2."
    assert "the largest has 64 CPUs" in too_large.message
    assert too_many.code == too_large.code == "no_such_hardware"


@pytest.mark.parametrize("trouble", ["unplugged", "silent"])
def test_hardware_that_is_only_away_is_waited_for(world, alice, trouble):
    world.lab.unreachable = trouble == "silent"
    world.lab.unplug("node1")
    world.advance(seconds=15)
    session = world.create(alice, count=1)
    assert (state(session), session.reason) == ("queued", "Waiting for a suitable node to be available again.")

    world.lab.unreachable = False
    world.lab.plug_in("node1")
    world.advance(seconds=15)
    assert state(session) == "running"


def test_an_image_must_suit_both_the_card_and_the_driver(world, alice):
    world.set_nodes(node("node1", cards=2, cuda_version="12.2"))
    old, fitting, new = (
        Image.objects.create(name=version, reference="x", cuda_version=version) for version in ("10.2", "12.8", "13.0")
    )
    assert "NVIDIA A100-SXM4-40GB needs 11.0 or later" in refusal_of(world, alice, count=1, image=old).message
    assert "needs a driver for CUDA 13" in refusal_of(world, alice, count=1, image=new).message
    world.start(alice, count=1, image=fitting)
    world.start(alice, image=new)


def test_a_disabled_offering_is_refused(world, alice):
    Offering.objects.update(enabled=False)
    assert refusal_of(world, alice, count=1).code == "not_offered"


def test_guests_and_outsiders_cannot_run_in_a_group(world):
    guest, outsider = world.person("guest", role=Role.GUEST), world.person("outsider", role=None)
    assert "Guests cannot" in refusal_of(world, guest).message
    for user in (guest, outsider, world.admin):
        assert isinstance(refusal_of(world, user, group=world.group), Forbidden)


def test_a_person_with_no_group_gets_one_of_their_own_once(world):
    loner = world.person("loner", role=None)
    assert quote(world.draft(loner)).outlook == "starts_now"
    assert not Group.objects.filter(personal_for=loner).exists()

    first, second = world.start(loner), world.start(loner)
    assert first.group == second.group == Group.objects.get(personal_for=loner)
    assert first.group.namespace.startswith("gshare-loner-")


@pytest.mark.parametrize("lost", ["credit", "membership"])
def test_placement_turns_away_someone_who_lost_their_standing_while_waiting(world, alice, lost):
    blocker = world.start(world.person("bob"), count=2)
    session, next_in_line = world.create(alice, count=2), world.create(world.person("dave"), count=2)
    if lost == "credit":
        credits.deduct([wallet(alice)], micros(99), actor=world.admin)
    else:
        Membership.objects.filter(user=alice).delete()

    world.ask("terminate", blocker)

    assert (state(session), state(next_in_line)) == ("failed", "running")
    assert ("takes 2.00 credits" if lost == "credit" else "Only members") in alice.notifications.get().body
    assert "available" not in fresh(session).reason
    assert alice.notifications.get().title == "“work” could not start"


def test_a_queued_session_waits_for_quota_that_its_owner_is_using(world, alice):
    world.limit(max_concurrent_sessions=1)
    blocker = world.start(world.person("bob"), count=2)
    first, second = world.create(alice, count=1), world.create(alice, count=1)
    world.ask("terminate", blocker)
    assert (state(first), state(second)) == ("running", "queued")
    assert fresh(second).reason.startswith("Waiting for quota,")

    world.ask("pause", first)
    assert state(second) == "running"


@pytest.mark.parametrize(
    ("setting", "simulated", "open_to"),
    [
        ("off", False, set()),
        ("admins", False, {"admin"}),
        ("everyone", False, {"admin"}),
        ("everyone-unsandboxed", False, {"admin", "alice"}),
        ("admins", True, {"admin", "alice"}),
    ],
)
def test_the_local_runtime_is_open_only_to_those_it_is_set_for(world, alice, settings, setting, simulated, open_to):
    settings.LOCAL_RUNTIME = setting
    world.set_nodes()
    world.add_cluster("here", node("localhost", cards=1), kind="local", simulated=simulated)
    people = {"admin": world.admin, "alice": alice}
    assert {name for name, user in people.items() if quote(world.draft(user)).outlook == "starts_now"} == open_to
    assert {name for name, user in people.items() if Fleet.load().availability_for(user)} == open_to


def test_a_real_cluster_is_preferred_to_the_local_runtime(world):
    world.add_cluster("here", node("localhost"), kind="local")
    assert world.start(world.admin).cluster == world.cluster


def test_a_group_of_ones_own_is_no_way_round_the_limits_of_a_group_joined_first(world, alice):
    assert isinstance(refusal_of(world, alice, group=Group(personal_for=alice)), Forbidden)


def test_quota_is_refused_at_once_although_a_stranger_is_queued(world, alice):
    world.limit(max_concurrent_sessions=1)
    world.start(world.person("bob"), count=1)
    world.create(world.person("carol"), count=2)
    assert world.create(alice, share=0.25).state == "starting"
    assert refusal_of(world, alice, share=0.25).code == "quota_exceeded"


def test_the_owner_hears_when_a_long_wait_ends_or_cannot(world, alice):
    blocker, waiting = world.start(world.person("bob"), count=2), world.create(alice, count=2)
    world.set_nodes(node("node1", cards=1))
    world.advance(minutes=10)
    world.set_nodes(node("node1", cards=2))
    world.ask("terminate", blocker)
    assert state(waiting) == "running"
    assert [notice.title for notice in alice.notifications.all()] == ["“work” is starting", "“work” has nowhere to run"]
