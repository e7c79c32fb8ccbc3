"""A booking that is accepted is kept."""

from datetime import timedelta

import pytest
from django.utils import timezone

from apps.catalog.models import Image, Preset
from apps.fleet.models import Node
from apps.sessions.bookings.models import Booking
from apps.sessions.models import Job, Run
from apps.sessions.services import lifecycle
from tests.bookings.helpers import (
    ask,
    at,
    book,
    cancel,
    cards_of,
    cards_under,
    live_until,
    notices,
    refusal,
    skip_to,
    sweep,
)
from tests.support.fake_cluster import node
from tests.support.world import fresh, state

pytestmark = pytest.mark.embedded


def submit(world, user, **fields):
    body = {"command": ["train"], "gpu": {"offering": world.a100.pk, "count": 1}, **fields}
    answer = world.api(user).post("/api/v1/jobs", body, format="json")
    assert answer.status_code == 201, answer.data
    world.settle()
    return Job.objects.get(pk=answer.data["id"])


def told_to_leave_at(session):
    return session.runs.live().get().yield_at


def test_a_class_booked_for_ten_on_a_full_fleet_is_running_a_minute_later(world, lead, bob):
    world.clock.move_to(at("21:30", 0))
    world.set_nodes(node("node1", cards=2), node("node2", cards=2))
    world.park_here()
    notebook, stubborn = world.start(bob, count=1, name="notebook"), world.start(bob, count=1, name="stubborn")
    job, spot = submit(world, bob), submit(world, bob, spot=True)
    world.lab.parking.of(stubborn).obstacle = "It has several cards in one process."
    waiting = world.create(bob, count=1, name="waiting", cluster=world.cluster)
    world.ask("pause", waiting)
    first_runs = {each.pk: each.runs.get().pk for each in (notebook, job.session)}
    students = [world.person(f"student{index}") for index in range(8)]

    booking = book(world, lead, "10:00", "11:00", share=0.5, seats=8, group=world.group.pk, name="Deep learning")

    warned = notices(bob, "must give way")
    assert len(warned) == 3  # All but the spot job, which has known from the start.
    assert all("11 Mar 2030, 09:58:00" in each.body and "Deep learning" not in each.body for each in warned)
    skip_to(world, at("09:40"))
    live_until(world, at("09:55"))
    assert [state(each) for each in (notebook, stubborn, job.session)] == ["running"] * 3
    world.ask("resume", waiting)  # It is ahead of the class in the queue.
    live_until(world, at("10:00"), step=timedelta(minutes=1))
    sessions = [world.create(student, share=0.5) for student in students]
    live_until(world, at("10:01"))

    assert [state(each) for each in sessions] == ["running"] * 8
    assert set().union(*map(cards_under, sessions)) == cards_of(booking)
    assert [each.runs.live().get().parking for each in (notebook, job.session, spot.session)] == ["parked"] * 3
    assert (state(stubborn), stubborn.runs.get().stop_cause, state(waiting)) == ("queued", "booking", "queued")

    for session in sessions:
        lifecycle.terminate(fresh(session), actor=session.owner)
    world.settle()
    assert (state(spot.session), state(notebook)) == ("running", "resuming")  # Only spot work borrows what is unused.
    cancel(world, lead, booking)
    sweep(world)
    assert (state(notebook), state(job.session)) == ("running", "running")
    assert {each.pk: each.runs.get().pk for each in (notebook, job.session)} == first_runs


def test_running_work_is_booked_over_only_with_notice(world, alice, bob):
    running = world.start(bob, count=2)

    too_soon = ask(world, alice, "15:00", "17:00", day=0)

    assert refusal(too_soon) == (409, "slot_taken")
    error = too_soon.json()["error"]
    assert "Running work is on the cards, and it gets 12 h of notice" in error["message"]
    assert error["details"]["nearest"] == {
        "starts_at": "2030-03-10T21:15:00+00:00",
        "ends_at": "2030-03-10T23:15:00+00:00",
    }
    assert (told_to_leave_at(running), notices(bob, "give way")) == (None, [])
    book(world, alice, **error["details"]["nearest"])
    assert told_to_leave_at(running) == at("21:13", 0)


def test_a_booking_takes_free_cards_before_it_disturbs_anybody_and_parks_before_it_stops(world, alice, bob):
    world.set_nodes(node("node1", cards=1), node("node2", cards=1), node("node3", cards=1))
    world.park_here()
    sessions = [world.start(bob, count=1), world.start(bob, count=1)]
    stubborn, parkable = sorted(sessions, key=lambda each: each.runs.get().node_id)
    stubborn.runs.update(park_refusal="It has several cards in one process.", park_refused_at=timezone.now())

    book(world, alice)
    assert notices(bob, "give way") == []
    assert cards_of(book(world, alice)) == cards_under(parkable)
    assert told_to_leave_at(stubborn) is None


