"""The calendar, the form and the feed."""

import re
from urllib.parse import urlsplit

import icalendar
import pytest
from django.test import Client

from apps.accounts.models import Organization, User
from apps.sessions.bookings.models import CalendarFeed
from tests.bookings.helpers import at, book, cancel
from tests.support.forms import OpenForm
from tests.support.world import state

pytestmark = pytest.mark.embedded


def cells(browser, week):
    """By hour, and then by day of the week."""
    return [row for _, row in browser.get(f"/bookings/?week={week}").context["hours"]]


def test_the_calendar_shows_what_is_free_and_names_only_what_its_reader_may_see(world, alice, bob):
    book(world, alice, "10:30", "12:00", name="<b>Thesis</b>")
    book(world, bob, "11:00", "12:00", share=0.75, name="Secret project")
    browser = world.signed_in(alice)

    page, monday = browser.get("/bookings/?week=2030-03-13").text, [row[0] for row in cells(browser, "2030-03-13")]

    assert [cell.free_milli for cell in monday[9:13]] == [2000, 1000, 250, 2000]
    assert "&lt;b&gt;Thesis" in page
    assert not re.search("Secret|bob@|Robotics|<b>", page)
    assert [row[6].tone for row in cells(browser, "nonsense")[8:10]] == ["past", "all"]
    assert browser.get("/bookings/?week=9999-12-31&group=x&offering=y").status_code == 200


def test_the_calendar_keeps_to_the_clock_on_the_day_that_it_changes(world, alice):
    Organization.objects.update(time_zone="Europe/Berlin")
    book(world, alice, starts_at="2030-03-31T03:00", ends_at="2030-03-31T04:00")

    sunday = [row[6] for row in cells(world.signed_in(alice), "2030-03-31")]

    assert [cell and cell.free_milli for cell in sunday[1:5]] == [2000, None, 1000, 2000]


def test_the_form_shows_the_price_offers_a_way_round_what_is_taken_and_books_once(world, lead, alice, bob):
    book(world, bob, day=9, count=2)
    browser = world.signed_in(lead)
    form = OpenForm(browser, cells(browser, "2030-03-12")[10][1].url, having="seats")
    assert (form.answers["starts_at"], form.answers["ends_at"]) == (["2030-03-12T10:00"], ["2030-03-12T12:00"])

    assert "A booking ends from" in form.save(ends_at="2030-03-12T09:00").response.text
    form = form.save(name="Deep learning", audience="group", size="0.25", seats=8, weeks=3)
    form = form.save(skip_taken=form.response.context["taken"])
    assert "16.50 credits" in form.response.text
    [checked] = re.findall(r'name="book" value="(\w+)"', form.response.text)
    changed = form.save(seats=4, book=checked).response
    assert ("you changed the form after checking it" in changed.text, changed.context["drafts"][0].seats) == (True, 4)
    assert not lead.bookings.exists()
    assert form.save(book=checked) is form.save(book=checked) is None
    assert [(each.starts_at, each.is_shared) for each in lead.bookings.order_by("starts_at")] == [
        (at("10:00", 2), True),
        (at("10:00", 16), True),
    ]

    single = OpenForm(world.signed_in(alice), "/bookings/new/?starts_at=2030-03-12T11:00", having="seats").save()
    assert single.save(nearest=single.response.context["nearest"]).save(book="") is None
    assert alice.bookings.get().starts_at == at("12:00", 2)
    first = lead.bookings.earliest("starts_at")
    assert OpenForm(browser, f"/bookings/{first.pk}/cancel/", having="following").save(following="on") is None
    assert {state(each) for each in lead.bookings.all()} == {"cancelled"}


def test_a_new_session_is_suggested_at_the_size_of_an_open_booking(world, lead, alice):
    book(world, lead, "09:10", "10:00", day=0, share=0.5, seats=4, group=world.group.pk)

    answers = OpenForm(world.signed_in(alice), "/sessions/new/", having="share").answers

    assert (answers["gpu"], answers["share"], answers["offering"]) == (["share"], ["0.5"], [world.a100.pk])


def test_the_feed_has_its_readers_bookings_and_ends_with_their_sign_ins(world, alice, lead, bob):
    name = "Lab; week 1, “A”\\B\\N " + "long " * 15 + "name"
    shared = book(world, lead, group=world.group.pk, name=name)
    book(world, bob, name="Secret project")
    book(world, lead, day=2, name="Private")
    cancel(world, alice, book(world, alice, day=3))

    def address():
        return urlsplit(world.api(alice).post("/api/v1/bookings/feed").data["url"]).path

    old, path = address(), address()
    answer = Client().get(path)

    assert answer["Content-Type"] == "text/calendar; charset=utf-8"
    (event,) = icalendar.Calendar.from_ical(answer.content).walk("VEVENT")
    assert (event["uid"], event.start, event.end) == (f"{shared.pk}@gshare", at("10:00"), at("12:00"))
    assert "SUMMARY:Lab\\; week 1\\, “A”\\\\B\\\\N long" in answer.content.decode()
    assert event["summary"] == name
    assert path.split("/")[2] not in str(list(CalendarFeed.objects.values()))
    assert Client().get(old).status_code == 404
    User.objects.filter(pk=alice.pk).update(times_reset=1)
    assert Client().get(path).status_code == 404
