"""The end of a term, the archived group, and next term."""

from datetime import timedelta

import pytest
from django.core.exceptions import ValidationError
from django.core.files.uploadedfile import SimpleUploadedFile

from apps.accounts.models import Archived, Group, Organization, Role, User
from apps.catalog.models import Policy
from apps.catalog.policies import limits_for
from apps.catalog.services import restrictions
from apps.core.errors import Refusal
from apps.credits.models import Budget, CreditRequest, Refill
from apps.credits.services import charge_rent, delegation, refills, requests, wallet_of
from apps.fleet.models import Node, NodePool
from apps.people.models import Invitation, TermEnd
from apps.people.services import invitations, memberships, next_term, terms
from apps.reports.services.budgets import set_budget
from apps.sessions.bookings.orders import draft_bookings
from apps.sessions.bookings.services import bookings
from apps.sessions.models import Job
from apps.sessions.session_templates.services import templates
from apps.sessions.workspaces import folders
from apps.sessions.workspaces.services.file_servers import files_of
from apps.signin.models import ClaimMapping
from apps.signin.services import claimed_roles
from apps.storage.services import volumes
from tests.pages.reading import Page, submit, visit
from tests.sessions.collecting.scene import Class
from tests.storage.scene import Scene
from tests.support.world import START, fresh, micros, state, wallet

TOMORROW = (START + timedelta(days=1)).date()
embedded = pytest.mark.embedded


def sweep(world, **passed):
    world.outage(**passed)
    world.run_task("poll_clusters")
    world.run_task("end_terms")
    world.settle()
    world.run_task("watch_credits")


def archive(world, lead, group=None):
    group = group or world.group
    terms.end_on(group, (terms.usual_last_day(group) - timedelta(days=13)), actor=lead)
    sweep(world, days=2)
    return fresh(group)


def enrol(world, lead, group, credits=10):
    """Import Alice, who accepts if she is asked."""
    api, file = world.api(lead), SimpleUploadedFile("list.csv", f"email,credits\nalice@example.org,{credits}".encode())
    upload = api.post("/api/v1/imports", {"file": file, "group": group.pk}, format="multipart").json()
    answer = api.post(f"/api/v1/imports/{upload['id']}/apply")
    for invitation in Invitation.objects.usable().filter(group=group):
        invitations.accept(invitation, signed_in=User.objects.get(email=invitation.email))
    return answer


def test_the_end_does_what_its_preview_says_and_the_books_stay_exact(world, dean):
    scene = Scene(world)
    lead, student, group = scene.lead, scene.student, world.group
    delegation.fund(world.organization, micros(100), actor=world.admin)
    delegation.grant_to(world.organization, None, micros(80), actor=dean)
    delegation.fund(group, micros(7), actor=world.admin)
    delegation.grant_to(group, None, micros(20), actor=lead)
    refills.set_refill(group, amount_micros=micros(5), mode="top_up", actor=lead)
    requests.ask(group, micros(1), reason="More", actor=student)
    invitations.invite(Invitation(email="late@example.org", group=group), actor=lead)
    scene.price("3.1")
    data = scene.of_group(size_gib=1)
    session = world.ask("pause", world.start(student))
    slot = {"starts_at": START + timedelta(days=7), "ends_at": START + timedelta(days=7, hours=1)}
    (booking,) = bookings.book(draft_bookings(lead, gpu=world.gpu(share=0.25), **slot))
    api, path = world.api(lead), f"/api/v1/groups/{group.pk}/end-of-term"

    preview = api.post(f"{path}/preview", {"last_day": TOMORROW}).json()
    counts = [preview[name] for name in ("memberships", "sessions", "volumes", "bookings", "refills")]
    assert (counts, preview["members_credit"], preview["wallet_credit"]) == ([1] * 5, "40.000000", "47.000000")
    assert fresh(group).term_ends_at is None
    assert api.post(path, {"last_day": TOMORROW}).json()["term_ends_at"] == preview["ends_at"] == "2030-03-11T23:59:59Z"
    world.outage(hours=38, minutes=30)
    world.run_task("poll_clusters")
    running = world.start(student, share=0.5)
    world.advance(minutes=30, step=timedelta(minutes=10))
    sweep(world)

    assert (state(session), state(running), fresh(booking).state) == ("terminated", "terminated", "cancelled")
    assert [row.user for row in group.memberships.all()] == [lead]
    assert [*Refill.objects.all(), *CreditRequest.objects.pending(), *Invitation.objects.usable()] == []
    assert [wallet(user).balance_micros for user in (lead, student)] == [micros(100)] * 2  # What the system gave them.
    assert wallet_of(group).balance_micros == 0
    rent = fresh(data).charged_micros
    assert (rent, fresh(data).monthly_cost_micros) == (micros("0.1625"), 0)
    assert wallet_of(world.organization).balance_micros == micros(99) - rent
    page = visit(client := world.signed_in(lead), f"/manage/{group.pk}/term/")
    assert "cost 1.16 credits in all" in page
    bill = client.get(next(href for href in page.values_of("href") if "bill.csv" in href))
    assert b"student@example.org" in b"".join(bill.streaming_content)
    world.assert_sound()