def test_a_booking_takes_a_parked_sessions_card_only_if_no_other_is_free(world, alice, bob):
    world.park_here()
    parked = world.start(bob, count=1)
    world.park(parked)

    assert [cards_of(book(world, alice)) == cards_under(parked) for _ in range(2)] == [False, True]


def test_the_owner_of_a_sweep_is_told_once_for_all_its_jobs(world, alice, bob):
    book(world, alice, count=2)
    body = {"command": ["train"], "gpu": {"offering": world.a100.pk, "count": 1}, "array": "0-3"}

    assert world.api(bob).post("/api/v1/sweeps", body, format="json").status_code == 201
    world.settle()

    assert list(Run.objects.values_list("yield_at", flat=True)) == [at("09:58")] * 2
    assert len(notices(bob, "must give way at 11 Mar 2030, 09:58")) == 1


def test_new_work_avoids_booked_cards_and_is_told_if_it_cannot(world, alice, bob):
    booking = book(world, alice, "15:00", "17:00", day=0)
    order = {"gpu": {"offering": world.a100.pk, "count": 1}}

    elsewhere = world.start(bob, count=1)
    quote = world.api(bob).post("/api/v1/sessions/quote", order, format="json").data
    on_them = world.create(bob, count=1)

    assert cards_under(on_them) == cards_of(booking)
    assert "give way to a booking at 10 Mar 2030, 15:00:00" in quote["reason"]
    assert (told_to_leave_at(elsewhere), told_to_leave_at(on_them)) == (None, at("14:58", 0))
    cancel(world, alice, booking)
    assert told_to_leave_at(on_them) is None
    assert len(notices(bob, "must give way")) == len(notices(bob, "need not give way")) == 1


def test_work_that_fitted_beside_a_booking_is_not_put_in_its_way_by_later_work(world, alice, bob):
    world.set_nodes(node("node1", cards=1))
    older = world.start(bob, share=0.5)
    book(world, alice, "10:00", "11:00", day=0, share=0.5)
    world.advance(minutes=1)
    newer = world.start(bob, share=0.5)

    live_until(world, at("10:00", 0), step=timedelta(minutes=29))
    mine = world.start(alice, share=0.5)

    assert [state(each) for each in (older, newer, mine)] == ["running", "queued", "running"]


def test_during_the_slot_its_cards_serve_only_its_people_and_spot_work(world, alice, lead, bob):
    booking = book(world, alice, "09:00", "10:00", day=0, count=2)

    stranger, colleague = world.create(bob, share=0.25), world.create(lead, share=0.25)
    spot = submit(world, bob, spot=True)
    assert [state(each) for each in (stranger, colleague, spot)] == ["queued", "queued", "running"]
    assert "booked" in fresh(stranger).reason

    mine = world.create(alice, count=2)
    world.settle()
    assert (state(mine), state(spot), cards_under(mine)) == ("running", "queued", cards_of(booking))
    live_until(world, at("09:05", 0))
    world.ask("pause", mine)
    skip_to(world, at("10:00", 0))
    assert [state(each) for each in (booking, stranger, colleague)] == ["finished", "running", "running"]


def test_its_people_go_to_the_booked_cards_though_others_are_free_and_take_one_seat_each(world, alice, lead):
    world.set_nodes(node("node1", cards=1), node("node2", cards=1))
    booking = book(world, lead, "09:10", "10:00", day=0, share=0.25, seats=4, group=world.group.pk)

    seated, second, greedy = (world.create(alice, **size) for size in ({"share": 0.25}, {"share": 0.25}, {"count": 1}))

    assert cards_under(seated) == cards_of(booking)
    assert cards_under(second).isdisjoint(cards_of(booking))
    assert state(greedy) == "queued"


def test_one_booking_hands_over_to_the_next_on_time(world, alice, bob):
    world.set_nodes(node("node1", cards=1))
    book(world, alice, "09:00", "10:00", day=0)
    mine = world.start(alice, count=1)
    # It has known all along when its booking ends, so it needs no 12 hours of notice.
    book(world, bob, "10:00", "11:00", day=0)
    assert told_to_leave_at(mine) == at("09:58", 0)

    skip_to(world, at("09:50", 0))
    early = world.create(bob, count=1)
    world.ask("restart", mine)
    assert (state(mine), state(early)) == ("running", "queued")
    live_until(world, at("10:00", 0), step=timedelta(minutes=4))

    assert (state(mine), state(early)) == ("queued", "running")


