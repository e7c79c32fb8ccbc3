"""Who reaches which files, and where their server runs."""

import pytest
from allauth.mfa.models import Authenticator

from apps.accounts.models import Membership
from apps.operations.recovery import Kind
from apps.operations.services import confirming
from apps.sessions.services.access import Visitor
from apps.sessions.workspaces import folders
from apps.sessions.workspaces.services import file_servers, file_tickets
from apps.storage.models import PosixIdentity, VolumeGrant
from apps.storage.services import volumes
from gsharectl.transfer.entries import FileError, Interrupted
from tests.operations.backups import back_up, go_back_to
from tests.storage.scene import Scene
from tests.support.fake_cluster import node
from tests.support.world import fresh

pytestmark = [pytest.mark.embedded, pytest.mark.quick]


@pytest.fixture
def scene(world):
    return Scene(world)


def files(row, user):
    return file_servers.files_of(folders.of(fresh(row), user), wait_seconds=0)


def servers(world):
    return list(world.lab.file_servers.running.values())


def refusal(call, *arguments):
    with pytest.raises(FileError) as caught:
        call(*arguments)
    return caught.value.code


def test_paused_workspace_is_reached_with_no_run_and_no_charge(world, alice):
    session = world.ask("pause", world.start(alice, share=0.5))
    balance = fresh(alice.wallet).balance_micros
    PosixIdentity.objects.create(user=alice, uid=4000)
    world.lab.file_servers.slow_to_start = True
    with pytest.raises(Interrupted, match="Downloading the image"):
        files(session, alice).stat("")
    world.lab.file_servers.slow_to_start = False

    (mine := files(session, alice)).write("a/b", b"text")
    world.lab.file_servers.ended |= world.lab.file_servers.running.keys()

    assert mine.read("a/b", max_bytes=9) == b"text"
    [(spec, _)] = servers(world)
    assert (spec.identity.uid, spec.image) == (1000, world.image.reference)  # Its next run hands the files over.
    assert (session.runs.count(), fresh(alice.wallet).balance_micros) == (1, balance)


def test_looking_at_a_new_volume_ties_it_to_nothing_and_writing_puts_it_beside_cards(world, scene):
    world.set_nodes(node("a-cpu"), node("node1", cards=2), node("z-cpu"))
    volume = scene.personal(scene.student, on="node-local")

    assert (list(files(volume, scene.student).ls()), files(volume, scene.student).delete("x")) == ([], False)
    assert (world.lab.volumes, fresh(volume).namespace) == ({}, "")

    files(volume, scene.student).write("x", b"")

    assert (fresh(volume).nodes, servers(world)[0][1]) == (["node1"], "node1")
    assert scene.start(scene.student, volume).runs.get().node.name == "node1"


def test_new_volumes_go_where_they_can_be_mounted_beside_their_persons_workspace(world, scene):
    world.lab.node_local_storage = True
    world.set_nodes(*(node(f"node{number}", cards=2) for number in range(8)))
    student, session = scene.student, world.ask("pause", world.start(scene.student))
    course = scene.of_group(on="node-local")
    scene.share(course)
    response = world.api(student).post(f"/api/v1/sessions/{session.pk}/volumes", {"volumes": [course.pk]})
    assert response.status_code == 200
    own = [scene.personal(student, f"Own {number}", on="node-local") for number in range(3)]

    for volume in (course, *own):
        files(volume, volume.owner or scene.lead).write("x", b"")

    assert [fresh(volume).nodes for volume in (course, *own)] == [session.workspace_nodes] * 4
    assert world.ask("resume", session).state == "running"


@pytest.mark.parametrize("is_node_local", [False, True])
def test_queued_session_takes_files_and_then_runs_on_them(world, alice, is_node_local):
    world.lab.node_local_storage = is_node_local
    world.set_nodes(*(node(f"cpu{number}") for number in range(8)), node("node1", cards=2))
    hog, session = world.start(world.person("bob"), count=2), world.create(alice, count=1)

    assert list(files(session, alice).ls()) == []
    assert (fresh(session).cluster, servers(world)) == (None, [])

    files(session, alice).write("train.py", b"print()")
    world.run_task("locate_workspace", session.pk)

    assert (servers(world)[0][1], fresh(session).workspace_nodes) == ("node1", ["node1"] if is_node_local else None)
    world.ask("pause", hog)
    assert fresh(session).state == "running"
    assert world.lab.pod_of(session).spec.must_exist == (session.pk,)
    assert files(session, alice).read("train.py", max_bytes=9) == b"print()"


def test_copy_waits_for_a_first_start_that_is_under_way(world, alice):
    session = world.create(alice)

    with pytest.raises(Interrupted, match="is starting for the first time"):
        files(session, alice).write("a", b"")
    assert (fresh(session).cluster_was_chosen, servers(world)) == (False, [])


