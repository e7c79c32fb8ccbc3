from datetime import timedelta

import pytest
from django.urls import reverse

from apps.accounts.models import Role
from apps.runtimes.protocol import Rejected
from apps.runtimes.volumes import ExistingClaim, NfsExport, SourceReport
from apps.storage.models import Volume
from tests.storage.scene import error_of
from tests.support.world import fresh, state

pytestmark = pytest.mark.embedded


def test_chosen_groups_can_read_it_and_see_neither_each_other_nor_the_server(world, scene):
    other = world.new_group("Speech")
    volume, api = scene.registered(groups=[world.group.pk, other.pk]), world.api(scene.lead)
    theirs = scene.start(world.person("outsider", group=other), volume, name="their work")

    assert scene.mounted_in(theirs) == scene.mounted_in(scene.start(scene.student, volume)) == {"images": True}
    assert world.lab.created[-1].volumes[0].source == NfsExport("nfs.example.org", "/images")
    assert scene.ask_for(world.person("third", group=world.new_group("Robots")), volume).status_code == 400
    answers = [api.get(f"/api/v1/{name}") for name in ("volumes", "volume-shares", "volume-grants", "audit-log")]
    seen = b"".join(each.content for each in [*answers, world.signed_in(scene.lead).get(volume.get_absolute_url())])
    assert [
        word for word in (other.pk, "Speech", "outsider", "their work", "nfs.example") if word.encode() in seen
    ] == []


def test_admins_share_only_within_their_scope_and_what_was_granted(world, scene):
    volume, dean = (
        scene.registered(groups=[], organizations=[world.organization.pk]),
        world.person("dean", role=Role.ORG_ADMIN),
    )
    url, ours = f"/api/v1/volumes/{volume.pk}/share", {"group": world.group.pk}
    assert scene.ask_for(scene.student, volume).status_code == 400

    assert error_of(world.api(dean).post(url, ours | {"writable": True})) == "not_granted"
    assert error_of(world.api(world.admin).post(url, {"group": world.new_group("Elsewhere").pk})) == "not_granted"
    assert world.api(dean).post(url, ours | {"emails": ["Student@example.org"]}).status_code == 200
    assert world.api(scene.student).post(url, ours).status_code == 403
    assert scene.mounted_in(scene.start(scene.student, volume)) == {"images": True}


def test_narrowing_a_grant_narrows_what_was_shared(world, scene):
    volume, api = scene.registered(writable=True), world.api(world.admin)
    world.api(scene.lead).post(f"/api/v1/volumes/{volume.pk}/share", {"group": world.group.pk, "writable": True})
    session, grant = scene.start(scene.student, volume), f"/api/v1/volume-grants/{volume.grants.get().pk}"
    assert scene.mounted_in(session) == {"images": False}

    api.patch(grant, {"writable": False})
    assert (scene.mounted_in(world.ask("restart", session)), volume.shares.get().writable) == ({"images": True}, False)
    api.delete(grant)
    assert (scene.mounted_in(world.ask("restart", session)), volume.shares.count()) == ({}, 0)


def test_a_revoked_groups_claim_goes_once_its_sessions_let_go_and_other_groups_keep_theirs(world, scene):
    other = world.new_group("Speech")
    volume = scene.registered(groups=[world.group.pk, other.pk])
    ours, theirs = scene.start(scene.student, volume), scene.start(world.person("outsider", group=other), volume)
    world.ask("pause", theirs)
    world.api(world.admin).delete(f"/api/v1/volume-grants/{volume.grants.get(group=world.group).pk}")
    scene.sweep()
    assert {ref.namespace for ref in world.lab.volumes} == {ours.namespace, theirs.namespace}

    world.advance(minutes=2, step=timedelta(seconds=15))
    scene.sweep()
    assert (state(ours), {ref.namespace for ref in world.lab.volumes}) == ("paused", {theirs.namespace})
    assert (fresh(volume).revoked_at, fresh(volume).deleted_at) == (None, None)


def test_a_claim_outlives_the_nodes_that_could_mount_it_when_it_was_registered(world, scene):
    world.lab.source_report = SourceReport(can_be_written=True, nodes=frozenset())
    assert error_of(scene.register(claim="data/sets")) == "unusable_source"
    world.lab.source_report = SourceReport(can_be_written=True, nodes=frozenset({"replaced"}))
    volume = scene.registered(claim="data/sets")
    world.lab.source_report = SourceReport(can_be_written=True, nodes=frozenset({"node1"}))
    world.run_task("tidy")
    assert scene.mounted_in(scene.start(scene.student, volume)) == {"images": True}


def test_what_kubernetes_would_re_own_is_registered_only_for_reading(world, scene):
    world.lab.source_report = SourceReport(can_be_written=False)
    assert error_of(scene.register(claim="data/sets", writable=True)) == "unusable_source"
    assert scene.registered(claim="data/sets").source == ExistingClaim("data", "sets")
    assert error_of(scene.register(claim="data/sets", name="Again")) == "name_taken"


@pytest.mark.parametrize(
    "source",
    [
        {"nfs_export": "nfs.example.org"},
        {"nfs_export": "-o x:/a"},
        {"nfs_export": ""},
        {"claim": "data/../secrets"},
        {"claim": "data/sets", "nfs_export": "nfs.example.org:/a"},
    ],
)
def test_a_malformed_source_is_refused(scene, source):
    assert (scene.register(**source).status_code, Volume.objects.count()) == (400, 0)


def test_the_admin_registers_one_and_shows_the_clusters_refusal(world, scene):
    form = {"answered": "yes", "name": "Sets", "cluster": world.cluster.pk, "claim": "data/sets"}
    browser, url = world.signed_in(world.admin), reverse("admin:storage_volume_add")
    world.lab.volume_error = Rejected("The cluster has no claim data/sets.")
    assert "has no claim" in browser.post(url, form).content.decode()
    world.lab.volume_error = None
    browser.post(url, form | {"groups": [world.group.pk]})
    assert Volume.objects.visible_to(scene.student).get().claim == "data/sets"


def test_deleting_a_group_in_the_admin_takes_its_grants_and_shares_along(world, scene):
    group = world.new_group("Brief")
    volume = scene.registered(groups=[group.pk])
    world.signed_in(world.admin).post(reverse("admin:accounts_group_delete", args=[group.pk]), {"post": "yes"})
    assert (volume.grants.count(), volume.shares.count()) == (0, 0)
