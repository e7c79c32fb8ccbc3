import pytest

from apps.audit.models import AuditEntry
from apps.runtimes.protocol import Rejected, Unavailable
from apps.runtimes.volumes import StorageClassReport
from apps.sessions.workspaces.services import growth
from tests.pages.reading import Page, submit, visit
from tests.sessions.workspaces.helpers import path_of, report, shown, sweep, told, used
from tests.storage.scene import error_of
from tests.support.world import fresh

pytestmark = pytest.mark.quick


def grow(world, session, gib, **options):
    """Its nudge is lost, so the cluster hears of it at the next sweep."""
    return world.api(session.owner).post(path_of(session), {"workspace_gib": gib}, **options)


def test_a_workspace_grows_once_however_often_it_is_asked(world, alice, session):
    sweep(world)
    for key in ["a", "a", "b"]:
        disk = grow(world, session, 20, headers={"Idempotency-Key": key}).json()
        assert (disk["workspace_gib"], disk["growing_from_gib"]) == (20, 10)
    sweep(world)
    world.run_task("expand_workspace", session.pk)

    entry = AuditEntry.objects.get(action="session.grow_workspace")
    assert (entry.actor_id, entry.before, entry.after) == (alice.pk, {"workspace_gib": 10}, {"workspace_gib": 20})
    assert (world.lab.grown_workspaces, shown(world, session)["growing_from_gib"]) == ({session.pk: 20}, None)
    assert session.timeline.filter(reason__contains="20 GiB").count() == 2


def test_a_paused_workspace_that_was_never_measured_can_grow(world, session):
    world.ask("pause", session)
    assert error_of(grow(world, session, 20)) == "storage_not_known"
    sweep(world)
    grow(world, session, 20)
    sweep(world)
    assert world.lab.grown_workspaces == {session.pk: 20}


def test_growing_from_the_page_ends_the_notice_unless_the_room_has_not_come(world, alice, session):
    client, path = world.signed_in(alice), f"{session.get_absolute_url()}disk/"
    report(world, session, used(95))
    assert "never shrinks" in Page(submit(client, path, workspace_gib=5))
    page = Page(submit(client, path, workspace_gib=20, follow=True))
    assert ("20 GiB (growing)" in page, "before it grew" in page, "95% full" in page) == (True, True, False)
    report(world, session, used(95))
    assert "It does not have its 20 GiB yet" in visit(client, session.get_absolute_url())


def test_a_class_that_cannot_grow_is_refused_until_it_can(world, alice):
    world.lab.node_local_storage = True
    session = world.start(alice, workspace_gib=10)
    report(world, session, used(95))
    assert (error_of(grow(world, session, 20)), shown(world, session)["can_grow"]) == ("not_expandable", False)
    assert "grow" not in told(alice)[0].body
    assert "node-local does not let" in visit(world.signed_in(alice), f"{session.get_absolute_url()}disk/")

    world.lab.classes[1] = StorageClassReport("node-local", "disk", expandable=True)
    world.run_task("keep_storage")
    sweep(world)
    assert shown(world, session)["can_grow"] is True
    assert grow(world, session, 20).status_code == 200


def test_sizes_out_of_bounds_are_refused(world, session):
    sweep(world)
    assert [grow(world, session, gib).status_code for gib in (0, 10**9, "many", 9)] == [400, 400, 400, 409]
    for field in ["max_workspace_gib", "max_storage_gib", "max_group_storage_gib"]:
        world.limit(**{field: 15})
        assert error_of(grow(world, session, 16)) == "quota_exceeded", field
        world.limit(**{field: None})
    world.limit(max_workspace_gib=15, max_storage_gib=15, max_group_storage_gib=15)
    assert grow(world, session, 15).status_code == 200
    world.ask("terminate", session)
    assert error_of(grow(world, session, 16)) == "wrong_state"


def test_someone_who_has_left_the_group_cannot_take_more_of_its_quota(world, alice, session):
    sweep(world)
    alice.memberships.all().delete()
    assert grow(world, session, 20).status_code == 403


def test_an_outage_is_waited_out_and_a_refusal_puts_the_size_back(world, alice, session):
    sweep(world)
    world.lab.volume_error = Unavailable("Not now.")
    for gib in (20, 30):
        grow(world, session, gib)
        sweep(world)
    assert fresh(session).workspace_gib == 30

    world.lab.volume_error = Rejected("The cluster refused: no room.")
    sweep(world, minutes=1)
    sweep(world, minutes=1)
    assert fresh(session).workspace_gib == 10
    assert [each.body for each in told(alice)] == ["It stays at 10 GiB. The cluster refused: no room."]


def test_a_refusal_goes_back_only_to_what_the_cluster_had_agreed_to(world, alice, session, monkeypatch):
    def expand_workspace(ref, size_gib):
        if size_gib > 20:
            raise Rejected("No room.")
        growth.grow(session, 30, actor=alice)  # While the cluster is answering.
        return True

    sweep(world)
    monkeypatch.setattr(world.lab, "expand_workspace", expand_workspace)
    grow(world, session, 20)
    sweep(world)
    refusal = AuditEntry.objects.get(action="session.grow_workspace_refused")
    assert (refusal.before, fresh(session).workspace_gib) == ({"workspace_gib": 30}, 20)


def test_a_workspace_that_is_not_made_yet_just_gets_the_size(world, alice):
    holder, queued = world.start(alice, count=2), world.create(alice, count=2, workspace_gib=10)
    assert grow(world, queued, 20).json()["growing_from_gib"] is None
    world.ask("pause", holder)
    assert (world.lab.pod_of(queued).spec.workspace_gib, world.lab.grown_workspaces) == (20, {})


def test_one_that_is_grown_while_it_first_starts_catches_up(world, alice):
    world.lab.slow_to_start = True
    session = world.create(alice, workspace_gib=10)
    world.settle()
    grow(world, session, 20)
    world.lab.slow_to_start = False
    world.settle()
    sweep(world)
    assert world.lab.grown_workspaces == {session.pk: 20}
