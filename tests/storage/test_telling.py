"""A volume's pages, and those of the sessions that ask for it, agree with what then happens."""

import pytest
from django.urls import reverse

from apps.accounts.models import Role
from apps.storage.services import sharing, volumes
from tests.pages.reading import count_queries, visit
from tests.pages.work import submit
from tests.support.world import state

pytestmark = [pytest.mark.quick, pytest.mark.embedded]


def test_an_owner_sees_that_others_have_it_mounted_and_is_not_offered_to_delete_it(world, scene, alice):
    scene.share(volume := scene.personal(alice), scene.student)
    session, client = scene.start(scene.student, volume, name="private"), world.signed_in(alice)
    deletion = reverse("delete_volume", args=[volume.pk])
    page = visit(client, volume.get_absolute_url())
    assert "1 session of other people" in page
    assert ("No session" in page, "private" in page, deletion in page.values_of("href")) == (False, False, False)
    assert "confirmation" not in visit(client, deletion, follow=True).values_of("id")

    world.ask("pause", session)
    assert deletion in visit(client, volume.get_absolute_url()).values_of("href")
    assert "1 session will start without it" in visit(client, deletion)


def test_unsharing_counts_only_those_who_have_it_by_no_other_right(world, scene, alice):
    volume, third = scene.of_group(), world.person("third", role=Role.MEMBER)
    share, _kept = scene.share(volume), scene.share(volume, third)
    running = [scene.start(user, volume) for user in (scene.student, third, scene.lead)]
    paused = world.ask("pause", scene.start(alice, volume))
    world.start(world.person("hog"), count=2)
    job = submit(world, alice, volumes=[volume.pk], gpu={"offering": world.a100.pk, "count": 1})
    client, path = world.signed_in(scene.lead), reverse("unshare_volume", args=[share.pk])

    page = visit(client, path)
    assert all(words in page for words in ("1 running session will", "1 waiting job will fail", "1 session will start"))
    client.post(path)
    world.advance(minutes=1)
    world.advance(minutes=1)
    scene.sweep()
    world.settle()
    assert [*map(state, running), state(job)] == ["paused", "running", "running", "failed"]
    assert scene.mounted_in(world.ask("resume", paused)) == {}


def test_a_paused_session_says_that_it_will_start_without_what_was_unshared(world, scene, alice):
    share = scene.share(volume := scene.personal(alice), scene.student)
    session, client = world.ask("pause", scene.start(scene.student, volume)), world.signed_in(scene.student)
    assert "Read-only, at its next start" in visit(client, session.get_absolute_url())

    sharing.unshare(share, actor=alice)
    world.limit(max_storage_gib=1)  # Which a resume does not ask about either.
    page = visit(client, session.get_absolute_url())
    assert ("No longer shared, so it starts without it" in page, "next start" in page) == (True, False)
    assert f"resume-{session.pk}" in page.values_of("id")
    assert "Starts now" in visit(client, reverse("resize_session", args=[session.pk]))


def test_the_api_marks_what_a_session_has_lost_without_a_query_for_each(world, scene, alice):
    common, own, api = scene.of_group(), scene.personal(alice), world.api(world.admin)
    share = scene.share(common)
    world.ask("pause", scene.start(scene.lead, common))
    api.get("/api/v1/sessions")  # A token's first use is recorded.
    queries = count_queries(api, "/api/v1/sessions")
    world.ask("pause", scene.start(scene.student, common))
    world.ask("pause", scene.start(alice, common, own))

    def lost():
        rows = api.get("/api/v1/sessions").json()["results"]
        return {(row["owner"], each["volume"]) for row in rows for each in row["volume_paths"] if each["is_lost"]}

    assert lost() == set()
    sharing.unshare(share, actor=scene.lead)
    volumes.delete(own, actor=alice)
    assert lost() == {(scene.student.pk, common.pk), (alice.pk, common.pk), (alice.pk, own.pk)}
    assert count_queries(api, "/api/v1/sessions") == queries


def test_restore_is_offered_only_where_it_would_be_done(world, scene, alice):
    volumes.delete(volume := scene.personal(alice), actor=alice)
    client, restoring = world.signed_in(alice), reverse("restore_volume", args=[volume.pk])

    def offers():
        paths = reverse("volumes"), volume.get_absolute_url()
        return [restoring in visit(client, path).values_of("action") for path in paths]

    assert offers() == [True, True]
    world.limit(max_storage_gib=9)
    assert offers() == [False, False]
    assert "Your limit for storage is 9 GiB" in visit(client, volume.get_absolute_url())
    world.limit(max_storage_gib=10)
    alice.memberships.all().delete()
    assert offers() == [False, False]
