from datetime import timedelta

import pytest
from django.core.exceptions import ValidationError
from django.utils import timezone

from apps.audit import services as audit
from apps.audit.models import AuditEntry
from apps.catalog.models import Policy
from apps.clusters.services import deregistration, maintenance
from apps.core import secret_store
from apps.core.errors import InUse
from apps.fleet.models import Cluster, Node
from apps.runtimes.protocol import Rejected, Unavailable
from apps.runtimes.volumes import StorageClassReport
from apps.storage import quotas
from apps.storage.services import volumes
from tests.storage.scene import error_of
from tests.support.world import fresh, state

pytestmark = [pytest.mark.embedded, pytest.mark.quick]


def url_of(volume):
    return f"/api/v1/volumes/{volume.pk}"


def used_once(scene, **options):
    volume = scene.personal(scene.student, **options)
    scene.world.ask("terminate", scene.start(scene.student, volume))
    return fresh(volume)


def sizes_on(cluster):
    return [source.size_gib for source, _ in cluster.volumes.values()]


def test_a_discovered_class_waits_to_be_offered_and_one_that_goes_is_withdrawn(world, scene):
    def offered():
        return [row["name"] for row in world.api(scene.student).get("/api/v1/storage-classes").json()["results"]]

    world.lab.classes = [StorageClassReport("fast", "ssd")]
    scene.sweep()
    assert offered() == []
    body = {"enabled": True, "monthly_rate": "0.5"}
    world.api(world.admin).patch(f"/api/v1/storage-classes/{scene.storage_class('fast').pk}", body)
    scene.sweep()
    assert (offered(), scene.storage_class("fast").monthly_rate_micros) == (["fast"], 500_000)


def test_creating_honours_the_idempotency_key_and_refuses_a_name_twice(world, scene):
    body = {"name": "My data", "size_gib": 5, "storage_class": scene.storage_class().pk}
    api = world.api(scene.student)
    first, again = (api.post("/api/v1/volumes", body, headers={"Idempotency-Key": "k"}).json() for _ in range(2))
    assert (again, first["kind"], first["folder"]) == (first, "personal", "my-data")
    assert error_of(api.post("/api/v1/volumes", body | {"name": "my DATA"})) == "name_taken"
    assert api.post("/api/v1/volumes", body | {"personal": False, "group": world.group.pk}).status_code == 403


def test_a_volume_grows_where_its_class_allows_and_never_shrinks(world, scene):
    volume, fixed, api = used_once(scene), scene.personal(scene.student, "b", on="node-local"), world.api(scene.student)
    assert "does not let volumes grow" in api.patch(url_of(fixed), {"size_gib": 20}).json()["error"]["message"]
    assert "never shrinks" in api.patch(url_of(volume), {"size_gib": 9}).json()["error"]["message"]

    assert api.patch(url_of(volume), {"size_gib": 20}).json()["size_gib"] == 20
    world.lab.volume_error = Unavailable("Not now.")
    scene.sweep()
    world.lab.volume_error = None
    scene.sweep()
    assert (sizes_on(world.lab), fresh(volume).claimed_gib) == ([20], 20)


def test_growth_that_the_cluster_refuses_is_taken_back(world, scene):
    volume, world.lab.volume_error = used_once(scene), Rejected("Over quota.")
    volumes.expand(volume, 20, actor=scene.student)
    scene.sweep()
    assert (fresh(volume).size_gib, scene.news_for(scene.student)) == (10, ["The volume “Mine” could not grow"])


def test_a_deleted_volume_can_be_restored_until_it_is_erased(world, scene):
    volume, api = used_once(scene), world.api(scene.student)
    scene.share(volume)
    api.delete(url_of(volume))
    assert world.api(world.person("peer")).get(url_of(volume)).status_code == 404
    scene.sweep(hours=71)
    assert api.post(f"{url_of(volume)}/restore").json()["purge_due_at"] is None
    scene.sweep(hours=2)
    assert (sizes_on(world.lab), volume.shares.count()) == ([10], 1)

    api.delete(url_of(volume))
    world.outage(hours=72)
    assert error_of(api.post(f"{url_of(volume)}/restore")) == "deleted"
    scene.sweep()
    assert (sizes_on(world.lab), api.get(url_of(volume)).status_code) == ([], 404)
    assert AuditEntry.objects.filter(action="volume.erase", group_id=world.group.pk).count() == 1


