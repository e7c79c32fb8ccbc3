"""The secret address from which a person's calendar program reads their bookings."""

import secrets

from django.conf import settings
from django.db import transaction
from django.urls import reverse

from apps.accounts.models import User
from apps.accounts.services import token_digest
from apps.audit import services as audit
from apps.sessions.bookings.models import CalendarFeed


@transaction.atomic
def renew(user: User) -> tuple[CalendarFeed, str]:
    """Return the new address too, which cannot be recovered afterwards. The one before stops working."""
    withdraw(user, actor=user)
    secret, endings = secrets.token_urlsafe(32), user.times_disabled + user.times_reset
    feed = audit.create(CalendarFeed(user=user, digest=token_digest(secret), endings=endings), actor=user)
    return feed, settings.PUBLIC_URL + reverse("booking_feed", args=[secret])


@transaction.atomic
def withdraw(user: User, *, actor: User) -> None:
    User.objects.locked().get(pk=user.pk)
    if feed := CalendarFeed.objects.filter(user=user).first():
        audit.delete(feed, actor=actor)


def reader_of(secret: str) -> User | None:
    feed = CalendarFeed.objects.select_related("user").filter(digest=token_digest(secret)).first()
    return feed.user if feed and feed.works else None