def test_booking_the_next_hour_or_ones_own_card_keeps_a_session_where_it_is(world, alice, bob):
    world.start(bob, count=1)
    mine = world.start(alice, count=1)
    first = book(world, alice, "09:00", "10:00", day=0)
    world.ask("pause", bob.sessions.get())

    second = book(world, alice, "10:00", "11:00", day=0)

    assert cards_of(first) == cards_of(second) == cards_under(mine)
    assert told_to_leave_at(mine) is None


def test_a_booking_keeps_its_cpus_and_memory_too(world, alice, bob):
    world.set_nodes(node("node1", cards=1, cpu_millis=4000))
    large = Preset.objects.create(name="Large", cpu_millis=4000, memory_mib=2048)
    hog = world.start(bob, preset=large)

    assert refusal(ask(world, alice, day=0)) == (409, "slot_taken")
    book(world, alice)
    assert not hog.runs.get().yield_may_park
    skip_to(world, at("09:50"))
    live_until(world, at("10:00"), step=timedelta(minutes=2))

    assert (state(hog), state(world.start(alice, count=1))) == ("queued", "running")


def test_a_parked_session_that_comes_back_is_told_and_during_the_slot_only_the_bookers_comes_back(world, alice, bob):
    world.park_here()
    theirs, mine = world.start(bob, count=1), world.start(alice, count=1)
    for session in (theirs, mine):
        world.park(session)
    book(world, alice, "10:00", "11:00", day=0, count=2)  # At short notice, since no card is in use.

    assert state(world.ask("resume", theirs)) == "running"
    assert told_to_leave_at(theirs) == at("09:58", 0)
    skip_to(world, at("09:50", 0))
    live_until(world, at("10:00", 0), step=timedelta(minutes=2))

    assert (state(theirs), state(world.ask("resume", mine))) == ("resuming", "running")
    assert Run.objects.count() == 2


def test_a_booking_for_a_session_is_made_where_its_files_are(world, alice):
    world.set_nodes(node("node1", cards=1), node("node2", cards=1))
    session = world.ask("pause", world.start(alice, count=1, name="thesis"))
    type(session).objects.update(workspace_nodes=["node2"])

    booking = book(world, alice, session="thesis")

    assert (booking.name, booking.node_ids) == ("thesis", {world.cluster.nodes.get(name="node2").pk})
    assert refusal(ask(world, alice, session="thesis")) == (409, "slot_taken")


def test_a_booking_for_a_session_is_made_where_its_image_runs(world, alice):
    world.set_nodes(node("node1", cards=1), node("node2", cards=1))
    session = world.ask("pause", world.start(alice, count=1, name="thesis"))
    type(session).objects.update(workspace_nodes=None)
    Image.objects.filter(pk=session.image_id).update(cuda_version="13.0")
    Node.objects.filter(name="node1").update(cuda_version="12.4")

    book(world, alice, session="thesis")

    assert refusal(ask(world, alice, session="thesis")) == (409, "slot_taken")


def test_a_class_gets_seats_where_its_peoples_files_are_and_whoever_has_none_there_is_told(world, alice, lead, bob):
    world.set_nodes(node("node1", cards=1), node("node2", cards=1), node("node3", cards=1))
    early, late = (world.ask("pause", world.start(each, share=0.5)) for each in (alice, world.person("carol")))
    type(early).objects.filter(pk=early.pk).update(workspace_nodes=["node3"])
    type(late).objects.filter(pk=late.pk).update(workspace_nodes=None)

    book(world, lead, "09:10", "10:00", day=0, share=0.5, seats=2, group=world.group.pk)

    type(late).objects.filter(pk=late.pk).update(workspace_nodes=["node2"])
    others = [world.create(bob, count=1) for _ in range(3)]
    world.settle()
    assert [state(each) for each in others] == ["running", "running", "queued"]
    assert "cannot reach its files. A new session can have them." in world.ask("resume", late).reason
    assert state(world.ask("resume", early)) == "running"


def test_a_student_who_runs_on_two_of_a_classs_nodes_keeps_one_seat(world, alice, lead):
    world.set_nodes(node("node1", cards=1), node("node2", cards=1))
    first = world.start(alice, count=1)
    world.advance(minutes=1)
    second = world.start(alice, count=1)

    book(world, lead, seats=2, group=world.group.pk)
    sweep(world)

    assert (told_to_leave_at(first), told_to_leave_at(second)) == (None, at("09:58"))


