import re
from datetime import timedelta

import pytest
from django.contrib.auth import authenticate
from django.contrib.auth.hashers import MD5PasswordHasher
from django.test import Client
from django.urls import reverse

from apps.accounts.models import Membership, Organization, User
from apps.audit.models import AuditEntry
from apps.people.models import Invitation
from apps.people.services import invitations
from apps.people.services.memberships import add_member, change_member
from tests.pages.reading import Page, visit
from tests.signin.steps import ENROL, enrol
from tests.support.world import PASSWORD, START, fresh, state

pytestmark = [pytest.mark.embedded, pytest.mark.quick]

TOMORROW = START + timedelta(days=1)
CHOSEN = {"password": "a password of my own", "again": "a password of my own"}


@pytest.fixture
def invite(world, lead, mailoutbox):
    def invite(email, **more):
        world.signed_in(lead).post(f"/manage/{world.group.pk}/people/add/", {"email": email, "role": "member", **more})
        assert mailoutbox == []
        world.run_task("send_invitations")
        world.run_task("send_invitations")
        [mail] = mailoutbox
        return re.search(r"/invitations/\S+", mail.body)[0]

    return invite


@pytest.mark.parametrize("how", [{}, {"at_once": "1"}])
def test_an_invitation_works_once_and_its_secret_is_not_kept(world, invite, client, how):
    link = invite("new@example.org", **how)
    assert client.post(client.get(link).url, CHOSEN).url == "/"
    assert authenticate(email="new@example.org", password=CHOSEN["password"]).may_work_in(world.group)
    assert link.partition("key=")[2] not in str([*Invitation.objects.values(), *AuditEntry.objects.values()])
    assert Client().get(link, follow=True).status_code == 404


def test_someone_with_an_account_must_sign_in_to_accept(world, invite, client):
    known = world.person("known", role=None)
    page = client.get(invite(known.email)).url
    client.post(page, CHOSEN)
    assert fresh(known).check_password(PASSWORD)
    assert not known.may_work_in(world.group)
    client.force_login(known)
    client.post(page)
    assert known.may_work_in(world.group)


def test_with_only_single_sign_on_accepting_sets_no_password(invite, client, settings):
    link = invite("new@example.org")
    settings.SSO_ONLY = True
    assert client.post(client.get(link).url, CHOSEN).url == "/accounts/login/"
    assert not User.objects.get(email="new@example.org").has_usable_password()


@pytest.mark.parametrize("end", ["expiry", "revoke", "resend"])
def test_a_link_stops_working(world, lead, invite, client, end):
    link = invite("new@example.org")
    world.outage(days=14 if end == "expiry" else 1)
    if end != "expiry":
        world.signed_in(lead).post(f"/manage/invitations/{Invitation.objects.get().pk}/{end}/")
    assert client.get(link, follow=True).status_code == 404


def test_a_new_admin_sets_up_an_app_before_anything_else(world, invite, client, settings):
    link = invite("new@example.org", role="group_admin")
    settings.REQUIRE_ADMIN_TOTP = True
    client.post(client.get(link).url, CHOSEN)
    people = f"/manage/{world.group.pk}/people/"
    assert client.get(people).url == ENROL
    enrol(world, client)
    assert "new@example.org" in visit(client, people)


def test_a_password_is_hashed_before_the_fleet_is_locked(invite, client, monkeypatch):
    page, steps = client.get(invite("new@example.org")).url, []
    monkeypatch.setattr(MD5PasswordHasher, "encode", lambda *_: steps.append("hash") or "hashed")
    monkeypatch.setattr(invitations, "lock_fleet", lambda: steps.append("lock"))
    client.post(page, CHOSEN)
    assert steps == ["hash", "lock"]


def test_someone_who_was_added_and_came_in_another_way_is_no_longer_awaited(world, invite, client):
    invite("new@example.org", at_once="1")
    world.run_task("end_memberships")
    assert Invitation.objects.get().state == "sent"
    client.force_login(User.objects.get(email="new@example.org"))
    world.run_task("end_memberships")
    assert Invitation.objects.get().state == "accepted"


def test_a_link_from_before_a_membership_ended_does_not_bring_it_back(world, lead, invite):
    person = world.person("known", role=None)
    invite(person.email)
    invitations.invite(Invitation(email=person.email, group=world.new_group("Other")), actor=None)
    add_member(person, world.group, "member", expires_at=TOMORROW, actor=lead)
    world.outage(days=2)
    world.run_task("end_memberships")
    assert [row.group.name for row in Invitation.objects.usable()] == ["Other"]


