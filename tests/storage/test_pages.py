import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import reverse

from apps.sessions.models import Session
from apps.storage.models import Volume
from tests.support.world import state

pytestmark = pytest.mark.embedded


def text_of(response):
    return response.content.decode()


def test_a_lead_shares_a_volume_read_only_and_a_student_ticks_it(world, scene):
    lead, student = world.signed_in(scene.lead), world.signed_in(scene.student)
    form = {"name": "<b>Data</b>", "size_gib": 5, "storage_class": scene.storage_class().pk, "submission_key": "once"}
    for _ in range(2):
        lead.post(reverse("manage_volumes", args=[world.group.pk]), form)
    volume = Volume.objects.get(group=world.group, owner=None)
    assert "Everyone in Vision" in text_of(
        lead.post(f"{volume.get_absolute_url()}share/", {"access": "read"}, follow=True)
    )

    for name in ("volumes", "new_session"):
        page = text_of(student.get(reverse(name)))
        assert ("&lt;b&gt;Data" in page, "<b>Data" in page, "Read-only" in page) == (True, False, True)
    student.post(reverse("new_session"), {"name": "work", "gpu": "none", "volumes": [volume.pk]})
    world.settle()
    session = Session.objects.get()
    assert scene.mounted_in(session) == {"bdatab": True}
    assert "~/volumes/bdatab" in text_of(student.get(session.get_absolute_url()))


@pytest.mark.parametrize("typed", ["student@example.org; nobody@example.org", ","])
def test_sharing_with_someone_who_is_no_member_shares_nothing_and_keeps_what_was_typed(world, scene, typed):
    volume = scene.of_group()
    page = world.signed_in(scene.lead).post(
        reverse("share_volume", args=[volume.pk]), {"access": "read", "emails": typed}
    )
    assert ("not members of Vision" in text_of(page), f"{typed}</textarea>" in text_of(page)) == (True, True)
    assert not volume.shares.exists()


def test_a_paused_sessions_volumes_are_changed_and_a_terminated_one_is_restored(world, scene):
    volume, browser = scene.personal(scene.student), world.signed_in(scene.student)
    session = world.ask("terminate", scene.start(scene.student, volume))
    restore, choose = (reverse(name, args=[session.pk]) for name in ("restore_session", "session_volumes"))

    assert restore in text_of(browser.get(reverse("home"), {"show": "terminated"}))
    browser.post(restore)
    assert f'value="{volume.pk}" checked' in text_of(browser.get(choose))
    browser.post(choose)
    assert (state(session), session.volumes.count()) == ("paused", 0)


def test_lists_cost_the_same_however_long_they_are(world, scene):
    common, browser, api = scene.of_group(), world.signed_in(scene.lead), world.api(scene.lead)
    pages = [reverse("volumes"), reverse("new_session"), reverse("manage_volumes", args=[world.group.pk])]

    def cost_with_one_more(number):
        member = world.person(f"member{number}")
        scene.share(scene.personal(member)), scene.personal(scene.lead, f"own{number}"), scene.share(common, member)
        scene.start(member, common)
        with CaptureQueriesContext(connection) as queries:
            answers = [*map(browser.get, [*pages, common.get_absolute_url()])]
            answers += [api.get(f"/api/v1/{name}") for name in ("volumes", "volume-shares", "sessions")]
        assert {answer.status_code for answer in answers} == {200}
        return len(queries)

    _, second, third = map(cost_with_one_more, range(3))
    assert second == third


def test_too_many_ticks_are_refused_on_the_form(world, scene):
    ticked = [scene.personal(scene.student, f"v{number}").pk for number in range(17)]
    page = world.signed_in(scene.student).post(reverse("new_session"), {"name": "a", "gpu": "none", "volumes": ticked})
    assert ("Tick at most 16." in text_of(page), Session.objects.count()) == (True, 0)


def test_sharing_with_the_group_tells_each_member_who_did_not_have_it(world, scene):
    volume, tutor, guest = scene.of_group(), world.person("tutor"), world.person("guest", role="guest")
    scene.share(volume, tutor)

    for writable in (False, True):
        scene.share(volume, writable=writable)

    told = [scene.news_for(each) for each in (scene.student, tutor, scene.lead, guest)]
    assert told == [["The volume “Course data” was shared with you"]] * 2 + [[], []]
