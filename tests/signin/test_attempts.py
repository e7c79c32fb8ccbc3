"""A class behind one address gets in, and guessing stays slow. The clock stands still, so all is within one minute."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.core.cache import cache
from django.db import connection
from django.test import Client

from apps.accounts.models import User
from apps.accounts.services import create_users
from apps.audit.models import AuditEntry
from tests.pages.reading import Page
from tests.signin.steps import CODE, LOGIN, RESET, enrol, enter, is_signed_in, reset_password, sign_in, with_password
from tests.support.ports import free_port
from tests.support.world import PASSWORD

NEW = "a new and longer phrase"
LOCKED = "Too many failed"


def attempt(email, password="a guess", *, browser=None, address="192.0.2.1"):
    return (browser or Client()).post(LOGIN, {"login": email, "password": password}, REMOTE_ADDR=address)


def gets_in(user, password=PASSWORD, **options):
    return attempt(user.email, password, **options).status_code == 302


def guesses_checked(email, addresses):
    return sum("not correct" in attempt(email, address=address).text for address in addresses)


def many_addresses(count):
    return [f"198.51.100.{number}" for number in range(count)]


def a_class_of(count, password_hash=None):
    create_users(people := [User(email=f"student{number}@example.org") for number in range(count)], actor=None)
    if password_hash:
        User.objects.filter(email__startswith="student").update(password=password_hash)
    return people


@pytest.mark.embedded
def test_a_class_of_200_mistypes_and_gets_in_and_so_does_the_admin(world, alice):
    people, browser = a_class_of(200, alice.password), Client()
    for person in people:
        assert "not correct" in attempt(person.email, browser=browser).text
    assert gets_in(with_password(world.admin))
    for person in people:
        browser.cookies.clear()
        assert gets_in(person, browser=browser)


@pytest.mark.embedded
def test_a_class_sets_its_first_passwords_by_mail(world):
    for person in a_class_of(25):
        assert "Your password is changed" in Page(reset_password(Client(), person, NEW))


@pytest.mark.embedded
def test_a_class_signs_up(world, settings, mailoutbox):
    settings.OPEN_SIGNUP, settings.ACCOUNT_EMAIL_VERIFICATION = True, "mandatory"
    for number in range(25):
        Client().post("/accounts/signup/", {"email": f"s{number}@example.org", "password1": NEW, "password2": NEW})
    assert len(mailoutbox) == 25


@pytest.mark.embedded
def test_a_class_mistypes_its_codes(world, alice):
    people = a_class_of(12, alice.password)
    phones = [enrol(world, sign_in(person)) for person in people]
    browsers = [sign_in(person) for person in people]
    for browser, phone in zip(browsers, phones, strict=True):
        assert "That code is wrong" in browser.post(CODE, {"code": phone.wrong_code()}).text
    for browser, phone in zip(browsers, phones, strict=True):
        browser.post(CODE, {"code": phone.code()})
    assert all(map(is_signed_in, browsers))


def test_fumbling_a_new_password_is_no_guess_but_the_current_one_is(alice):
    browser = sign_in(alice)

    def change(old, new):
        return browser.post("/accounts/password/change/", {"oldpassword": old, "password1": new, "password2": new})

    assert all("too short" in change(PASSWORD, "short").text for _ in range(7))
    assert [LOCKED in change("a guess", NEW).text for _ in range(6)] == [False] * 5 + [True]


def test_a_script_with_an_old_token_does_not_keep_its_neighbours_from_signing_in(alice, settings):
    settings.ANONYMOUS_REQUESTS_PER_MINUTE = 2
    for _ in range(3):
        Client().get("/api/v1/sessions", headers={"Authorization": "Bearer old"})
    assert is_signed_in(sign_in(alice))


def test_one_address_gets_ten_guesses_an_hour_and_locks_nobody_out_elsewhere(world, alice):
    checked = []
    for _ in range(4):
        checked.append(guesses_checked(alice.email.upper(), ["192.0.2.1"] * 6))
        assert gets_in(alice, address="192.0.2.2")
        world.outage(minutes=6)
    assert checked == [5, 5, 0, 0]


@pytest.mark.parametrize("email", ["alice@example.org", "nobody@example.org"])
def test_many_addresses_get_twenty_guesses_an_hour_whether_or_not_there_is_an_account(world, alice, email):
    assert guesses_checked(email, many_addresses(22)) == 20
    cache.clear()
    assert "Try again in 60 minutes" in attempt(email, PASSWORD).text
    world.outage(hours=1)
    assert guesses_checked(email, many_addresses(1)) == 1


def test_a_stranger_cannot_lock_the_owner_out_of_a_browser_that_they_have_used(world, alice):
    own, bobs = sign_in(alice), sign_in(world.person("bob"))
    for browser in (own, bobs):
        browser.post("/accounts/logout/")
    guesses_checked(alice.email, ["192.0.2.1"] * 5 + many_addresses(20))
    assert [gets_in(alice, browser=browser) for browser in (Client(), bobs, own)] == [False, False, True]


def test_a_reset_lets_the_owner_in_while_the_guessing_goes_on_and_forgets_other_browsers(alice):
    intruder = sign_in(alice)
    guesses_checked(alice.email, many_addresses(20))
    reset_password(browser := Client(), alice, NEW)
    guesses_checked(alice.email, many_addresses(20))
    assert [gets_in(alice, NEW, browser=each) for each in (intruder, browser)] == [False, True]


def test_typos_are_forgiven_at_the_next_sign_in(alice):
    for _ in range(3):
        assert guesses_checked(alice.email, ["192.0.2.1"] * 4) == 4
        assert gets_in(alice)


def test_one_address_cannot_try_every_account_or_ask_for_mail_without_end(world, monkeypatch):
    monkeypatch.setattr("apps.signin.services.attempts.PER_ADDRESS", {timedelta(hours=1): 3})
    assert [LOCKED in attempt(f"s{number}@example.org").text for number in range(4)] == [False] * 3 + [True]
    assert [Client().post(RESET, {"email": "a@example.org"}).status_code for _ in range(4)] == [302] * 3 + [429]


def test_a_stranger_cannot_flood_a_mailbox(alice, mailoutbox):
    assert {Client().post(RESET, {"email": alice.email}).status_code for _ in range(8)} == {302}
    assert len(mailoutbox) == 3


def test_a_password_reset_does_not_buy_more_guesses_at_the_code(world, alice):
    phone = enrol(world, sign_in(alice))
    for _ in range(5):
        enter(sign_in(alice), phone.wrong_code())
    reset_password(Client(), alice, NEW)
    assert LOCKED in Page(enter(sign_in(alice, NEW), phone.code()))


def test_failures_and_lockouts_are_audited_once_a_minute(world, alice):
    phone = enrol(world, sign_in(bob := world.person("bob")))
    enter(sign_in(bob), phone.wrong_code())
    for _ in range(2):
        guesses_checked(alice.email, ["192.0.2.1"] * 8)
        world.outage(minutes=1)
    for typed in ("my-password@typed.here", "another@example.org"):
        attempt(typed)

    entries = AuditEntry.objects.filter(action__in=["user.fail_sign_in", "user.lock_out"])
    assert sorted((entry.action, entry.target, entry.after["step"], entry.after["address"]) for entry in entries) == [
        ("user.fail_sign_in", alice.email, "password", "192.0.2.1"),
        ("user.fail_sign_in", "an unknown address", "password", "192.0.2.1"),
        ("user.fail_sign_in", bob.email, "code", "127.0.0.1"),
        *[("user.lock_out", alice.email, "password", "192.0.2.1")] * 2,
    ]


@pytest.mark.embedded
def test_codes_and_resets_need_no_cache(world, alice, settings):
    settings.REDIS_URL = url = f"redis://127.0.0.1:{free_port()}"
    settings.CACHES = {"default": {"BACKEND": "django.core.cache.backends.redis.RedisCache", "LOCATION": url}}
    phone = enrol(world, sign_in(alice))
    reset_password(Client(), alice, NEW)
    enter(browser := sign_in(alice, NEW), code := phone.code())
    assert is_signed_in(browser)
    assert "has been used" in Page(enter(sign_in(alice, NEW), code))


@pytest.mark.django_db(transaction=True)
def test_guesses_that_are_sent_together_do_not_pass_the_limit(alice):
    def guess(_):
        try:
            return guesses_checked(alice.email, ["192.0.2.1"])
        finally:
            connection.close()

    with ThreadPoolExecutor(15) as threads:
        at_once = sum(threads.map(guess, range(15)))
    assert at_once + guesses_checked(alice.email, ["192.0.2.1"] * 6) == 5
