import base64
import re

import pytest
from allauth.mfa.models import Authenticator
from django.contrib.sessions.models import Session as BrowserSession
from django.core import serializers
from django.core.cache import cache
from django.core.management import CommandError, call_command
from django.test import Client

from apps.accounts.models import Membership, Role
from apps.audit.models import AuditEntry
from apps.core import secret_store
from apps.people.services.credentials import assign_password
from apps.signin.models import AuthenticatorApp
from tests.pages.reading import Page, submit, visit
from tests.signin.steps import (
    CODE,
    ENROL,
    LOGIN,
    TWO_FACTOR,
    Phone,
    codes_on,
    enrol,
    enter,
    is_signed_in,
    sign_in,
    with_password,
)
from tests.support.world import PASSWORD

pytestmark = [pytest.mark.embedded, pytest.mark.quick]

REMOVE = f"{TWO_FACTOR}remove/"
RECOVERY = f"{TWO_FACTOR}recovery-codes/"
NEW_PASSWORD = "a new and longer phrase"


@pytest.fixture
def browser(alice):
    return sign_in(alice)


@pytest.fixture
def phone(world, browser):
    return enrol(world, browser)


def gets_in(user, code):
    enter(browser := sign_in(user), code)
    return is_signed_in(browser)


def actions_on(user):
    return set(AuditEntry.objects.filter(target_id=user.pk).values_list("action", flat=True))


def reset_in_admin(admin, user):
    chosen = {"action": "reset", "_selected_action": AuthenticatorApp.objects.get(user=user).pk, "answered": "yes"}
    return admin.post("/admin/signin/authenticatorapp/", chosen, follow=True).text


def test_enrolling_takes_a_right_code_and_a_mistake_or_a_second_click_loses_nothing(alice, browser):
    phone = Phone(browser)
    page = Page(browser.post(ENROL, {"code": phone.wrong_code()}))
    assert ("That code is wrong" in page, Authenticator.objects.exists()) == (True, False)
    picture = next(source for source in page.values_of("src") if source.startswith("data:image/svg+xml"))
    assert b"<svg" in base64.b64decode(picture.partition(",")[2])
    assert Phone(browser).secret == phone.secret

    first, second = (codes_on(browser.post(ENROL, {"code": phone.code()}, follow=True)) for _ in range(2))
    assert (len(set(first)), first) == (10, second)
    assert "user.enrol_totp" in actions_on(alice)
    assert "authenticator app was added" in alice.notifications.first().title


def test_a_password_alone_no_longer_signs_in(alice, phone):
    browser = Client()
    assert "Enter your code" in Page(
        submit(browser, f"{LOGIN}?next=/tokens/", login=alice.email, password=PASSWORD, follow=True)
    )
    assert "That code is wrong" in Page(enter(browser, phone.wrong_code()))
    assert "required" in Page(browser.post(CODE))
    assert not is_signed_in(browser)
    assert "API tokens" in Page(enter(browser, f"{phone.code()[:3]} {phone.code()[3:]}"))


def test_a_sign_in_that_waits_for_a_code_starts_over_once_cancelled_or_reset(alice, phone):
    cancelling, waiting = sign_in(alice), sign_in(alice)
    assert "Forgot your password?" in Page(cancelling.post(CODE, {"cancel": ""}, follow=True))
    call_command("reset_totp", alice.email)
    assert "Forgot your password?" in visit(waiting, CODE, follow=True)


def test_a_code_works_once_and_only_near_its_time(alice, phone):
    assert not gets_in(alice, phone.code(seconds_ahead=-30))  # It enrolled the phone.
    assert not gets_in(alice, phone.code(seconds_ahead=90))
    assert [gets_in(alice, phone.code()) for _ in range(2)] == [True, False]


def test_a_used_code_stays_used_when_the_cache_is_lost(world, alice, phone):
    assert gets_in(alice, used := phone.code())
    cache.clear()
    assert "has been used" in Page(enter(sign_in(alice), used))
    world.outage(seconds=30)
    assert gets_in(alice, phone.code())


