from datetime import timedelta

import pytest
from django.utils import timezone

from apps.audit.models import AuditEntry
from apps.sessions.lessons.models import ClassMessage, ClassStart, Hand
from apps.sessions.lessons.services import pauses
from apps.sessions.usage.models import UsageReading
from tests.bookings.helpers import notices
from tests.lessons.helpers import (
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
from tests.pages.reading import MARKUP, Page, count_queries, visit
from tests.support.world import state

pytestmark = pytest.mark.embedded


@pytest.fixture
def path(world):
    return f"/manage/{world.group.pk}/lesson/"


def test_the_staff_see_each_student_and_nothing_of_their_other_credit_or_work(world, lead, template, path):
    ada, ben = student(world, "ada", from_group=12, own=777), student(world, "ben", from_group=0)
    elsewhere = world.new_group("Secret project")
    ada.memberships.create(group=elsewhere)
    world.start(ada, name="elsewhere", group=elsewhere)
    run, now = open_link(world, template, ada).runs.get(), timezone.now()
    for age, percent in [(60, 5), (10, 83)]:
        UsageReading.objects.create(run=run, since=now, until=now - timedelta(seconds=age), gpu_percent=percent)
    connect(world, ada, run.session)
    run.visits.update(entered_at=now)
    for user, question in [(ben, MARKUP), (ada, "first"), (ben, f"Still {MARKUP}")]:
        world.clock.shift(timedelta(seconds=1))
        call(world, user, "hand", "put", question=question)

    first, second = call(world, lead, "students", "get").data["results"]
    page = visit(world.signed_in(lead), path)

    assert (first["presence"], first["credit"], first["hand"]["question"]) == ("in_session", "12.000000", "first")
    assert [(each["name"], each["state"], each["gpu_percent"]) for each in first["sessions"]] == [
        ("Week 1", "running", 83)
    ]
    assert (second["presence"], second["credit"], second["sessions"]) == ("never_signed_in", "0.000000", [])
    assert [each for each in page.values_of("id") if each.startswith("hand-")] == [f"hand-{ben.pk}", f"hand-{ada.pk}"]
    assert ("83%" in page, "elsewhere" in page, "777" in page, "789" in page) == (True, False, False, False)
    assert call(world, ada, "me", "get").data["hands_ahead"] == 1

    world.signed_in(lead).post(f"{path}lower-hand/", {"student": ben.pk})
    assert call(world, ada, "me", "get").data["hands_ahead"] == 0
    world.clock.shift(timedelta(hours=4))
    later = call(world, lead, "students", "get").data["results"][0]
    assert (later["hand"], later["sessions"][0]["gpu_percent"]) == (None, None)
    world.run_task("tidy_classes")
    assert not Hand.objects.exists()


def test_the_page_takes_no_more_queries_for_more_students(world, lead, path):
    template, browser, counts = new_template(world, staff_may_enter=True), world.signed_in(lead), []
    book_lesson(world, lead, template, day=2)
    for names in (["a"], ["b", "c", "d"]):
        for name in names:
            student(world, f"poor-{name}", from_group=0)
            open_link(world, template, user := student(world, name))
            call(world, user, "hand", "put")
        call(world, lead, "start", template=template.pk, everyone=True)
        sweep(world)
        counts.append(count_queries(browser, path))

    assert counts[0] == counts[1]


def test_starting_and_pausing_say_what_happened_to_whom(world, lead, template, path):
    ada, ben, cat, dan = (student(world, name) for name in ("ada", "ben", "cat", "dan"))
    open_link(world, template, ada)
    own = open_link(world, template, lead)
    browser, ticks = world.signed_in(lead), {"student": [ada.pk, ben.pk], "template": template.pk}
    job = {"command": ["sleep", "1000"], "name": "long"}
    assert world.api(dan).post("/api/v1/jobs", job, format="json").status_code == 201

    for _ in range(2):  # A double click.
        browser.post(path, ticks | {"action": "start ticked", "submission_key": "once"})
    sweep(world)
    assert (start_report(world, lead), ClassStart.objects.count()) == (({"started": 1, "already_running": 1}, {}), 1)
    assert session_of(cat) is None

    assert "Pause 2 sessions?" in Page(browser.post(path, {"action": "pause all"}))
    assert state(session_of(ada)) == "running"
    page = Page(browser.post(path, {"action": "pause all", "confirmed": ""}, follow=True))
    world.settle()
    assert "Paused 2 sessions." in page
    assert f"(cat@example.org): {pauses.NOTHING_RUNNING}" in page
    assert f"(dan@example.org): {pauses.RUNS_A_JOB}" in page
    assert [state(session_of(each)) for each in (ada, ben, dan)] == ["paused", "paused", "running"]
    assert state(own) == "running"
    assert AuditEntry.objects.get(action="class.pause").after == {"students": 4, "sessions paused": 2}


def test_a_start_by_hand_is_paused_if_nobody_comes_unless_a_lesson_takes_it_over(world, lead, template):
    ada = student(world, "ada")
    call(world, lead, "start", template="Week 1", students=["ADA@example.org"])
    sweep(world)
    live_until(world, "09:15")
    assert state(session_of(ada)) == "paused"

    book_lesson(world, lead, template, "09:30", "10:30")
    call(world, lead, "start", template="Week 1", everyone=True)
    sweep(world)
    skip_to(world, "09:25")
    live_until(world, "09:40")
    assert state(session_of(ada)) == "running"
    live_until(world, "09:45")
    assert state(session_of(ada)) == "paused"


def test_nobody_ticked_is_nobody_and_a_stranger_stops_it_all(world, lead, template, path):
    ada, outsider = student(world, "ada"), world.person("outsider", group=world.new_group("Other"))

    page = Page(world.signed_in(lead).post(path, {"action": "message ticked", "text": "Half a thought"}))

    assert "Choose at least one student." in page
    assert "Half a thought" in page
    assert call(world, lead, "message", text="Hi").status_code == 400
    assert call(world, lead, "pause", students=[]).status_code == 400
    assert call(world, lead, "message", text="Hi", students=[ada.pk, outsider.pk]).status_code == 400
    assert call(world, lead, "message", text="x" * 2001, everyone=True).status_code == 400
    theirs = new_template(world, group=outsider.memberships.get().group)
    assert call(world, world.admin, "start", template=theirs.pk, everyone=True).status_code == 400
    assert (ClassMessage.objects.exists(), ClassStart.objects.exists()) == (False, False)


def test_a_message_is_on_the_sessions_page_and_in_the_inbox_of_those_it_is_for(world, lead, template):
    ada, ben = student(world, "ada"), student(world, "ben")
    page_of = {user: open_link(world, template, user).get_absolute_url() for user in (ada, ben)}

    assert call(world, lead, "message", text=f"Use {MARKUP}", students=[ada.pk]).data == {"students": 1}

    assert f"Use {MARKUP}" in visit(world.signed_in(ada), page_of[ada])
    browser = world.signed_in(ben)
    assert f"Use {MARKUP}" not in visit(browser, page_of[ben])
    assert [each.email_due_at for each in notices(ada, "Message from")] == [None]
    raised = browser.post(f"/classes/{world.group.pk}/hand/", {"question": "Why?", "next": page_of[ben]}, follow=True)
    assert "Your hand is raised, and you are next." in Page(raised)
    assert call(world, lead, "lower-hands", everyone=True).data == {"students": 1}