def test_a_mounted_volume_cannot_be_deleted_even_if_its_node_is_dead(world, scene):
    volume = scene.personal(scene.student)
    session = scene.start(scene.student, volume)
    world.lab.unplug("node1")
    world.advance(minutes=2, step=timedelta(seconds=15))
    assert (state(session), error_of(world.api(scene.student).delete(url_of(volume)))) == ("paused", "in_use")


def test_a_terminated_session_is_restored_with_its_files_only_in_the_grace_period(world, scene):
    session, api = world.ask("terminate", world.start(scene.student)), world.api(scene.student)
    world.outage(hours=71)
    assert api.post(f"/api/v1/sessions/{session.pk}/restore").json()["state"] == "paused"
    world.advance(hours=2, step=timedelta(hours=2))
    world.run_task("tidy")
    assert session.pk in world.lab.workspaces
    assert world.ask("resume", session).state == "running"

    world.ask("terminate", session)
    world.outage(hours=72)
    assert error_of(api.post(f"/api/v1/sessions/{session.pk}/restore")) == "files_erased"
    world.assert_sound()


def test_paused_workspaces_and_volumes_share_a_persons_quota(world, scene):
    world.limit(max_storage_gib=25)
    session, volume = world.ask("pause", world.start(scene.student)), scene.personal(scene.student)
    api = world.api(scene.student)

    assert api.get("/api/v1/volumes/quota").json() == {"volumes_gib": 10, "workspaces_gib": 10, "limit_gib": 25}
    assert error_of(scene.ask_for(scene.student)) == "quota_exceeded"
    assert api.post("/api/v1/sessions/quote").json()["outlook"] == "refused"
    assert error_of(api.patch(url_of(volume), {"size_gib": 16})) == "quota_exceeded"

    world.ask("terminate", session)
    assert api.patch(url_of(volume), {"size_gib": 25}).status_code == 200
    assert error_of(api.post(f"/api/v1/sessions/{session.pk}/restore")) == "quota_exceeded"
    assert "GiB" not in world.api(scene.lead).post(f"/api/v1/sessions/{session.pk}/restore").content.decode()

    api.delete(url_of(volume))
    api.post(f"/api/v1/sessions/{session.pk}/restore")
    assert error_of(api.post(f"{url_of(volume)}/restore")) == "quota_exceeded"
    world.limit(max_storage_gib=1)
    assert world.ask("resume", session).state == "running"


@pytest.mark.parametrize("limit", ["max_storage_gib", "max_group_storage_gib"])
def test_deleting_and_making_volumes_by_turns_keeps_at_most_twice_the_limit(world, scene, limit):
    world.limit(**{limit: 40})
    for _ in range(2):
        volumes.delete(scene.personal(scene.student, size_gib=30), actor=scene.student)  # With no files to keep.
        volumes.delete(used_once(scene, size_gib=30), actor=scene.student)
    url, api = url_of(scene.personal(scene.student, size_gib=20)), world.api(scene.student)
    assert "twice the limit" in api.patch(url, {"size_gib": 21}).json()["error"]["message"]
    with pytest.raises(quotas.StorageQuotaExceeded, match="twice the limit"):
        scene.personal(scene.student, "More", size_gib=1)
    world.outage(hours=72)
    assert api.patch(url, {"size_gib": 21}).status_code == 200


def test_a_groups_quota_counts_everything_in_it(world, scene):
    Policy.objects.create(scope="group", group=world.group, max_group_storage_gib=30)
    scene.of_group(), scene.personal(scene.student), world.start(scene.lead)
    assert scene.ask_for(scene.student, workspace_gib=1).json()["error"]["details"]["quota"] == "group_storage"
    assert scene.ask_for(world.person("other", group=world.new_group("Speech"))).status_code == 201
    with pytest.raises(ValidationError):
        audit.create(Policy(scope="user", user=scene.student, max_group_storage_gib=99), actor=None)