def test_five_wrong_codes_stop_further_tries_from_any_browser_for_a_while(world, alice, phone):
    for _ in range(5):
        gets_in(alice, phone.wrong_code())
    assert "Too many failed" in Page(enter(sign_in(alice), phone.code()))
    world.outage(minutes=6)
    assert gets_in(alice, phone.code())


def test_a_recovery_code_works_once_and_new_ones_replace_the_old(alice, browser, phone):
    used, unused, *_ = phone.recovery_codes
    assert "9 recovery codes left" in Page(enter(sign_in(alice), used))
    assert not gets_in(alice, used)

    renewed = codes_on(browser.post(f"{RECOVERY}renew/", follow=True))
    assert (gets_in(alice, unused), gets_in(alice, renewed[0])) == (False, True)
    assert actions_on(alice) >= {"user.use_recovery_code", "user.renew_recovery_codes"}


def test_no_secret_is_kept_or_shown_in_plain_text(world, alice, browser, caplog):
    def everything():
        sessions = [row.get_decoded() for row in BrowserSession.objects.all()]
        rows = serializers.serialize("json", [*Authenticator.objects.all(), *AuditEntry.objects.all()])
        return f"{sessions} {rows} {caplog.text}"

    assert Phone(browser).secret not in everything()
    phone = enrol(world, browser)
    seed = secret_store.decrypt(Authenticator.objects.get(type="recovery_codes").data["seed"])
    app = AuthenticatorApp.objects.get()
    page = world.signed_in(world.admin).get(f"/admin/signin/authenticatorapp/{app.pk}/change/").text
    assert alice.email in page
    assert app.data["secret"] not in page
    assert [secret for secret in (phone.secret, seed) if secret in everything() + page] == []


def test_a_sign_in_from_before_enrolment_ends(world, alice, browser):
    earlier = sign_in(alice)
    enrol(world, browser)
    assert (is_signed_in(earlier), is_signed_in(browser)) == (False, True)


def test_a_password_reset_does_not_get_round_the_code(alice, phone, mailoutbox):
    submit(browser := Client(), "/accounts/password/reset/", email=alice.email)
    link = re.search(r"http://testserver(\S+)", mailoutbox[-1].body)[1]
    submit(browser, browser.get(link).url, password1=NEW_PASSWORD, password2=NEW_PASSWORD)
    assert not is_signed_in(browser)
    assert browser.post(LOGIN, {"login": alice.email, "password": NEW_PASSWORD}).url == CODE


def test_the_admin_opens_only_after_the_code(world):
    phone = enrol(world, sign_in(with_password(world.admin)))
    browser, skipped = sign_in(world.admin), world.signed_in(world.admin)
    browser.post("/admin/login/", {"username": world.admin.email, "password": PASSWORD})
    assert [each.get("/admin/").status_code for each in (browser, skipped)] == [302, 302]
    enter(browser, phone.code())
    assert browser.get("/admin/").status_code == 200


def test_it_can_be_turned_off(alice, browser, phone):
    assert "Signing in will take no code" in visit(browser, REMOVE)
    assert "It is off" in Page(browser.post(REMOVE, follow=True))
    assert is_signed_in(sign_in(alice))
    assert "user.remove_totp" in actions_on(alice)


def test_moving_to_another_device_retires_the_first(world, alice, browser, phone):
    new_phone = enrol(world, browser)
    assert not gets_in(alice, phone.recovery_codes[0])
    assert gets_in(alice, new_phone.code())
    assert secret_store.decrypt(AuthenticatorApp.objects.get().data["secret"]) == new_phone.secret != phone.secret


