"""What an admin can and cannot do to someone who has not agreed to it."""

import re
from datetime import timedelta

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from apps.accounts.models import Membership, Organization, Role, User
from apps.audit.models import AuditEntry
from apps.credits import services as credits
from apps.people.models import Invitation
from apps.people.services.memberships import remove_member
from tests.pages.reading import Page, visit
from tests.support.world import START, micros, wallet

pytestmark = [pytest.mark.embedded, pytest.mark.quick]

NAME = "Stored Name"


@pytest.fixture
def outsider(world):
    elsewhere = world.new_group("Elsewhere", Organization.objects.create(name="Institute"))
    person = world.person("outsider", group=elsewhere, role=Role.GROUP_ADMIN, balance=0)
    User.objects.filter(pk=person.pk).update(name=NAME)
    return person


def add(world, admin, person, **more):
    return world.api(admin).post("/api/v1/memberships", {"email": person.email, "group": world.group.pk, **more})


def import_row(world, admin, line):
    api, file = world.api(admin), SimpleUploadedFile("a.csv", f"email,credits,role\n{line}\n".encode())
    upload = api.post("/api/v1/imports", {"file": file, "group": world.group.pk}, format="multipart").json()
    [result] = api.post(f"/api/v1/imports/{upload['id']}/apply").json()["results"]
    return result


def fund(world, amount):
    credits.grant([credits.wallet_of(world.group)], micros(amount), actor=None)


def answer(world, person, verb):
    api = world.api(person)
    [invitation] = api.get("/api/v1/invitations/received").json()["results"]
    return api.post(f"/api/v1/invitations/{invitation['id']}/{verb}")


def titles(person):
    return list(person.notifications.values_list("title", flat=True))


@pytest.mark.parametrize("how", ["api", "page", "import"])
def test_someone_outside_is_only_invited_and_the_admin_learns_no_name_or_role(world, lead, outsider, how):
    api, client = world.api(lead), world.signed_in(lead)
    if how == "api":
        response = add(world, lead, outsider)
        assert response.status_code == 202
        told = response.json()
    elif how == "page":
        form = {"email": outsider.email, "role": "member", "at_once": "1"}
        told = client.post(f"/manage/{world.group.pk}/people/add/", form, follow=True).content
        assert b"They join only if they accept." in told
    else:
        told = import_row(world, lead, outsider.email)
        assert told["outcome"] == "invited"
    assert not world.group.memberships.filter(user=outsider).exists()
    seen = str([told, api.get("/api/v1/users").json(), list(AuditEntry.objects.visible_to(lead).values())])
    assert NAME not in seen
    assert outsider.pk not in seen
    session = world.start(outsider)
    assert session.group.name == "Elsewhere"
    assert api.get(f"/api/v1/sessions/{session.pk}").status_code == 404
    assert titles(outsider) == ["lead@example.org invites you to Vision"]


@pytest.mark.parametrize("has_worked", [False, True])
def test_someone_with_no_group_is_outside_and_can_still_start(world, dean, has_worked):
    loner = world.person("loner", role=None)
    if has_worked:
        world.ask("terminate", world.start(loner))
    assert add(world, dean, loner, role="guest").status_code == 202
    assert world.api(dean).patch(f"/api/v1/users/{loner.pk}", {"is_active": False}).status_code == 404
    assert world.start(loner).group.personal_for == loner


def test_a_group_without_an_organization_invites_even_those_whom_its_lead_sees(world, lead, alice):
    club = world.new_group("Club")
    Membership.objects.create(user=lead, group=club, role=Role.GROUP_ADMIN)
    assert world.api(lead).post("/api/v1/memberships", {"user": alice.pk, "group": club.pk}).status_code == 202
    assert not alice.may_work_in(club)


def test_an_outsider_is_only_invited_to_be_an_org_admin(world, dean, outsider):
    Membership.objects.create(user=dean, group=outsider.working_groups().get(), role=Role.GROUP_ADMIN)
    body = {"user": outsider.pk, "role": "org_admin", "organization": world.organization.pk}
    assert world.api(dean).post("/api/v1/memberships", body).status_code == 202
    assert not outsider.administered_organizations().exists()


def test_someone_inside_is_added_at_once_and_told_and_so_is_anyone_by_a_super_admin(world, lead, outsider):
    colleague = world.person("colleague", group=world.new_group("Speech", world.organization), balance=0)
    for admin, person in [(lead, colleague), (world.admin, outsider)]:
        assert add(world, admin, person).json()["user"] == person.pk
        assert titles(person) == ["You were added to Vision"]


def test_an_invitation_is_answered_on_the_page_without_its_mail(world, lead, outsider):
    add(world, lead, outsider)
    client, pk = world.signed_in(outsider), Invitation.objects.get().pk
    assert "from lead@example.org" in visit(client, "/groups/")
    assert world.signed_in(lead).post(f"/invitations/{pk}/accept/").status_code == 404
    assert "Welcome to Vision." in Page(client.post(f"/invitations/{pk}/accept/", follow=True))
    assert outsider.may_work_in(world.group)
    assert "no longer open" in Page(client.post(f"/invitations/{pk}/decline/", follow=True))


