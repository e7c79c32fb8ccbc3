"""What a person does to sign in, and the authenticator app on their phone."""

import base64
import re
import time

from cryptography.hazmat.primitives.hashes import SHA1
from cryptography.hazmat.primitives.twofactor.totp import TOTP
from django.core import mail
from django.test import Client

from tests.pages.reading import submit
from tests.support.world import PASSWORD

LOGIN = "/accounts/login/"
RESET = "/accounts/password/reset/"
CODE = "/accounts/code/"
TWO_FACTOR = "/accounts/two-factor/"
ENROL = f"{TWO_FACTOR}set-up/"


def sign_in(user, password=PASSWORD):
    browser = Client()
    browser.post(LOGIN, {"login": user.email, "password": password})
    return browser


def reset_password(browser, user, password):
    """Follow the mailed link, and return the page that it ends on."""
    submit(browser, RESET, email=user.email)
    link = re.search(r"http://testserver(\S+)", mail.outbox[-1].body)[1]
    return submit(browser, browser.get(link).url, password1=password, password2=password, follow=True)


def is_signed_in(browser):
    return browser.get("/tokens/").status_code == 200


def with_password(user):
    user.set_password(PASSWORD)
    user.save()
    return user


class Phone:
    """Scans the enrolment page. Its codes come from another implementation than gShare's."""

    def __init__(self, browser):
        self.secret = re.search(r'id="secret">(\w+)<', browser.get(ENROL).text)[1]

    def code(self, seconds_ahead=0):
        return TOTP(base64.b32decode(self.secret), 6, SHA1(), 30).generate(time.time() + seconds_ahead).decode()

    def wrong_code(self):
        valid = {self.code(offset) for offset in (-30, 0, 30)}
        return next(code for digit in "0123" if (code := digit * 6) not in valid)


def enrol(world, browser):
    """Return the phone, with the recovery codes written on its back, once it shows a code that was not used."""
    phone = Phone(browser)
    phone.recovery_codes = codes_on(browser.post(ENROL, {"code": phone.code()}, follow=True))
    world.outage(seconds=30)
    return phone


def codes_on(response):
    return re.findall(r"(\d{8})<br>", response.text)


def enter(browser, code):
    return submit(browser, CODE, code=code, follow=True)
