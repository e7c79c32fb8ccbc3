import re

import pytest
from django.core.exceptions import ValidationError
from django.test import Client

from apps.accounts.models import User
from apps.people.models import Invitation
from apps.people.services.credentials import assign_password
from apps.people.services.invitations import hand_over
from tests.pages.reading import Page, submit, visit
from tests.support.world import PASSWORD, fresh

pytestmark = pytest.mark.embedded

LOGIN = "/accounts/login/"
CHANGE = "/accounts/password/change/"
RESET = "/accounts/password/reset/"
SIGNUP = "/accounts/signup/"
NEW_PASSWORD = "a new and longer phrase"


@pytest.fixture
def visitor(alice):
    return Client()


def sign_in(visitor, email="alice@example.org", password=PASSWORD, path=LOGIN):
    return Page(submit(visitor, path, login=email, password=password, follow=True))


def is_signed_in(visitor):
    return visitor.get("/wallet/").status_code == 200


def link_in(email):
    return re.search(r"http://testserver(\S+)", email.body)[1]


def test_signing_in_leads_to_the_page_that_was_asked_for(visitor):
    assert "Statement" in sign_in(visitor, "Alice@Example.org", path=visitor.get("/wallet/").url)
    assert is_signed_in(visitor)


def test_a_wrong_password_is_explained_and_the_address_kept(visitor):
    page = sign_in(visitor, password="not my password")
    assert "not correct" in page
    assert page.answers["login"] == "alice@example.org"
    assert not is_signed_in(visitor)


def test_five_wrong_passwords_lock_signing_in_for_a_while(world, visitor):
    for _ in range(5):
        sign_in(visitor, password="not my password")
    assert "Too many failed login attempts" in sign_in(visitor)
    assert not is_signed_in(visitor)
    world.outage(minutes=6)
    sign_in(visitor)
    assert is_signed_in(visitor)


def test_a_flood_of_attempts_gets_a_page_of_ours(visitor, settings):
    settings.ANONYMOUS_REQUESTS_PER_MINUTE = 30
    for _ in range(30):
        visitor.post(LOGIN)
    assert "The limit is 30 forms" in Page(visitor.post(LOGIN), status=429)


def test_a_disabled_account_is_told_so(alice, visitor):
    User.objects.filter(pk=alice.pk).update(is_active=False)
    assert "This account is disabled" in sign_in(visitor)
    assert not is_signed_in(visitor)


def test_signing_out_takes_a_post(client):
    assert "Your sessions keep running" in visit(client, "/accounts/logout/")
    assert is_signed_in(client)
    client.post("/accounts/logout/")
    assert not is_signed_in(client)


def test_a_password_is_reset_by_a_link_that_works_once(visitor, mailoutbox):
    assert "Check your email" in Page(submit(visitor, RESET, email="alice@example.org", follow=True))
    link = link_in(mailoutbox[0])
    done = submit(visitor, visitor.get(link).url, password1=NEW_PASSWORD, password2=NEW_PASSWORD, follow=True)
    assert "Your password is changed" in Page(done)
    assert "That link no longer works" in visit(Client(), link, follow=True)
    sign_in(visitor, password=NEW_PASSWORD)
    assert is_signed_in(visitor)


def test_a_reset_for_an_unknown_address_looks_the_same_and_sends_nothing(visitor, mailoutbox):
    assert "Check your email" in Page(submit(visitor, RESET, email="nobody@example.org", follow=True))
    assert mailoutbox == []


def test_an_assigned_password_must_be_replaced_before_anything_else(world, alice, visitor):
    assigned = "chosen by an admin"
    assign_password(alice, assigned, actor=world.admin)
    assert "was chosen for you" in sign_in(visitor, password=assigned)
    assert visitor.get("/sessions/new/").url == CHANGE

    def change_to(password):
        return Page(submit(visitor, CHANGE, oldpassword=assigned, password1=password, password2=password, follow=True))

    assert "other than the current one" in change_to(assigned)
    assert "too short" in change_to("short")
    assert "cannot be your email address" in change_to("Alice@Example.org ")
    assert "No sessions yet" in change_to(NEW_PASSWORD)
    assert fresh(alice).check_password(NEW_PASSWORD)
    assert "was chosen for you" not in visit(visitor, CHANGE)


def test_sign_up_is_closed_by_default(visitor):
    assert "Ask an admin" in visit(visitor, LOGIN)
    response = visitor.post(SIGNUP, {"email": "new@example.org", "password1": PASSWORD, "password2": PASSWORD})
    assert "Sign-up is closed" in Page(response)
    assert not User.objects.filter(email="new@example.org").exists()


def test_open_sign_up_lets_a_person_in_once_their_address_is_confirmed(settings, visitor, mailoutbox):
    settings.OPEN_SIGNUP, settings.ACCOUNT_EMAIL_VERIFICATION = True, "mandatory"
    assert SIGNUP in visit(visitor, LOGIN).values_of("href")
    submit(visitor, SIGNUP, email="new@example.org", password1=PASSWORD, password2=PASSWORD)
    assert "Check your email" in sign_in(visitor, "new@example.org")
    assert not is_signed_in(visitor)

    submit(visitor, link_in(mailoutbox[0]))
    assert "You have no credit yet" in sign_in(visitor, "new@example.org")
    assert not User.objects.get(email="new@example.org").is_super_admin


def test_a_stale_confirmation_link_says_what_to_do(visitor):
    assert "signing in sends a new one" in visit(visitor, "/accounts/confirm-email/stale/")


def test_no_way_of_setting_a_password_takes_the_address(world, visitor):
    address = "long.enough.name@example.org"
    invited = world.api(world.admin).post("/api/v1/invitations", {"email": address, "group": world.group.pk}).json()
    link = hand_over(Invitation.objects.get(pk=invited["id"]), actor=world.admin)
    page = visitor.get(link.url).url
    for password in (address, "LongEnoughName"):
        assert "cannot be your email" in visitor.post(page, {"password": password, "again": password}).text
    person = world.person("someone")
    with pytest.raises(ValidationError, match="cannot be your email"):
        assign_password(person, person.email, actor=world.admin)
    assert visitor.post(page, {"password": NEW_PASSWORD, "again": NEW_PASSWORD}).status_code == 302