def test_credit_waits_and_is_paid_once(world, lead, outsider):
    fund(world, 100)
    line = f"{outsider.email},15"
    result = import_row(world, lead, line)
    assert (result["credits"], result["waiting_credits"]) == ("0.000000", "15.000000")
    assert import_row(world, lead, line)["outcome"] == "unchanged"
    assert import_row(world, lead, f"{outsider.email},20")["waiting_credits"] == "20.000000"
    add(world, lead, outsider)  # A new invitation takes the credit over.
    assert wallet(outsider).balance_micros == 0
    pk = Invitation.objects.usable().get().pk
    assert [world.api(outsider).post(f"/api/v1/invitations/{pk}/accept").status_code for _ in "12"] == [204, 409]
    assert import_row(world, lead, f"{outsider.email},20")["outcome"] == "unchanged"
    assert (wallet(outsider).balance_micros, credits.wallet_of(world.group).balance_micros) == (micros(20), micros(80))
    world.assert_sound()


def test_credit_that_another_import_paid_meanwhile_is_not_paid_again(world, lead, outsider):
    fund(world, 100)
    import_row(world, lead, f"{outsider.email},15")
    import_row(world, world.admin, f"{outsider.email},15")
    answer(world, outsider, "accept")
    assert wallet(outsider).balance_micros == micros(15)


def test_with_the_wallet_short_they_join_both_are_told_and_the_same_file_pays_later(world, lead, outsider):
    fund(world, 15)
    import_row(world, lead, f"{outsider.email},15")
    credits.deduct([credits.wallet_of(world.group)], micros(1), actor=None)
    assert answer(world, outsider, "accept").status_code == 204
    assert (outsider.may_work_in(world.group), wallet(outsider).balance_micros) == (True, 0)
    assert "Vision could not pay your 15.00 credits" in titles(outsider)
    assert "outsider@example.org joined Vision without their 15.00 credits" in titles(lead)
    fund(world, 1)
    assert import_row(world, lead, f"{outsider.email},15")["credits"] == "15.000000"


def test_declining_is_told_and_a_second_upload_does_not_ask_again(world, lead, outsider):
    import_row(world, lead, outsider.email)
    assert answer(world, outsider, "decline").status_code == 204
    assert titles(lead) == ["outsider@example.org declined to join Vision"]
    assert import_row(world, lead, outsider.email)["message"] == "They declined an invitation."
    assert Invitation.objects.get().state == "declined"


def test_an_import_invites_an_address_only_so_often(world, lead, outsider):
    outcomes = []
    for _ in range(4):
        outcomes.append(import_row(world, lead, outsider.email)["outcome"])
        world.api(lead).delete(f"/api/v1/invitations/{Invitation.objects.first().pk}")
    assert outcomes == ["invited", "invited", "invited", "error"]


def test_an_invitation_ends_with_its_makers_role_until_another_admin_repeats_it(world, lead, dean, outsider):
    import_row(world, lead, outsider.email)
    remove_member(lead.memberships.get(), actor=dean)
    assert answer(world, outsider, "accept").json()["error"]["code"] == "invitation_ended"
    assert import_row(world, dean, outsider.email)["outcome"] == "invited"
    assert answer(world, outsider, "accept").status_code == 204


@pytest.mark.parametrize("role", ["member", "guest"])
def test_making_the_account_gives_no_hold_over_whoever_owns_the_address(world, dean, role):
    assert add(world, dean, User(email="new@example.org"), role=role).status_code == 201
    owner = User.objects.get(email="new@example.org")
    assert world.api(dean).patch(f"/api/v1/users/{owner.pk}", {"is_active": False}).status_code == 403
    client = world.signed_in(owner)  # As by single sign-on, without the link.
    assert "Start session" in visit(client, "/sessions/new/")
    started = world.api(owner).post("/api/v1/sessions", {"name": "mine"})
    assert not world.group.sessions.exists()
    assert started.status_code == (409 if role == "member" else 201)
    speech = world.new_group("Speech", world.organization)
    assert add(world, dean, owner, group=speech.pk).status_code == 202


@pytest.mark.parametrize("how", ["link", "stay", "session"])
def test_the_owner_of_such_an_account_agrees_by_their_own_act(world, dean, client, mailoutbox, how):
    add(world, dean, User(email="new@example.org"))
    owner = User.objects.get(email="new@example.org")
    if how == "link":
        world.run_task("send_invitations")
        page = client.get(re.search(r"/invitations/\S+", mailoutbox[0].body)[0]).url
        client.post(page, dict.fromkeys(["password", "again"], "a password of my own"))
    elif how == "stay":
        world.signed_in(owner).post(f"/groups/memberships/{owner.memberships.get().pk}/stay/")
    else:
        world.start(owner, group=world.group)
    assert world.draft(owner).group == world.group
    assert world.api(dean).patch(f"/api/v1/users/{owner.pk}", {"is_active": False}).status_code == 200


