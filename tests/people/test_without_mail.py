"""An installation with no mail server, which is the default."""

from importlib import import_module

import pytest
from django.apps import apps
from django.contrib.auth import authenticate
from django.test import Client

from apps.accounts.models import Membership, User
from apps.audit.models import AuditEntry
from apps.notifications.services import notify
from apps.operations.doctor import stores
from apps.people.models import Invitation
from tests.pages.reading import Page, visit
from tests.support.world import PASSWORD, START, fresh

pytestmark = pytest.mark.embedded

CHOSEN = dict.fromkeys(["password", "again"], "a password of my own")


@pytest.fixture(autouse=True)
def no_mail_server(settings, tmp_path):
    settings.EMAIL_BACKEND, settings.EMAIL_FILE_PATH = "django.core.mail.backends.filebased.EmailBackend", tmp_path


def invite(world, lead, email="new@example.org"):
    return world.api(lead).post("/api/v1/invitations", {"email": email, "group": world.group.pk}).json()


def link_for(world, admin, invitation):
    return world.api(admin).post(f"/api/v1/invitations/{invitation['id']}/link").json()


def test_an_invitation_says_that_no_mail_was_sent_even_once_there_is_a_server(world, lead, settings):
    client, form = world.signed_in(lead), {"email": "new@example.org", "role": "member"}
    page = Page(client.post(f"/manage/{world.group.pk}/people/add/", form, follow=True))
    assert "is invited, but no mail was sent" in page
    assert f"{settings.PUBLIC_URL}/groups/" in page
    world.run_task("send_invitations")
    settings.EMAIL_BACKEND = "django.core.mail.backends.locmem.EmailBackend"
    [shown] = world.api(lead).get("/api/v1/invitations").json()["results"]
    assert (shown["state"], shown["sent_at"]) == ("not_sent", None)
    client.post(f"/manage/invitations/{shown['id']}/resend/")
    world.run_task("send_invitations")
    assert Invitation.objects.get().state == "sent"


def test_the_link_that_a_lead_gets_opens_no_account(world, lead, settings):
    link = link_for(world, lead, invite(world, lead))
    assert link == {"url": f"{settings.PUBLIC_URL}/groups/", "is_secret": False}
    world.signed_in(lead).post(f"/invitations/{Invitation.objects.get().pk}/", CHOSEN)
    assert not User.objects.filter(email="new@example.org").exists()


def test_a_super_admins_link_lets_a_new_person_in_and_replaces_the_one_before(world, lead, client):
    invitation = invite(world, lead)
    old, link = (link_for(world, world.admin, invitation)["url"] for _ in "12")
    world.run_task("send_invitations")
    assert Client().get(old, follow=True).status_code == 404
    client.post(client.get(link).url, CHOSEN)
    assert authenticate(email="new@example.org", password=CHOSEN["password"]).may_work_in(world.group)
    assert AuditEntry.objects.filter(action="invitation.hand_over").count() == 2
    assert link_for(world, world.admin, invitation)["error"]["code"] == "invitation_ended"


def test_no_link_opens_an_account_that_is_in_use(world, lead, client):
    known = world.person("known", role=None)
    client.post(client.get(link_for(world, world.admin, invite(world, lead, known.email))["url"]).url, CHOSEN)
    assert fresh(known).check_password(PASSWORD)
    assert not known.memberships.exists()


def test_nothing_else_claims_to_have_been_mailed(world, alice, client):
    notify(alice, "News", "")
    world.run_task("nudge_emails")
    assert alice.notifications.values_list("email_due_at", "emailed_at").get() == (None, None)
    page = visit(client, "/accounts/password/reset/done/")
    assert ("No mail was sent" in page, "on its way" in page) == (True, False)


def test_doctor_warns(settings):
    [check] = stores.mail_server()
    assert check.verdict.name == "WARNING"
    settings.EMAIL_BACKEND = "django.core.mail.backends.smtp.EmailBackend"
    assert stores.mail_server()[0].verdict.name == "OK"


def test_an_upgrade_marks_what_was_never_mailed_or_agreed_to(world, lead):
    for admin, email in [(lead, "a@example.org"), (world.admin, "b@example.org")]:
        world.api(admin).post("/api/v1/memberships", {"email": email, "group": world.group.pk})
    Membership.objects.update(awaits_consent=False)
    Invitation.objects.update(email_due_at=None, sent_at=START)
    import_module("apps.people.migrations.0003_mark_unconfirmed_and_unsent").mark(apps, None)
    assert Membership.objects.get(awaits_consent=True).user.email == "a@example.org"
    assert {row.state for row in Invitation.objects.all()} == {"not_sent"}