def test_workspace_that_no_run_has_had_is_kept_for_a_restore_and_erased_in_the_end(world, alice):
    world.start(world.person("bob"), count=2)
    files(session := world.create(alice, count=1), alice).write("a", b"mine")

    assert world.ask("terminate", session).can_restore
    assert files(session, alice).read("a", max_bytes=9) == b"mine"

    world.outage(hours=73)
    world.run_task("purge_workspace", session.pk)
    assert session.pk not in world.lab.workspaces


def test_restored_backup_expects_a_workspace_that_only_a_copy_has_made(world, alice, settings, tmp_path):
    settings.DATA_DIR = tmp_path
    world.start(world.person("bob"), count=2)
    files(session := world.create(alice, count=1), alice).write("a", b"")
    world.ask("pause", session)
    go_back_to(back_up())
    assert list(confirming.review().differences) == []

    del world.lab.workspaces[session.pk]

    assert [(each.kind, each.subject) for each in confirming.review().differences] == [(Kind.MISSING_CLAIM, session.pk)]


def test_volume_that_was_only_uploaded_to_is_never_made_anew_and_is_erased_in_the_end(world, scene):
    lost, erased = scene.personal(scene.student, "Lost"), scene.personal(scene.student, "Erased")
    for volume in (lost, erased):
        files(volume, scene.student).write("x", b"")
    world.lab.volumes = {ref: each for ref, each in world.lab.volumes.items() if ref.volume_id == erased.pk}

    assert refusal(files(lost, scene.student).write, "y", b"") == "no_files"
    session = world.create(scene.student, volumes=[fresh(lost)])
    world.settle()
    assert "is missing from its storage" in fresh(session).reason

    volumes.delete(erased, actor=scene.student)
    scene.sweep(hours=73)
    assert world.lab.volumes == {}


def test_way_to_the_sites_own_files_goes_with_its_grant_though_no_run_had_it(world, scene):
    volume = scene.registered()
    assert refusal(files(volume, scene.student).write, "x", b"") == "read_only"
    assert len(world.lab.volumes) == 1

    world.api(world.admin).delete(f"/api/v1/volume-grants/{VolumeGrant.objects.get().pk}")
    scene.sweep()

    assert world.lab.volumes == {}


def test_server_follows_a_run_that_has_the_folder_and_ended_ones_are_removed(world, scene):
    world.set_nodes(node("node1", cards=2), node("node2", cards=2))
    session = scene.start(scene.student, shared := scene.personal(scene.student))
    files(session, scene.student).stat("")
    files(shared, scene.student).stat("")
    running, here = world.lab.file_servers.running, session.runs.get().node.name
    assert [spec.node for spec, _ in servers(world)] == [here, ""]

    running.update({ref: (spec, "elsewhere") for ref, (spec, _) in running.items()})
    world.run_task("watch_disks")
    assert [spec.folder_id for spec, _ in servers(world)] == [shared.pk]

    world.lab.file_servers.ended |= running.keys()
    world.run_task("watch_disks")
    assert running == {}


def test_former_member_restores_and_reads_their_own_but_not_the_groups(world, scene):
    student, own, course = scene.student, scene.personal(scene.student), scene.of_group()
    scene.share(course, writable=True)
    session = world.start(student)
    for row in (session, own, course):
        files(row, student).write("thesis", b"mine")
    world.ask("terminate", session)
    Membership.objects.filter(user=student).delete()

    assert files(session, student).read("thesis", max_bytes=9) == b"mine"
    assert world.api(student).post(f"/api/v1/sessions/{session.pk}/restore").json()["state"] == "paused"

    for row in (session, own):
        assert files(row, student).read("thesis", max_bytes=9) == b"mine"
        assert refusal(files(row, student).write, "more", b"") == "read_only"
    assert world.api(student).post(f"/api/v1/sessions/{session.pk}/resume").status_code == 403
    with pytest.raises(folders.Forbidden):
        folders.of(course, student)


@pytest.mark.parametrize("ending", ["sign-out", "password", "authenticator"])
def test_browsers_ticket_ends_with_its_sign_in(world, alice, ending):
    browser = world.signed_in(alice)
    ticket = file_tickets.issue(world.start(alice), Visitor(alice, browser.session.session_key)).ticket
    assert file_tickets.check(None, ticket).size_bytes

    if ending == "sign-out":
        browser.logout()
    elif ending == "password":
        alice.set_password("another good password")
        alice.save()
    else:
        Authenticator.objects.create(user=alice, type=Authenticator.Type.TOTP, data={})

    with pytest.raises(file_tickets.BadTicket, match="has ended"):
        file_tickets.check(None, ticket, is_under_way=True)
