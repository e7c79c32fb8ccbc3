"""Authenticator apps and recovery codes. allauth computes and checks the codes, and refuses one that was used."""

from allauth.mfa.adapter import get_adapter
from allauth.mfa.models import Authenticator
from allauth.mfa.recovery_codes.internal.auth import RecoveryCodes
from django.conf import settings
from django.db import transaction

from apps.accounts.models import User
from apps.audit import services as audit
from apps.core.errors import Forbidden, Refusal
from apps.notifications.models import Topic
from apps.notifications.services import notify
from apps.signin.models import AuthenticatorApp


def is_required_of(user: User) -> bool:
    return settings.REQUIRE_ADMIN_TOTP and user.is_admin


def enrol(user: User, secret: str, code: str) -> AuthenticatorApp:
    """Replace whatever app and recovery codes they had, if `code` shows that the new app has the secret."""
    app = AuthenticatorApp(user=user, type=Authenticator.Type.TOTP, data={"secret": get_adapter().encrypt(secret)})
    if not app.wrap().validate_code(code):  # Outside the transaction, because it notes the code in Redis.
        raise get_adapter().validation_error("incorrect_code")
    with transaction.atomic():
        _forget(user)
        app.save()
        RecoveryCodes.activate(user)
        audit.record("user.enrol_totp", user, actor=user)
        _tell(user, "An authenticator app was added to your account", "Signing in now takes a code from it.")
    return app


@transaction.atomic
def remove(user: User) -> None:
    if is_required_of(user):
        raise Forbidden("Admins here must use an authenticator app. You can move to another device instead.")
    if _forget(user):
        audit.record("user.remove_totp", user, actor=user)
        _tell(user, "Your authenticator app was removed", "Signing in no longer takes a code.")


@transaction.atomic
def reset(user: User, *, actor: User | None) -> None:
    """For a lost device. It ends their sign-ins, since one may be on that device."""
    if user == actor:
        raise Refusal("Change your own under “Two-factor authentication” in the account menu.")
    if not _forget(user):
        raise Refusal(f"{user} has no authenticator app.")
    audit.record("user.reset_totp", user, actor=actor)
    _tell(user, "An admin removed your authenticator app", "Sign in without a code, and set up an app again.")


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


def _forget(user: User) -> bool:
    User.objects.locked().get(pk=user.pk)  # There may be no authenticator to lock.
    return bool(Authenticator.objects.filter(user=user).delete()[0])


def _tell(user: User, title: str, body: str) -> None:
    notify(user, title, f"{body} If you did not expect this, tell an admin at once.", topic=Topic.PEOPLE)
