"""What ends with a password or an authenticator app, and what an admin's token has to stand for."""

from importlib import import_module

import pytest
from django.apps import apps
from django.core.management import CommandError, call_command
from django.test import Client
from rest_framework.test import APIClient

from apps.accounts import services as accounts
from apps.accounts.models import ApiToken, Membership, Role
from apps.audit.models import AuditEntry
from apps.core.errors import Forbidden
from apps.notifications.models import Notification
from apps.sessions.models import ConnectLink
from apps.signin.claims import Claims
from apps.signin.services import identities
from tests.pages.reading import Page, submit, visit
from tests.signin.steps import enrol, is_signed_in, reset_password, sign_in, with_password
from tests.support.forms import OpenForm
from tests.support.world import PASSWORD, fresh

pytestmark = pytest.mark.quick

NEW = "a new and longer phrase"
ME = "/api/v1/users/me"


def holding(secret):
    return APIClient(headers={"Authorization": f"Bearer {secret}"})


def made_by(api, name="child"):
    return holding(api.post("/api/v1/tokens", {"name": name}).json()["token"])


def from_the_page(browser, name="laptop"):
    return holding(submit(browser, "/tokens/", name=name).context["secret"])


def in_the_admin(world, user, _monkeypatch):
    path = f"/admin/accounts/user/{user.pk}/change/"
    assert OpenForm(world.signed_in(world.admin), path).save(new_password=NEW) is None


def at_the_command_line(_world, user, monkeypatch):
    monkeypatch.setattr("apps.people.management.commands.changepassword.getpass", lambda _prompt: NEW)
    call_command("changepassword", user.email)


def as_the_emergency_admin(_world, _user, monkeypatch):
    monkeypatch.setattr("apps.signin.management.commands.restore_emergency_admin.getpass", lambda _prompt: NEW)
    call_command("restore_emergency_admin")


def by_a_reset_link(_world, user, _monkeypatch):
    assert "This revoked 2 API tokens" in Page(reset_password(Client(), user, NEW))


def on_their_own_page(_world, user, _monkeypatch):
    browser, answers = sign_in(user), {"oldpassword": PASSWORD, "password1": NEW, "password2": NEW}
    assert "This revoked 2 API tokens" in Page(browser.post("/accounts/password/change/", answers, follow=True))
    assert is_signed_in(browser)


def by_linking_an_unconfirmed_address(_world, user, _monkeypatch):
    user.emailaddress_set.update(verified=False)
    identities.admit(Claims("https://id.example.org", "1", user.email, True, "", None))


def by_resetting_the_authenticator(world, user, _monkeypatch):
    enrol(world, sign_in(user))
    call_command("reset_totp", user.email)


@pytest.mark.parametrize(
    "replace",
    [
        in_the_admin,
        at_the_command_line,
        as_the_emergency_admin,
        by_a_reset_link,
        on_their_own_page,
        by_linking_an_unconfirmed_address,
        by_resetting_the_authenticator,
    ],
)
def test_a_reset_ends_tokens_their_offspring_and_links_and_says_so(world, alice, settings, monkeypatch, replace):
    settings.EMERGENCY_ADMIN_EMAIL = alice.email
    browser, bystander = sign_in(alice), world.api(world.person("bob"))
    child = made_by(parent := from_the_page(browser))
    assert child.post(f"/api/v1/sessions/{world.start(alice).pk}/connect").status_code == 200
    assert ConnectLink.objects.exists()

    replace(world, alice, monkeypatch)

    assert [api.get(ME).status_code for api in (parent, child, bystander)] == [401, 401, 200]
    assert parent.post("/api/v1/tokens", {"name": "another"}).status_code == 401
    assert (ConnectLink.objects.exists(), is_signed_in(browser)) == (False, False)
    notice = Notification.objects.get(user=alice, body__contains="revoked 2 API tokens")
    assert all(name in notice.body for name in ("“laptop”", "“child”"))
    assert notice.email_due_at


def test_a_refused_password_ends_nothing(world, alice):
    api = world.api(alice)
    assert OpenForm(world.signed_in(world.admin), f"/admin/accounts/user/{alice.pk}/change/").save(new_password="short")
    assert api.get(ME).status_code == 200


