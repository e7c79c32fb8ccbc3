"""Erasing a deleted volume without waiting for its grace period."""

from io import StringIO

import pytest
from django.core.management import call_command
from django.urls import reverse

from apps.core import secret_store
from apps.core.errors import Forbidden
from apps.fleet.models import Cluster
from apps.storage.models import Volume
from apps.storage.services import volumes
from tests.pages.reading import visit
from tests.support.world import fresh

pytestmark = [pytest.mark.embedded, pytest.mark.quick]


@pytest.fixture
def deleted(world, scene):
    """A student's volume that has files, and the session that wrote them, both of which can still be restored."""
    volume = scene.personal(scene.student)
    world.ask("terminate", scene.start(scene.student, volume, name="draft"))
    volumes.delete(volume, actor=scene.student)
    assert world.lab.volumes
    return fresh(volume)


def test_its_owner_erases_it_from_its_page(world, scene, deleted):
    browser, erase = world.signed_in(scene.student), reverse("erase_volume", args=[deleted.pk])
    assert "Erase now" in visit(browser, deleted.get_absolute_url())
    assert "This cannot be undone" in visit(browser, erase)
    assert fresh(deleted).can_restore

    browser.post(erase)
    scene.sweep()

    assert (world.lab.volumes, Volume.objects.kept().count()) == ({}, 0)


def test_a_super_admin_can_and_the_owner_is_told_but_the_groups_admin_cannot(world, scene, deleted):
    with pytest.raises(Forbidden, match="Only its owner"):
        volumes.erase(deleted, actor=scene.lead)

    assert world.api(world.admin).post(f"/api/v1/volumes/{deleted.pk}/erase").status_code == 204
    scene.sweep()

    assert world.lab.volumes == {}
    assert scene.news_for(scene.student)[-1] == "The volume “Mine” can no longer be restored"


def test_a_volume_that_is_not_deleted_is_not_erased(world, scene):
    volume = scene.personal(scene.student)

    response = world.api(scene.student).post(f"/api/v1/volumes/{volume.pk}/erase")

    assert (response.status_code, fresh(volume).purge_due_at) == (409, None)


def test_deregistering_names_every_blocker_at_once(world, scene, deleted):
    live = scene.personal(scene.student, "Kept")
    world.start(scene.student, name="thesis")

    error = world.api(world.admin).delete(f"/api/v1/clusters/{world.cluster.pk}").json()["error"]

    assert [name for name in ("thesis", "Kept", "draft", "Mine") if name not in error["message"]] == []
    assert (error["details"]["volumes"], len(error["details"]["workspaces"])) == ([live.pk, deleted.pk], 2)


def test_deregistering_erases_it_only_when_told_to(world, scene, deleted):
    Cluster.objects.update(kubeconfig_reference=secret_store.put("kubeconfig"))
    refused = world.api(world.admin).delete(f"/api/v1/clusters/{world.cluster.pk}?erase_workspaces=true")
    assert (refused.status_code, fresh(deleted).can_restore) == (409, True)

    call_command("cluster", "deregister", "lab", "--erase-workspaces", "--erase-volumes", stdout=StringIO())
    world.run_task("tidy")

    assert world.lab.volumes == {}
    assert "can no longer be restored" in scene.news_for(scene.student)[-1]
