from datetime import date

import pytest

from apps.accounts.models import Membership
from apps.catalog.models import Image
from apps.fleet import runtimes
from apps.people.services import terms
from apps.runtimes.kubernetes.image_pulls import Puller
from apps.sessions.bookings.models import Booking
from apps.sessions.lessons import rules
from apps.sessions.lessons.models import ClassStart
from apps.sessions.lessons.services import pauses, starts
from apps.sessions.models import Run
from apps.sessions.services import lifecycle
from tests.bookings.helpers import cards_of, cards_under, notices
from tests.credits.helpers import left
from tests.lessons.helpers import (
    ask_to_book,
    book_lesson,
    call,
    connect,
    live_until,
    new_template,
    open_link,
    session_of,
    skip_to,
    start_report,
    student,
    sweep,
)
from tests.pages.reading import Page, submit, visit
from tests.sessions.idle.scene import Scene
from tests.support.fake_cluster import node
from tests.support.world import fresh, micros, state, wallet


def test_a_lesson_starts_everyone_once_pauses_who_stays_away_and_winds_up(world, lead, template):
    ada, ben, cat = (student(world, name, own=50) for name in ("ada", "ben", "cat"))
    booking = book_lesson(world, lead, template, "09:30", "10:00", weeks=2)

    assert (booking.seats, booking.gpu, booking.is_shared) == (3, template.gpu, True)
    assert rules.WHO_PAYS in notices(ben, "is booked")[0].body
    skip_to(world, "09:24")
    assert session_of(ada) is None
    live_until(world, "09:25")
    sweep(world)
    assert [state(session_of(each)) for each in (ada, ben, cat)] == ["running"] * 3
    assert cards_under(session_of(ada)) <= cards_of(booking)
    assert (ClassStart.objects.count(), Run.objects.count()) == (1, 3)

    connect(world, ada, session_of(ada))
    open_link(world, template, cat)
    live_until(world, "09:45")
    assert [state(session_of(each)) for each in (ada, ben, cat)] == ["running", "paused", "running"]
    assert start_report(world, lead) == ({"started": 2, "absent": 1}, {})
    cost = session_of(ben).cost_micros
    assert (cost, micros(left(ben, world.group))) == (micros(1) // 3, micros(10) - cost)  # 20 minutes.

    live_until(world, "10:00")
    assert call(world, ada, "me", "get").data["pause"]["cause"] == "lesson_over"
    assert len(notices(cat, "will pause")) == 1
    assert call(world, ada, "keep-running").data["pause"] is None
    live_until(world, "10:10")
    assert [state(session_of(each)) for each in (ada, cat)] == ["running", "paused"]

    same = session_of(ben)
    world.ask("pause", session_of(ada))
    skip_to(world, "09:25", day=7)
    assert (session_of(ben), state(same)) == (same, "running")


@pytest.mark.embedded
def test_each_refusal_is_shown_stalls_nobody_and_spends_no_private_credit(world, lead, template):
    rich = student(world, "a-rich", from_group=0.5, own=777)  # It would cover the hold, but not the wait too.
    student(world, "b-poor", from_group=0)
    stranger, shy, busy = (student(world, name) for name in ("c-stranger", "d-shy", "e-busy"))
    *fine, late = (student(world, name) for name in ("f", "g", "h"))
    Membership.objects.filter(user=stranger).update(awaits_consent=True)
    call(world, shy, "me", "put", start_for_me=False)
    world.start(busy, share=0.1)
    book_lesson(world, lead, template, seats=2)

    skip_to(world, "09:25")

    assert start_report(world, lead) == (
        {"started": 2, "refused": 6},
        {
            "a-rich": starts.TOO_LITTLE_CREDIT,
            "b-poor": starts.TOO_LITTLE_CREDIT,
            "c-stranger": starts.NOT_JOINED,
            "d-shy": starts.OPTED_OUT,
            "e-busy": starts.RUNS_ANOTHER,
            "h": starts.NO_SEAT,
        },
    )
    assert [state(session_of(each)) for each in fine] == ["running", "running"]
    assert (session_of(rich), session_of(late), wallet(rich).held_micros) == (None, None, 0)
    page = visit(world.signed_in(lead), f"/manage/{world.group.pk}/lesson/")
    assert "2 started, 6 not started" in page
    assert f"Not started: {starts.OPTED_OUT}" in page


@pytest.mark.embedded
def test_a_lesson_that_nobody_comes_to_is_released_and_one_that_somebody_came_to_is_not(world, lead, template):
    ada = student(world, "ada")
    student(world, "ben")
    deserted = book_lesson(world, lead, template, weeks=2)

    skip_to(world, "09:25")
    live_until(world, "10:00")
    assert fresh(deserted).state == "released"

    skip_to(world, "09:25", day=7)
    connect(world, ada, session_of(ada))
    live_until(world, "09:35", day=7)
    world.ask("pause", session_of(ada))
    live_until(world, "10:00", day=7)
    assert Booking.objects.exclude(pk=deserted.pk).get().state == "open"


@pytest.mark.embedded
def test_an_outage_costs_an_absent_student_no_more_than_they_were_told(world, lead, template):
    ada = student(world, "ada")
    book_lesson(world, lead, template)
    skip_to(world, "09:25")

    skip_to(world, "14:00")

    assert (state(session_of(ada)), wallet(ada).balance_micros) == ("paused", micros(10) - micros(1) // 3)


@pytest.mark.embedded
def test_a_double_period_is_paused_at_its_end_and_what_ran_before_it_goes_on(world, lead, template):
    early, ada = student(world, "early"), student(world, "ada")
    open_link(world, template, early)
    book_lesson(world, lead, template, "09:30", "09:50")
    book_lesson(world, lead, template, "09:50", "10:10")
    skip_to(world, "09:25")
    connect(world, ada, session_of(ada))

    live_until(world, "10:05")
    assert (state(session_of(ada)), notices(ada, "will pause")) == ("running", [])
    live_until(world, "10:20")
    assert (state(session_of(early)), state(session_of(ada))) == ("running", "paused")


@pytest.mark.embedded
def test_a_lead_puts_off_the_last_pause_as_far_as_the_groups_credit_pays(world, lead, template):
    ada, ben = student(world, "ada"), student(world, "ben", from_group=0.75, own=50)
    book_lesson(world, lead, template, "09:30", "09:45")
    skip_to(world, "09:25")
    for each in (ada, ben):
        connect(world, each, session_of(each))
    assert call(world, lead, "put-off-pause").status_code == 409

    live_until(world, "09:50")
    browser, path = world.signed_in(lead), f"/manage/{world.group.pk}/lesson/"
    assert "2 sessions pause from 09:55" in visit(browser, path)
    page = Page(browser.post(f"{path}put-off-pause/", follow=True))
    assert "Put off the pause of 1 session." in page
    assert pauses.CREDIT_ENDS in page

    live_until(world, "10:15")
    assert [state(session_of(each)) for each in (ada, ben)] == ["running", "paused"]
    live_until(world, "10:20")
    assert state(session_of(ada)) == "paused"


@pytest.mark.embedded
def test_whoever_is_started_by_the_staff_learns_the_price_and_that_it_has_risen(world, lead, template):
    ada, ben = student(world, "ada"), student(world, "ben")
    world.ask("pause", open_link(world, template, ada))
    world.api(lead).patch(f"/api/v1/templates/{template.pk}", {"gpu": {"share": 0.5}}, format="json")

    call(world, lead, "start", template=template.pk, everyone=True)
    sweep(world)

    assert "costs 2.00 credits/h." in notices(ada, "costs more now")[0].body
    assert notices(ben, "costs more now") == []
    assert "It costs 2.00 credits/h" in visit(world.signed_in(ben), f"/t/{template.pk}/")


@pytest.mark.embedded
def test_idleness_counts_from_when_a_student_comes(world, lead, template):
    scene = Scene(world, ada := student(world, "ada"))
    world.limit(idle_timeout_seconds=600)
    book_lesson(world, lead, template)
    skip_to(world, "09:25")

    scene.pass_time(minutes=18, every=2)
    connect(world, ada, session_of(ada))
    scene.pass_time(minutes=2, every=2)
    assert (state(session_of(ada)), notices(ada, "will ")) == ("running", [])

    scene.pass_time(minutes=4, every=2)
    assert len(notices(ada, "will ")) == 1


@pytest.mark.embedded
def test_a_cancelled_lesson_and_one_that_starts_nothing_start_nothing(world, lead, template):
    ada = student(world, "ada")
    book_lesson(world, lead, template, starts_sessions=False)
    world.api(lead).post(f"/api/v1/bookings/{book_lesson(world, lead, template).pk}/cancel")

    skip_to(world, "09:30")

    assert session_of(ada) is None


@pytest.mark.embedded
def test_only_a_lead_books_lessons_and_only_of_the_templates_size(world, lead, template):
    def refused(template, user=lead, **fields):
        answer = ask_to_book(world, user, template, **fields)
        return answer.status_code, answer.json()["error"]["message"]

    no_gpu = {"offering": None, "gpu_count": 0, "gpu_memory_milli": 0, "gpu_cores_milli": 0}
    assert refused(template, student(world, "ada"))[0] == 403
    assert "has the size of" in refused(template, gpu={"offering": "a100", "count": 1})[1]
    assert "need no booking" in refused(new_template(world, "Plain", **no_gpu))[1]
    assert "takes no booked seat" in refused(new_template(world, "Cheap", spot=True))[1]
    assert refused(new_template(world, "Mine", owner=lead))[0] == 400
    assert not Booking.objects.exists()


@pytest.mark.embedded
def test_the_form_takes_size_and_seats_from_the_template_and_shows_the_rule(world, lead, template):
    for name in ("ada", "ben"):
        student(world, name)
    browser, path = world.signed_in(lead), f"/bookings/new/?template={template.pk}"

    assert "book lessons from a template" in visit(browser, "/bookings/new/")
    assert rules.WHO_PAYS in visit(browser, path)
    assert visit(browser, path).answers.keys() >= {"starts_sessions", "pauses_sessions"}
    page = submit(browser, path, weeks="3", starts_sessions="on", book="", follow=True)

    assert "2 seats" in page.text
    assert [(each.lesson.template, each.lesson.starts_sessions) for each in Booking.objects.all()] == [
        (template, True)
    ] * 3


@pytest.mark.embedded
def test_the_booked_nodes_pull_the_lessons_image_first_whatever_the_setting(world, lead, settings, monkeypatch):
    asked = []

    def keep(_, wanted, **__):
        asked.append({name: [each.reference for each in images][:1] for name, images in wanted.items()})

    monkeypatch.setattr(Puller, "keep", keep)
    monkeypatch.setattr(runtimes, "client_for", lambda cluster: None)
    world.set_nodes(node("node1", cards=1), node("node2", cards=1))
    image = Image.objects.create(name="Torch", reference="example.org/torch:1")
    booking = book_lesson(world, lead, new_template(world, image=image))
    booked, other = sorted(world.cluster.nodes.all(), key=lambda each: each.pk not in booking.node_ids)

    world.run_task("keep_images")
    settings.PULL_IMAGES_AHEAD = False
    world.run_task("keep_images")

    first = {booked.name: [image.reference]}
    assert asked == [first | {other.name: [world.image.reference]}, first | {other.name: []}]


@pytest.mark.embedded
def test_a_lesson_after_the_end_of_the_term_is_not_announced_as_the_next(world, lead, template):
    ada = student(world, "ada")
    book_lesson(world, lead, template, day=3)
    for last_day, is_held in [(date(2030, 3, 12), False), (date(2030, 3, 13), True)]:
        terms.end_on(world.group, last_day, actor=lead)
        assert ("Next lesson" in visit(world.signed_in(ada), "/")) == is_held
        assert bool(call(world, ada, "me", "get").data["next_lesson"]) == is_held


@pytest.mark.embedded
def test_too_few_seats_are_told_to_the_lead_beforehand_and_to_the_students(world, lead, template):
    ada, _ben = student(world, "ada"), student(world, "ben")
    browser, path = world.signed_in(lead), f"/bookings/new/?template={template.pk}"
    shortage = "The lesson has 1 seat for 2 students."

    assert "The lesson has" not in Page(submit(browser, path))
    assert f"{shortage} Those without one are not started" in Page(
        submit(browser, path, seats="1", starts_sessions="on")
    )
    book_lesson(world, lead, template, seats=1)
    book_lesson(world, lead, template, seats=1, starts_sessions=False, day=1)
    book_lesson(world, lead, template, day=2)

    told = [notice.body for notice in notices(ada, "is booked")]
    for words, is_short in [
        ("before the lesson only if you get a seat.", True),
        ("gets a booked seat if one is left.", True),
        ("is started 5 min before the lesson.", False),
    ]:
        assert [shortage in body for body in told if words in body] == [is_short]


@pytest.mark.embedded
def test_a_start_leaves_alone_a_session_that_its_student_terminated(world, lead, template):
    ada, ben = student(world, "ada"), student(world, "ben")
    for owner, actor in [(ada, ada), (ben, lead)]:
        lifecycle.terminate(open_link(world, template, owner), actor=actor)
    world.settle()

    call(world, lead, "start", template=template.pk, everyone=True)
    sweep(world)

    assert start_report(world, lead) == ({"started": 1, "refused": 1}, {"ada": starts.TERMINATED})
    assert [state(session_of(each)) for each in (ada, ben)] == ["terminated", "running"]


@pytest.mark.embedded
def test_the_suggested_end_of_the_term_comes_after_the_last_lesson(world, lead, template):
    book_lesson(world, lead, template, day=1)
    assert terms.usual_last_day(world.group) == date(2030, 3, 24)

    last = book_lesson(world, lead, template, day=30)
    assert terms.usual_last_day(world.group) == date(2030, 4, 9)

    world.api(lead).post(f"/api/v1/bookings/{last.pk}/cancel")
    assert terms.usual_last_day(world.group) == date(2030, 3, 24)