@embedded
def test_everyone_is_warned_and_files_can_be_had_for_two_weeks_after_the_end(world, settings):
    settings.WORKSPACE_RETENTION_HOURS = 0
    Organization.objects.update(time_zone="Asia/Tokyo")
    scene = Scene(world)
    mine, data = scene.personal(scene.student), scene.of_group()
    scene.share(data)
    session = world.ask("pause", scene.start(scene.student, mine, data))
    (world.lab.file_servers.folder(session) / "thesis").write_text("kept")
    Node.objects.update(pool=NodePool.objects.create(name="Course", group=world.group))

    submit(world.signed_in(scene.lead), f"/manage/{world.group.pk}/term/")
    warning = scene.student.notifications.first()
    assert (warning.title, "by 7 Apr 2030" in warning.body) == ("The term of Vision ends on 24 Mar 2030", True)
    assert "Download your files" in visit(world.signed_in(scene.student), "/")
    latecomer = world.person("late")
    sweep(world, days=14)
    assert "last reminder" in latecomer.notifications.get().body
    sweep(world, hours=6)
    next_term.start(fresh(world.group), "Vision II", actor=scene.lead)  # Which takes the pool.

    sweep(world, days=13)
    assert "Download your files" in visit(world.signed_in(scene.student), "/")
    links = visit(world.signed_in(scene.student), warning.path).values_of("href")
    assert [sum(row.pk in link for link in links) for row in (session, mine, data)] == [2, 2, 0]
    assert files_of(folders.of(fresh(session), scene.student)).read("thesis", max_bytes=10) == b"kept"
    assert next(iter(world.lab.file_servers.running.values()))[0].nodes == ("node1",)
    assert not folders.of(fresh(data), scene.lead).writable
    sweep(world, days=1)
    world.run_task("tidy")
    assert (world.lab.workspaces, world.lab.volumes, TermEnd.objects.get().is_wound_up) == ({}, {}, True)


@embedded
def test_a_lead_cannot_erase_sooner_than_the_site_keeps_what_is_deleted(world, settings):
    settings.WORKSPACE_RETENTION_HOURS = 30 * 24 - 1
    scene = Scene(world)
    mine, session = scene.personal(scene.student), world.ask("pause", world.start(scene.lead))
    preview = visit(world.signed_in(scene.lead), f"/manage/{world.group.pk}/term/")
    assert all(words in preview for words in ("erased 30 days after the end", "includes 1 personal volume"))

    archive(world, scene.lead)
    sweep(world, days=29)

    assert (fresh(mine).deleted_at, fresh(session).can_restore) == (None, True)
    assert "Download your files by 11 Apr 2030" in visit(world.signed_in(scene.student), "/")  # Who has no session.
    sweep(world, days=1)
    assert (list(world.group.volumes.live()), fresh(session).can_restore) == ([], False)


@embedded
def test_a_sweep_ends_with_the_term(world, lead, alice):
    order = {"command": ["train"], "array": "1-5%2"}
    assert world.api(alice).post("/api/v1/sweeps", order).status_code == 201
    world.settle()

    archive(world, lead)
    sweep(world, days=14)

    assert list(Job.objects.values_list("state", flat=True)) == ["cancelled"] * 5
    assert TermEnd.objects.get().is_wound_up
    world.assert_sound()


@embedded
def test_it_can_be_called_off_until_it_has_come(world, lead, alice):
    api, path = world.api(lead), f"/api/v1/groups/{world.group.pk}/end-of-term"
    assert [api.post(path, {"last_day": day}).status_code for day in (START.date(), "9999-12-31")] == [400, 400]
    api.post(path, {"last_day": TOMORROW})
    api.delete(path)
    sweep(world, days=3)
    assert (alice.may_work_in(world.group), alice.notifications.first().title) == (
        True,
        "Vision does not end as announced",
    )
    archive(world, lead)
    assert api.delete(path).status_code == 409


