"""The sweep over what ends by itself. An expired membership grants nothing whether or not it has run."""

from collections import defaultdict
from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from apps.accounts.models import Membership, User
from apps.accounts.scopes import Scope, admins_of
from apps.core.wording import counted, format_last_day, listed
from apps.fleet.services.inventory import lock_fleet
from apps.notifications.models import Notification, Topic
from apps.notifications.services import notify_all
from apps.people.models import Invitation
from apps.people.services.memberships import end_expired

WARNING = timedelta(days=7)
BATCH_SIZE = 500


@transaction.atomic
def sweep() -> None:
    lock_fleet()
    now = timezone.now()
    rows = Membership.including_expired.select_related("user", "group__organization", "organization")
    _end(list(rows.expired()[:BATCH_SIZE]))
    _warn(list(rows.current().filter(expires_at__lte=now + WARNING, warned_of_expiry=False)[:BATCH_SIZE]))
    # Whoever came in by single sign-on, a password reset or another link needs no first password.
    signed_in = User.objects.exclude(last_login=None).values("email")
    Invitation.objects.unanswered().filter(already_added=True, email__in=signed_in).update(accepted_at=now)


def _end(expired: list[Membership]) -> None:
    end_expired(expired)
    body = "Your sessions in it are paused, and its unused credit goes back to it. Its admins can add you again."
    notify_all(
        [
            Notification(user=row.user, topic=Topic.PEOPLE, title=f"Your membership of {row.scope} ended", body=body)
            for row in expired
        ]
    )


def _warn(ending: list[Membership]) -> None:
    news = []
    emails: defaultdict[Scope, list[str]] = defaultdict(list)
    for row in ending:
        last_day = format_last_day(row.expires_at or timezone.now(), row.scope.zone)
        title = f"Your last day in {row.scope} is {last_day}"
        body = "Your sessions in it then pause and cannot be resumed. You can still download their files."
        news.append(Notification(user=row.user, topic=Topic.PEOPLE, title=title, body=body))
        emails[row.scope].append(row.user.email)
    for scope, people in emails.items():
        title = f"{counted(len(people), 'membership')} of {scope} will end within {WARNING.days} days"
        path = f"/manage/{scope.pk}/people/"
        news += [
            Notification(user=admin, topic=Topic.PEOPLE, title=title, body=listed(people), path=path)
            for admin in admins_of(scope)
        ]
    Membership.including_expired.filter(pk__in=[row.pk for row in ending]).update(warned_of_expiry=True)
    notify_all(news)