def test_a_lead_books_over_parkable_work_with_an_hours_notice_and_it_goes_before_the_rest(world, alice, lead, bob):
    world.set_nodes(node("node1", cards=1))
    world.park_here()
    parkable = world.start(bob, share=0.5)
    world.advance(minutes=1)
    stubborn = world.start(bob, share=0.5)
    stubborn.runs.update(park_refusal="It uses NCCL.", park_refused_at=timezone.now())
    class_ = {"day": 0, "share": 0.5, "group": world.group.pk}

    too_soon = ask(world, lead, "09:45", "11:00", **class_).json()["error"]
    assert "12 h of notice, or 1 h if it can be parked" in too_soon["message"]
    assert too_soon["details"]["nearest"]["starts_at"] == at("10:15", 0).isoformat()
    assert refusal(ask(world, lead, "10:15", "11:00", seats=2, **class_)) == (409, "slot_taken")
    assert refusal(ask(world, alice, "10:15", "11:00", **class_)) == (409, "slot_taken")
    book(world, lead, "10:15", "11:00", **class_)
    sweep(world)

    assert (told_to_leave_at(parkable), told_to_leave_at(stubborn)) == (at("10:13", 0), None)


def test_a_session_that_is_slow_to_come_back_puts_nobody_else_in_a_bookings_way(world, alice, bob):
    world.set_nodes(node("node1", cards=1))
    world.park_here()
    older = world.park(world.start(bob, share=0.5))
    world.advance(minutes=1)
    newer = world.start(bob, share=0.5)
    book(world, alice, "09:30", "10:00", day=0, share=0.5)
    world.advance(minutes=1)
    world.lab.parking.is_slow = True

    assert state(world.ask("resume", older)) == "resuming"
    sweep(world)

    assert (told_to_leave_at(older), told_to_leave_at(newer)) == (at("09:28", 0), None)


def test_a_session_that_takes_booked_memory_to_be_parked_is_the_one_that_gives_way(world, alice, bob):
    world.set_nodes(node("node1", cards=2, memory_mib=7168))
    world.park_here()
    idle = world.start(bob, count=1)
    world.advance(minutes=1)
    busy = world.start(bob)
    book(world, alice, "09:30", "10:00", day=0)
    world.advance(minutes=1)

    assert state(world.park(idle)) == "parked"
    sweep(world)

    assert (told_to_leave_at(idle), told_to_leave_at(busy)) == (at("09:28", 0), None)


def test_a_booking_is_not_cut_short_by_the_next_one_opening_on_its_card(world, alice, lead, bob):
    world.set_nodes(node("node1", cards=1))
    world.start(lead, share=0.5)
    book(world, alice, "09:00", "09:15", day=0, share=0.5)
    book(world, bob, "09:15", "10:00", day=0, share=0.5)

    theirs, mine = world.create(bob, share=0.5), world.start(alice, share=0.5)

    assert (state(theirs), state(mine), told_to_leave_at(mine)) == ("queued", "running", at("09:13", 0))


def test_a_start_reads_no_distant_bookings_of_other_nodes(world, alice, bob, monkeypatch):
    world.set_nodes(node("node1", cards=1), node("node2", cards=2))
    booking = book(world, alice, day=3, weeks=3)
    assert booking.node_ids == {Node.objects.get(name="node1").pk}
    read, from_db = [], Booking.from_db
    monkeypatch.setattr(Booking, "from_db", lambda *row, **how: read.append(row) or from_db(*row, **how))

    world.start(bob, count=2)
    assert read == []
    assert told_to_leave_at(world.start(bob, count=1)) == at("09:58", 3)


def test_nobody_is_told_to_make_room_that_work_which_is_stopped_leaves_anyway(world, alice, bob):
    world.set_nodes(node("node1", cards=1, cpu_millis=4000))
    world.park_here()
    parkable = world.start(bob, share=0.5, preset=Preset.objects.create(name="Few", cpu_millis=1000, memory_mib=1024))
    world.advance(minutes=1)
    hog = world.start(bob, share=0.5, preset=Preset.objects.create(name="Many", cpu_millis=3000, memory_mib=1024))
    hog.runs.update(park_refusal="It uses NCCL.", park_refused_at=timezone.now())

    book(world, alice, share=0.5, preset="Few")

    assert (told_to_leave_at(parkable), told_to_leave_at(hog)) == (None, at("09:58"))