@embedded
def test_work_that_is_due_at_the_very_end_is_still_collected_and_can_be_read_afterwards(world):
    course = Class(world)
    world.ask("pause", course.student("ada", {"hw1/answer.py": b"42"}))
    collection = course.collect(due_at=START + timedelta(days=2))
    with pytest.raises(terms.CollectionAhead):
        terms.end_on(world.group, TOMORROW, actor=course.lead)
    terms.end_on(world.group, TOMORROW + timedelta(days=1), actor=course.lead)
    with pytest.raises(ValidationError, match="The term ends before"):
        course.collect(due_at=START + timedelta(days=3))

    sweep(world, days=4)  # An outage, after which the end comes first.
    course.sweep()
    sweep(world, days=30)

    assert course.archive(collection)["ada@example.org/answer.py"] == b"42"
    assert world.group.memberships.count() == 1


@embedded
def test_an_archived_group_takes_nothing_new_and_is_out_of_the_way(world, dean):
    scene = Scene(world)
    lead, outsider = scene.lead, world.person("alice", group=world.new_group("Other", world.organization))
    data, session = scene.of_group(), world.ask("pause", world.start(lead))
    template = world.group.templates.create(name="Lab", image=world.image, preset=world.preset)
    ClaimMapping.objects.create(value="ml", group=world.group)
    delegation.fund(world.organization, micros(100), actor=world.admin)
    group = archive(world, lead)
    slot = {"starts_at": START + timedelta(days=7), "ends_at": START + timedelta(days=7, hours=1)}

    for attempt in [
        lambda: world.create(lead, group=group),
        lambda: world.ask("restore", session),
        lambda: scene.of_group("More"),
        lambda: volumes.expand(data, 20, actor=lead),
        lambda: templates.copy_to(template, group, actor=None),
        lambda: memberships.add_member(outsider, group, Role.MEMBER, actor=world.admin),
        lambda: memberships.change_member(outsider.memberships.get(), {"group": group}, actor=world.admin),
        lambda: invitations.invite(Invitation(email="new@example.org", group=group), actor=lead),
        lambda: delegation.fund(group, micros(1), actor=world.admin),
        lambda: requests.ask(group, micros(1), reason="More", for_group=True, actor=lead),
        lambda: refills.set_refill(group, from_above=True, amount_micros=1, mode="top_up", actor=dean),
        lambda: terms.end_on(group, TOMORROW + timedelta(days=9), actor=lead),
    ]:
        with pytest.raises(Archived):
            attempt()
    with pytest.raises(Refusal):
        bookings.book(draft_bookings(lead, gpu=world.gpu(share=0.25), group=group, **slot))
    assert "archived" in enrol(world, lead, group).content.decode()
    claimed_roles.follow(outsider, ["ml"])
    assert group.memberships.count() == 1
    assert [each.group.name for each in delegation.grant_to(world.organization, None, 1, actor=dean)] == ["Other"]
    assert not lead.working_groups()
    assert f"restore-{session.pk}" not in visit(world.signed_in(lead), session.get_absolute_url()).values_of("id")
    listed = world.api(dean).get("/api/v1/groups?archived=false").json()["results"]
    assert [row["name"] for row in listed] == ["Other"]
    assert "Archived groups" in visit(world.signed_in(lead), "/manage/")


@embedded
def test_an_archived_groups_tabs_offer_nothing_new(world):
    lead = Scene(world).lead
    client, base = world.signed_in(world.admin), f"/manage/{world.group.pk}"
    offers = {
        "credits": ["Add or deduct credits", "Ask for credits", "Grant credits", "Monthly refill", "Monthly budget"],
        "templates": ["New template", "Lesson"],
        "volumes": ["New group volume"],
        "sso": ["Add mapping"],
    }

    def offered():
        pages = {tab: visit(client, f"{base}/{tab}/") for tab in offers}
        return {tab: [words for words in offers[tab] if words in page] for tab, page in pages.items()}

    assert offered() == offers
    archive(world, lead)
    client = world.signed_in(world.admin)
    assert offered() == {tab: [] for tab in offers}


def test_next_term_starts_with_what_the_system_got_back_and_no_more(world, lead, dean):
    delegation.fund(world.organization, micros(50), actor=world.admin)
    delegation.grant_to(world.organization, None, micros(50), actor=dean)
    delegation.fund(world.group, micros(100), actor=world.admin)
    delegation.defund(world.group, micros(30), note="The term has ended", actor=world.admin)
    delegation.grant_to(world.group, None, micros(60), actor=lead)

    new = next_term.start(archive(world, lead), "Vision II", actor=lead).group

    assert [wallet_of(scope).balance_micros for scope in (new, world.organization)] == [micros(70), micros(50)]
    assert world.admin.notifications.filter(title="Vision II starts with the 70.00 credits that Vision left unused")
    world.assert_sound()