def test_a_last_day_is_shown_as_the_day_that_was_chosen(world, lead, alice):
    Organization.objects.update(time_zone="America/Los_Angeles")
    client = world.signed_in(lead)
    edited = {"role": "member", "last_day": "2030-03-14"}
    page = Page(client.post(f"/manage/memberships/{alice.memberships.get().pk}/", edited, follow=True))
    world.run_task("end_memberships")
    assert "Member 14 Mar 2030 Edit" in page
    assert "14 Mar 2030" in alice.notifications.get().title


def test_an_address_is_invited_only_so_often(world, lead):
    api, body = world.api(lead), {"email": "new@example.org", "group": world.group.pk}
    assert [api.post("/api/v1/invitations", body).status_code for _ in range(4)] == [201, 201, 201, 429]


def test_an_expired_membership_grants_nothing_even_before_the_sweep(world, lead):
    session = world.start(lead)
    change_member(lead.memberships.get(), {"expires_at": START + timedelta(minutes=1)}, actor=None)
    world.run_task("end_memberships")
    world.run_task("end_memberships")
    assert lead.notifications.filter(title__startswith="Your last day in Vision is").count() == 1
    world.advance(minutes=4, step=timedelta(minutes=1))
    assert state(session) == "paused"
    visit(world.signed_in(lead), f"/manage/{world.group.pk}/people/", status=404)
    world.run_task("end_memberships")
    assert not Membership.including_expired.exists()


def test_the_last_lead_cannot_lock_the_group_out(world, lead):
    api, path = world.api(lead), f"/api/v1/memberships/{lead.memberships.get().pk}"
    answers = [api.delete(path), api.patch(path, {"role": "member"}), api.patch(path, {"expires_at": TOMORROW})]
    assert [answer.json()["error"]["code"] for answer in answers] == ["last_admin"] * 3


def test_a_lead_grants_no_more_than_they_hold(world, lead, alice):
    own = change_member(lead.memberships.get(), {"expires_at": TOMORROW}, actor=None)
    api, theirs = world.api(lead), f"/api/v1/memberships/{alice.memberships.get().pk}"
    assert api.patch(f"/api/v1/memberships/{own.pk}", {"expires_at": None}).status_code == 409
    assert api.patch(theirs, {"role": "group_admin"}).status_code == 409
    assert api.patch(theirs, {"user": lead.pk}).status_code == 403
    above = {"user": lead.pk, "role": "org_admin", "organization": world.organization.pk}
    assert api.post("/api/v1/memberships", above).status_code == 403
    assert api.patch(theirs, {"role": "guest"}).status_code == 200


def test_a_lead_removes_only_their_own_members(world, lead, alice):
    other = world.person("other", group=world.new_group("Other"))
    ticked = {"member": [alice.memberships.get().pk, other.memberships.get().pk], "confirmed": "1"}
    world.signed_in(lead).post(f"/manage/{world.group.pk}/people/remove/", ticked)
    assert (alice.memberships.count(), other.memberships.count()) == (0, 1)


def test_an_org_admin_disables_only_someone_who_is_wholly_theirs(world, dean, alice):
    session, token, browser = world.start(alice), world.api(alice), world.signed_in(alice)
    api, path = world.api(dean), f"/api/v1/users/{alice.pk}"
    assert api.patch(path, {"email": "taken@example.org"}).status_code == 403
    assert [api.patch(path, {"is_active": value}).status_code for value in (False, True)] == [200, 200]
    world.settle()
    assert (state(session), token.get(path).status_code, browser.get("/").status_code) == ("paused", 401, 302)
    add_member(alice, world.new_group("Elsewhere"), "member", actor=None)
    assert api.patch(path, {"is_active": False}).status_code == 403


def test_an_org_admin_cannot_enable_someone_whom_a_super_admin_disabled(world, dean, alice):
    def switch(actor, is_active):
        return world.api(actor).patch(f"/api/v1/users/{alice.pk}", {"is_active": is_active}).status_code

    assert [switch(dean, False), switch(world.admin, True), switch(world.admin, False)] == [200, 200, 200]
    assert [switch(dean, False), switch(dean, True)] == [200, 403]
    assert world.signed_in(dean).post(reverse("enable_person", args=[alice.pk])).status_code == 403
    alice.refresh_from_db()
    assert not alice.is_active


def test_an_org_admin_runs_groups_but_cannot_move_one_out(world, dean):
    api = world.api(dean)
    group = api.post("/api/v1/groups", {"name": "New", "organization": world.organization.pk}).json()
    path = f"/api/v1/groups/{group['id']}"
    assert api.patch(path, {"organization": None}).status_code == 403
    assert (api.patch(path, {"name": "Renamed"}).status_code, api.delete(path).status_code) == (200, 204)
