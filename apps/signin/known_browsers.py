"""A cookie that says whose sign-ins a browser has completed. It opens nothing: it only picks the count of guesses."""

from datetime import timedelta

from django.conf import settings
from django.http import HttpRequest, HttpResponseBase
from django.utils.crypto import constant_time_compare

from apps.accounts.models import User
from apps.core import secret_store

LIFETIME = timedelta(days=365)
MOST_ACCOUNTS = 10

_NEW_MARK = "gshare.known_browser"  # A key in the request's META.
_MARK_LENGTH = 32


def is_known(request: HttpRequest, email: str) -> bool:
    user = User.objects.filter(email=email.lower()).first()
    return user is not None and any(constant_time_compare(mark, _mark_of(user)) for mark in _marks_in(request))


def remember(request: HttpRequest, user: User) -> None:
    request.META[_NEW_MARK] = _mark_of(user)


def write_cookie(request: HttpRequest, response: HttpResponseBase) -> None:
    if new := request.META.get(_NEW_MARK):
        marks = [new, *(mark for mark in _marks_in(request) if mark != new)]
        response.set_cookie(
            settings.KNOWN_BROWSER_COOKIE_NAME,
            ".".join(marks[:MOST_ACCOUNTS]),
            max_age=LIFETIME,
            secure=settings.SESSION_COOKIE_SECURE,
            httponly=True,
            samesite="Lax",
        )


def _marks_in(request: HttpRequest) -> list[str]:
    marks = request.COOKIES.get(settings.KNOWN_BROWSER_COOKIE_NAME, "").split(".")[:MOST_ACCOUNTS]
    return [mark for mark in marks if len(mark) == _MARK_LENGTH and mark.isascii() and mark.isalnum()]


def _mark_of(user: User) -> str:
    """A reset makes strangers of all browsers, since one may have been an intruder's."""
    return secret_store.derive("known-browser", f"{user.pk} {user.times_reset}")[:_MARK_LENGTH]