def test_a_first_password_ends_nothing(world, alice):
    api, browser = world.api(alice), sign_in(alice)
    alice.set_unusable_password()
    alice.save()
    session = browser.session
    session["_auth_user_hash"] = alice.get_session_auth_hash()
    session.save()
    browser.post("/accounts/password/set/", {"password1": NEW, "password2": NEW})
    assert (fresh(alice).check_password(NEW), api.get(ME).status_code) == (True, 200)


def test_a_request_that_was_let_in_just_before_a_reset_makes_no_token(world, alice, monkeypatch):
    token, _ = accounts.issue_token(alice, name="old", actor=alice)
    at_the_command_line(world, alice, monkeypatch)
    with pytest.raises(Forbidden):
        accounts.issue_token(alice, name="late", made_with=token, actor=alice)
    with pytest.raises(Forbidden):
        accounts.issue_token_to_browser(alice, name="late", days=1)


# Where admins must use an authenticator app


@pytest.mark.parametrize("role", [Role.GROUP_ADMIN, Role.ORG_ADMIN, Role.SUPER_ADMIN])
def test_an_admins_token_works_only_if_it_was_made_behind_a_code(world, settings, role):
    admin = with_password(world.admin) if role == Role.SUPER_ADMIN else world.person("lead", role=role)
    earlier = from_the_page(browser := sign_in(admin), "earlier")
    settings.REQUIRE_ADMIN_TOTP = True

    assert earlier.get(ME).json()["error"]["code"] == "second_factor_required"
    assert earlier.post("/api/v1/tokens", {"name": "way round"}).status_code == 403
    assert AuditEntry.objects.filter(action="access.denied", actor_id=admin.pk).exists()

    enrol(world, browser)
    assert "so replace them: “earlier”" in visit(browser, "/tokens/")
    later = from_the_page(browser)
    assert [api.get(ME).status_code for api in (earlier, later, made_by(later))] == [403, 200, 200]


def test_a_token_from_before_the_app_cannot_make_one_that_survives_a_promotion(world, settings, alice):
    settings.REQUIRE_ADMIN_TOTP = True
    earlier = from_the_page(browser := sign_in(alice))
    enrol(world, browser)
    tokens = [earlier, made_by(earlier), from_the_page(browser)]
    assert [api.get(ME).status_code for api in tokens] == [200, 200, 200]
    Membership.objects.filter(user=alice).update(role=Role.GROUP_ADMIN)
    assert [api.get(ME).status_code for api in tokens] == [403, 403, 200]


def test_a_token_does_not_stand_for_an_app_that_was_removed(world, settings, alice):
    enrol(world, browser := sign_in(alice))
    api = from_the_page(browser)
    browser.post("/accounts/two-factor/remove/")
    settings.REQUIRE_ADMIN_TOTP = True
    Membership.objects.filter(user=alice).update(role=Role.GROUP_ADMIN)
    assert api.get(ME).status_code == 403


@pytest.mark.parametrize("path", ["/metrics", "/prometheus/api/v1/labels"])
def test_it_binds_metrics_too(world, settings, path):
    api = world.api(world.admin)
    settings.REQUIRE_ADMIN_TOTP = True
    answer = api.get(path)
    assert (answer.status_code, "authenticator app" in answer.text) == (403, True)


def test_the_command_line_makes_no_token_that_would_be_refused(world, settings):
    settings.REQUIRE_ADMIN_TOTP = True
    with pytest.raises(CommandError, match="authenticator app"):
        call_command("create_token", world.admin.email)
    assert not ApiToken.objects.exists()
    enrol(world, sign_in(with_password(world.admin)))
    assert holding(call_command("create_token", world.admin.email)).get(ME).status_code == 200


def test_the_upgrade_keeps_the_tokens_that_were_made_after_the_app(world, settings):
    earlier = from_the_page(browser := sign_in(with_password(world.admin)))
    world.outage(minutes=1)
    enrol(world, browser)
    later = from_the_page(browser)
    ApiToken.objects.update(has_second_factor=False)
    import_module("apps.signin.migrations.0004_mark_tokens_made_behind_a_code").mark_tokens(apps, None)
    settings.REQUIRE_ADMIN_TOTP = True
    assert [api.get(ME).status_code for api in (earlier, later)] == [403, 200]