def test_a_browser_that_was_left_open_can_change_nothing(world, alice, browser, phone):
    world.outage(minutes=16)
    before = list(Authenticator.objects.values())
    for path in (ENROL, REMOVE, RECOVERY, f"{RECOVERY}renew/"):
        assert "Sign in again" in Page(browser.post(path))
    assert list(Authenticator.objects.values()) == before

    back = browser.post("/accounts/logout/", visit(browser, RECOVERY).answers, follow=True).redirect_chain[-1][0]
    submit(browser, back, login=alice.email, password=PASSWORD)
    assert codes_on(enter(browser, phone.code())) == phone.recovery_codes


@pytest.mark.parametrize("role", [Role.GROUP_ADMIN, Role.ORG_ADMIN, Role.SUPER_ADMIN])
def test_where_it_is_required_an_admin_must_enrol_first_and_cannot_remove_it(world, settings, role):
    settings.REQUIRE_ADMIN_TOTP = True
    admin = with_password(world.admin) if role == Role.SUPER_ADMIN else world.person("lead", role=role)
    browser = sign_in(admin)
    assert {browser.get(path).url for path in ("/", "/admin/", "/accounts/password/change/")} == {ENROL}
    assert browser.post("/tokens/", {"name": "way round", "days": 1}).url == ENROL
    assert "Sign out?" in visit(browser, "/accounts/logout/")
    assert "Admins here must use one" in visit(browser, ENROL)

    enrol(world, browser)
    assert "must use an authenticator app" in Page(browser.post(REMOVE), 403)
    assert is_signed_in(browser)


def test_it_is_required_from_the_moment_of_a_promotion_and_of_their_tokens_too(world, settings, alice, browser):
    settings.REQUIRE_ADMIN_TOTP = True
    api = world.api(alice)
    assert is_signed_in(browser)
    Membership.objects.filter(user=alice).update(role=Role.GROUP_ADMIN)
    assert browser.get("/").url == ENROL
    assert browser.get("/", headers={"HX-Request": "true"})["HX-Refresh"] == "true"
    assert api.get("/api/v1/users/me").status_code == 403


def test_an_assigned_password_is_replaced_before_enrolling(world, settings):
    settings.REQUIRE_ADMIN_TOTP = True
    assign_password(world.admin, PASSWORD, actor=None)
    browser = sign_in(world.admin)
    assert "Choose your own password" in visit(browser, "/admin/", follow=True)
    answers = {"oldpassword": PASSWORD, "password1": NEW_PASSWORD, "password2": NEW_PASSWORD}
    assert "Scan this" in Page(browser.post("/accounts/password/change/", answers, follow=True))


def test_a_super_admin_resets_a_lost_device_which_signs_it_out_but_not_their_own(world, alice, browser, phone):
    enrol(world, admin := sign_in(with_password(world.admin)))
    assert "Reset 1 authenticator app." in reset_in_admin(admin, alice)
    assert (is_signed_in(browser), is_signed_in(sign_in(alice))) == (False, True)
    assert AuditEntry.objects.get(action="user.reset_totp").actor_id == world.admin.pk
    assert "Change your own" in reset_in_admin(admin, world.admin)


def test_a_change_of_app_is_emailed_even_if_every_topic_is_unticked(world, alice, browser, mailoutbox):
    browser.post("/inbox/settings/", {})
    enrol(world, browser)
    world.run_task("nudge_emails")
    assert [mail.subject for mail in mailoutbox] == ["[gShare] An authenticator app was added to your account"]


def test_an_operator_resets_one_at_the_command_line(alice, phone):
    call_command("reset_totp", alice.email)
    assert (Authenticator.objects.exists(), is_signed_in(sign_in(alice))) == (False, True)
    with pytest.raises(CommandError, match="has no authenticator app"):
        call_command("reset_totp", alice.email)


def test_a_secret_that_another_key_encrypted_is_explained(settings, alice, phone):
    settings.SECRET_KEY = "another key"
    assert "GSHARE_SECRET_KEY" in Page(enter(sign_in(alice), phone.code()))
