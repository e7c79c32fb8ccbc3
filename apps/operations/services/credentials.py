"""Ending people's ways in. Any of them may have been revoked after the backup was made."""

from datetime import timedelta

from allauth.account.models import EmailConfirmation
from allauth.socialaccount.models import SocialToken
from django.contrib.auth.hashers import UNUSABLE_PASSWORD_PREFIX, make_password
from django.contrib.sessions.models import Session as SignIn
from django.db.models import F
from django.utils import timezone

from apps.accounts.models import ApiToken, User
from apps.core.models import IdempotencyKey
from apps.monitoring.tenants.models import MetricsToken
from apps.people.models import Invitation
from apps.sessions.models import ConnectLink


def end_all() -> None:
    now = timezone.now()
    for model in (SignIn, ConnectLink, IdempotencyKey, EmailConfirmation, SocialToken):
        model.objects.all().delete()
    ApiToken.objects.filter(revoked_at=None).update(revoked_at=now)
    MetricsToken.objects.filter(revoked_at=None).update(revoked_at=now)
    unanswered = Invitation.objects.filter(accepted_at=None, revoked_at=None, expires_at__gt=now)
    unanswered.update(digest="", expires_at=now, email_due_at=None)
    _end_reset_links()


def _end_reset_links() -> None:
    """They are not stored. Each is signed over its person's password hash and the second of their last sign-in."""
    User.objects.exclude(last_login=None).update(last_login=F("last_login") + timedelta(seconds=1))
    never_signed_in = User.objects.filter(last_login=None)
    without_password = never_signed_in.filter(password__startswith=UNUSABLE_PASSWORD_PREFIX) | never_signed_in.filter(
        password=""
    )
    without_password.update(password=make_password(None))  # An invitation can still give them their first.
    never_signed_in.exclude(password__startswith=UNUSABLE_PASSWORD_PREFIX).update(last_login=F("created_at"))