@embedded
def test_next_term_takes_the_place_of_this_one_with_all_its_bounds(world, dean, alice):
    course, group = Class(world), world.group
    lead, tutor = course.lead, world.person("tutor", role=Role.GROUP_ADMIN)
    tutor.memberships.update(expires_at=(last := START + timedelta(days=90)))
    Policy.objects.create(scope="group", group=group, max_concurrent_sessions=2)
    restrictions.restrict(group, Role.ORG_ADMIN, {"max_gpu_milli": 500}, actor=dean)
    pool = NodePool.objects.create(name="Course", group=group)
    set_budget(group, from_above=True, amount_micros=micros(50), mode="block", actor=dean)
    refills.set_refill(group, amount_micros=micros(5), mode="reset", actor=lead)
    with pytest.raises(next_term.CannotCopy, match="once this term has ended"):
        next_term.start(group, "Too early", actor=lead)
    archive(world, lead)
    client, path = world.signed_in(lead), f"/manage/{group.pk}/term/next/"
    assert "Another group is called" in Page(client.post(path, {"name": "Vision"}))

    client.post(path, {"name": "Vision II"})

    new = Group.objects.get(name="Vision II", organization=world.organization)
    assert set(new.memberships.values_list("user", "expires_at")) == {(lead.pk, None), (tutor.pk, last)}
    assert (limits_for(lead, new).max_concurrent_sessions, limits_for(lead, new).max_gpu_milli) == (2, 500)
    assert (fresh(pool).group, new.templates.get().staff_may_collect) == (new, True)
    assert list(Budget.objects.of(new).values_list("from_above", "mode")) == [(True, "block")]
    assert list(Refill.objects.values_list("group", "amount_micros", "mode")) == [(new.pk, micros(5), "reset")]
    again = world.api(lead).post(f"/api/v1/groups/{group.pk}/next-term", {"name": "Vision III"})
    assert again.json()["error"]["code"] == "cannot_copy"
    with pytest.raises(next_term.CannotCopy, match="14 days after the end of Vision"):
        next_term.start(archive(world, lead, new), "Vision III", actor=lead)


@embedded
@pytest.mark.parametrize("between", ["copy", "last day", "take back"])
def test_a_returning_student_is_funded_again(world, lead, between):
    alice, group = world.person("alice", balance=0), world.group
    delegation.fund(group, micros(100), actor=world.admin)
    enrol(world, lead, group)
    if between == "copy":
        group = next_term.start(archive(world, lead), "Vision II", actor=lead).group
    elif between == "last day":  # Which no sweep has seen yet.
        alice.memberships.update(expires_at=START + timedelta(hours=1))
        world.outage(hours=2)
    else:
        delegation.take_back_from(group, None, actor=lead)

    for _ in range(2):
        enrol(world, lead, group)
        assert wallet(alice).balance_micros == micros(10)
    world.assert_sound()


@embedded
def test_what_is_taken_back_no_longer_counts_as_imported(world, lead):
    alice, group = world.person("alice", balance=0), world.group
    delegation.fund(group, micros(100), actor=world.admin)
    enrol(world, lead, group, 50)
    delegation.take_back_from(group, [alice.email], micros(45), actor=lead)
    enrol(world, lead, group, 10)
    assert wallet(alice).balance_micros == micros(10)

    charge_rent(
        wallet(alice).pk, "vol_x", micros(10), group_id=group.pk, note="", start=START, end=START + timedelta(1)
    )
    delegation.take_back_from(group, None, actor=lead)  # Of which she has nothing left.
    enrol(world, lead, group, 10)
    assert wallet(alice).balance_micros == micros(10)


@embedded
def test_the_page_counts_what_ends_after_the_day_that_is_chosen(world):
    lead = world.person("lead", role=Role.GROUP_ADMIN, balance=100)
    slot = {"starts_at": START + timedelta(days=7), "ends_at": START + timedelta(days=7, hours=1)}
    bookings.book(draft_bookings(lead, gpu=world.gpu(share=0.25), **slot))
    client, path = world.signed_in(lead), f"/manage/{world.group.pk}/term/"

    early = visit(client, f"{path}?last_day={TOMORROW}")
    assert "after 11 Mar 2030" in early
    assert "1 booking is cancelled." in early
    for day in ("", "0002-01-01", "9999-12-31"):
        usual = visit(client, f"{path}?last_day={day}")
        assert "after 24 Mar 2030" in usual
        assert "1 booking is cancelled." not in usual
