"""Authenticator apps and recovery codes. allauth computes and checks the codes."""

from allauth.core.internal.cryptokit import compare_user_code
from allauth.mfa.adapter import get_adapter
from allauth.mfa.models import Authenticator
from allauth.mfa.recovery_codes.internal.auth import RecoveryCodes
from allauth.mfa.totp.internal.auth import format_hotp_value, hotp_value, yield_hotp_counters_from_time
from django.db import transaction
from django.urls import reverse

from apps.accounts.models import User
from apps.accounts.token_rules import needs_second_factor
from apps.audit import services as audit
from apps.core.errors import Forbidden, Refusal
from apps.notifications.services import notify_of_account
from apps.people.services.credentials import end_credentials
from apps.sessions.services import access
from apps.signin.models import Attempt, AuthenticatorApp


@transaction.atomic
def enrol(user: User, secret: str, code: str, *, sign_in: str) -> AuthenticatorApp:
    """Replace whatever app and recovery codes they had, if `code` shows that the new app has the secret."""
    if (period := _period_of(secret, code)) is None:
        raise get_adapter().validation_error("incorrect_code")
    data = {"secret": get_adapter().encrypt(secret), "spent_period": period}
    _forget(user)
    access.end_other_sign_ins_visits(user, sign_in)
    app: AuthenticatorApp = AuthenticatorApp.objects.create(user=user, type=Authenticator.Type.TOTP, data=data)
    RecoveryCodes.activate(user)
    audit.record("user.enrol_totp", user, actor=user)
    _tell(user, "An authenticator app was added to your account", "Signing in now takes a code from it.")
    return app


@transaction.atomic
def spend_code(user: User, code: str) -> Authenticator | None:
    """Use up a code of either kind, and return whose it was. An app's code takes every earlier one with it.

    allauth's own check notes a used code in the cache, which can be emptied or away.
    """
    for row in Authenticator.objects.select_for_update().filter(user=user).order_by("pk"):
        if row.type == Authenticator.Type.RECOVERY_CODES:
            if RecoveryCodes(row).validate_code(code):
                return Authenticator.objects.get(pk=row.pk)
        elif period := _period_of(get_adapter().decrypt(row.data["secret"]), code, row.data.get("spent_period", 0)):
            row.data["spent_period"] = period
            row.save(update_fields=["data"])
            return row
    return None


@transaction.atomic
def remove(user: User, *, sign_in: str) -> None:
    if needs_second_factor(user):
        raise Forbidden("Admins here must use an authenticator app. You can move to another device instead.")
    if _forget(user):
        access.end_other_sign_ins_visits(user, sign_in)
        audit.record("user.remove_totp", user, actor=user)
        _tell(user, "Your authenticator app was removed", "Signing in no longer takes a code.")


@transaction.atomic
def reset(user: User, *, actor: User | None) -> None:
    """For a lost device. It ends their sign-ins and tokens, since one may be on that device."""
    if user == actor:
        raise Refusal("Change your own under “Two-factor authentication” in the account menu.")
    if not _forget(user):
        raise Refusal(f"{user} has no authenticator app.")
    audit.record("user.reset_totp", user, actor=actor)
    Attempt.objects.filter(kind=Attempt.Kind.CODE, subject=user.pk).delete()
    advice = "Sign in without a code, and set up an app again."
    end_credentials(user, "An admin removed your authenticator app", advice=advice, actor=actor)


def recovery_codes_of(user: User) -> list[str]:
    """Those not yet used."""
    row = Authenticator.objects.filter(user=user, type=Authenticator.Type.RECOVERY_CODES).first()
    return RecoveryCodes(row).get_unused_codes() if row else []


@transaction.atomic
def renew_recovery_codes(user: User) -> None:
    User.objects.locked().get(pk=user.pk)
    if Authenticator.objects.filter(user=user, type=Authenticator.Type.RECOVERY_CODES).delete()[0]:
        RecoveryCodes.activate(user)
        audit.record("user.renew_recovery_codes", user, actor=user)


def note_recovery_code_used(user: User) -> None:
    audit.record("user.use_recovery_code", user, actor=user)


def _period_of(secret: str, code: str, after: int = 0) -> int | None:
    period: int
    for period in yield_hotp_counters_from_time():
        if period > after and compare_user_code(actual=code, expected=format_hotp_value(hotp_value(secret, period))):
            return period
    return None


def _forget(user: User) -> bool:
    User.objects.locked().get(pk=user.pk)  # There may be no authenticator to lock.
    return bool(Authenticator.objects.filter(user=user).delete()[0])


def _tell(user: User, title: str, body: str) -> None:
    notify_of_account(
        user, title, f"{body} If you did not expect this, tell an admin at once.", path=reverse("two_factor")
    )