def test_each_mail_says_what_happened(world, lead, outsider, mailoutbox):
    add(world, lead, outsider)
    add(world, lead, User(email="new@example.org"))
    world.run_task("send_invitations")
    world.run_task("nudge_emails")
    added, invited = sorted(mailoutbox, key=lambda mail: mail.to)
    assert (added.subject, "ignore" in added.body) == ("[gShare] You were added to Vision", False)
    assert "Nothing changes unless you accept" in invited.body


def test_users_shows_only_roles_within_the_callers_scope(world, lead, outsider):
    for person in (outsider, world.admin):
        Membership.objects.create(user=person, group=world.group, role=Role.GUEST)
        shown = world.api(lead).get(f"/api/v1/users/{person.pk}").json()
        assert (shown["role"], shown["is_super_admin"]) == ("guest", False)
    assert world.api(outsider).get("/api/v1/users/me").json()["role"] == "group_admin"
    assert {row["role"] for row in world.api(world.admin).get("/api/v1/users").json()["results"]} == {
        "super_admin",
        "group_admin",
    }


@pytest.mark.parametrize("how", ["page", "delete", "leave"])
def test_anyone_can_leave_and_is_not_put_back_unasked(world, lead, alice, how):
    path = f"memberships/{alice.memberships.get().pk}"
    Membership.objects.create(user=alice, group=world.new_group("Speech", world.organization))
    if how == "page":
        client = world.signed_in(alice)
        page = visit(client, f"/groups/{path}/leave/")
        assert all(words in page for words in ["No credit moves", "Its admins are told"])
        assert alice.may_work_in(world.group)
        client.post(f"/groups/{path}/leave/")
    elif how == "delete":
        world.api(alice).delete(f"/api/v1/{path}")
    else:
        world.api(alice).post(f"/api/v1/{path}/leave")
    assert titles(lead) == ["alice@example.org left Vision"]
    assert import_row(world, lead, alice.email)["outcome"] == "invited"
    assert add(world, lead, alice).status_code == 202
    assert not alice.may_work_in(world.group)


def test_the_last_lead_can_leave_and_those_above_are_told(world, lead, dean):
    client, path = world.signed_in(lead), f"/groups/memberships/{lead.memberships.get().pk}/leave/"
    assert "You are its last admin." in visit(client, path)
    client.post(path)
    assert titles(dean) == ["lead@example.org left Vision"]


def test_a_group_of_ones_own_cannot_be_left(world):
    loner = world.person("loner", role=None)
    world.start(loner)
    api, path = world.api(loner), f"/api/v1/memberships/{loner.memberships.get().pk}"
    assert (api.delete(path).status_code, api.post(f"{path}/leave").status_code) == (409, 409)


@pytest.mark.parametrize(
    ("how", "news"),
    [
        ("removal", "You were removed from Vision"),
        ("demotion", "Your role in Vision is now guest"),
        ("import", "Your role in Vision is now guest"),
        ("expiry", "Your membership of Vision ended"),
        ("leaving", "Vision got back 15.00 credits"),
    ],
)
def test_however_a_membership_ends_they_are_told_and_its_credit_goes_back(world, lead, how, news):
    person = world.person("student", balance=0)
    fund(world, 15)
    import_row(world, lead, f"{person.email},15")
    path = f"/api/v1/memberships/{person.memberships.get().pk}"
    if how == "demotion":
        world.api(lead).patch(path, {"role": "guest"})
    elif how == "import":
        import_row(world, lead, f"{person.email},,guest")
    elif how == "expiry":
        world.api(lead).patch(path, {"expires_at": START + timedelta(hours=1)})
        world.outage(hours=1)
        world.run_task("end_memberships")
    else:
        world.api(lead if how == "removal" else person).delete(path)
    assert news in titles(person)
    assert (wallet(person).balance_micros, credits.wallet_of(world.group).balance_micros) == (0, micros(15))


@pytest.mark.parametrize("moved", ["user", "group"])
def test_a_membership_that_a_super_admin_points_elsewhere_is_told_as_a_removal_and_an_addition(world, outsider, moved):
    student, speech = world.person("student", balance=0), world.new_group("Speech")
    change = {"user": outsider.pk} if moved == "user" else {"group": speech.pk}
    response = world.api(world.admin).patch(f"/api/v1/memberships/{student.memberships.get().pk}", change)
    assert response.status_code == 200
    assert "You were removed from Vision" in titles(student)
    added, place = (outsider, "Vision") if moved == "user" else (student, "Speech")
    assert f"You were added to {place}" in titles(added)


def test_someone_who_is_added_in_the_admin_is_told(world, outsider):
    form = {"user": outsider.pk, "group": world.group.pk, "role": "member"}
    assert world.signed_in(world.admin).post("/admin/accounts/membership/add/", form).status_code == 302
    assert titles(outsider) == ["You were added to Vision"]