def test_a_paused_session_expires_after_two_warnings_and_can_be_restored(world, scene):
    world.limit(max_paused_seconds=30 * 86400)
    session, seen = world.ask("pause", world.start(scene.student)), []
    for days in (22, 1, 5, 1, 0.99, 0.01):
        scene.sweep(days=days)
        seen.append((len(scene.news_for(scene.student)), state(session)))
    assert seen == [(0, "paused"), (1, "paused"), (1, "paused"), (2, "paused"), (2, "paused"), (2, "terminated")]

    world.api(scene.student).post(f"/api/v1/sessions/{session.pk}/restore")
    scene.sweep(days=1)
    assert (state(session), fresh(session).expires_at) == ("paused", None)


def test_an_overdue_expiry_still_gives_full_notice_and_a_kinder_policy_calls_it_off(world, scene):
    session = world.ask("pause", world.start(scene.student))
    world.limit(max_paused_seconds=30 * 86400)
    scene.sweep(days=100)
    scene.sweep(days=100)
    assert (state(session), fresh(session).expires_at) == ("paused", timezone.now() + timedelta(days=1))

    world.limit(max_paused_seconds=0)
    scene.sweep(days=2)
    assert (state(session), fresh(session).expires_at) == ("paused", None)


def test_a_cluster_is_deregistered_only_once_its_volumes_are_deleted_and_past_their_grace_period(world, scene):
    volume = used_once(scene)
    Cluster.objects.update(kubeconfig_reference=secret_store.put("kubeconfig"))
    with pytest.raises(InUse, match="volumes to delete first: Mine"):
        deregistration.deregister(fresh(world.cluster), actor=world.admin)
    volumes.delete(volume, actor=scene.student)
    world.outage(hours=71)
    with pytest.raises(InUse, match=r"can still be restored.*Mine"):
        deregistration.deregister(fresh(world.cluster), actor=world.admin)
    world.outage(hours=1)
    volumes.delete(scene.personal(scene.student, "Never used"), actor=scene.student)
    deregistration.deregister(fresh(world.cluster), actor=world.admin)
    world.run_task("tidy")
    assert (world.lab.volumes, fresh(world.cluster).kubeconfig_reference) == ({}, "")


def test_deleting_the_only_node_of_a_volume_takes_confirmation(world, scene):
    used_once(scene, on="node-local")
    world.set_nodes()
    with pytest.raises(maintenance.WorkspacesOnNode, match="Mine"):
        maintenance.delete_node(Node.objects.get(), actor=world.admin)


def test_a_group_cannot_be_deleted_until_its_volumes_are_erased(world, scene):
    group, api = world.new_group("Brief"), world.api(world.admin)
    volume = scene.personal(world.admin, group=group, personal=False)
    scene.registered(groups=[group.pk])
    volumes.delete(volume, actor=world.admin)
    assert error_of(api.delete(f"/api/v1/groups/{group.pk}")) == "in_use"
    scene.sweep(hours=72)
    assert api.delete(f"/api/v1/groups/{group.pk}").status_code == 204


def test_a_former_member_can_delete_their_volume_and_restore_only_their_session(world, scene):
    volume, api = used_once(scene), world.api(scene.student)
    scene.student.memberships.all().delete()
    answers = [api.patch(url_of(volume), {"size_gib": 11}), api.post(f"{url_of(volume)}/share")]
    answers += [api.delete(url_of(volume)), api.post(f"{url_of(volume)}/restore")]
    answers += [api.post(f"/api/v1/sessions/{scene.student.sessions.get().pk}/restore")]
    assert [answer.status_code for answer in answers] == [403, 403, 204, 403, 200]


def test_a_former_member_can_stop_sharing_what_others_keep_mounted(world, scene):
    volume, api = scene.personal(scene.student), world.api(scene.student)
    share = scene.share(volume)
    scene.start(scene.lead, volume)
    scene.student.memberships.all().delete()
    assert error_of(api.delete(url_of(volume))) == "in_use"
    assert api.delete(f"/api/v1/volume-shares/{share.pk}").status_code == 204
    world.advance(minutes=2, step=timedelta(seconds=15))
    assert api.delete(url_of(volume)).status_code == 204
