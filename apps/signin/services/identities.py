"""Finding or making the account of someone whom the provider has identified."""

from allauth.account.models import EmailAddress
from django.conf import settings
from django.db import transaction

from apps.accounts import services as accounts
from apps.accounts.models import User
from apps.accounts.sso import is_emergency_admin
from apps.audit import services as audit
from apps.core.errors import Forbidden, Refusal
from apps.fleet.services.inventory import lock_fleet
from apps.people.services.credentials import drop_password
from apps.people.services.lifecycle import create_person, update_person
from apps.signin.claims import Claims
from apps.signin.models import Identity
from apps.signin.services import claimed_roles


@transaction.atomic
def admit(claims: Claims) -> User:
    """Return their account, brought up to date. A disabled one comes back untouched, for the caller to turn away."""
    lock_fleet()  # Ending a membership needs it, and it makes two first sign-ins of one person take turns.
    identity = Identity.objects.select_related("user").filter(issuer=claims.issuer, subject=claims.subject).first()
    if identity:
        _check_domain(claims.email or identity.user.email)
    user = identity.user if identity else _link(claims)
    if user.is_active:
        user = _update(user, claims)
        if claims.groups is not None:
            claimed_roles.follow(user, claims.groups)
    return user


def check_emergency_admin() -> None:
    """Refuse to start without the one person who can get in while the provider is down."""
    email = settings.EMERGENCY_ADMIN_EMAIL
    admin = User.objects.filter(email=email, is_super_admin=True, is_active=True).first()
    if settings.SSO_ONLY and not (admin and admin.has_usable_password()):
        raise Refusal(
            f"With GSHARE_SSO_ONLY, {email} must be an active super_admin who has a password. Name another in "
            "GSHARE_EMERGENCY_ADMIN_EMAIL, or run `gshare restore_emergency_admin`."
        )


@transaction.atomic
def restore_emergency_admin(password: str) -> User:
    """Whether the account is missing, disabled or demoted. An authenticator app that it has stays."""
    email = settings.EMERGENCY_ADMIN_EMAIL
    user = User.objects.filter(email=email).first() or create_person(User(email=email), actor=None)
    return update_person(user, {"is_active": True, "is_super_admin": True}, password=password, actor=None)


def _link(claims: Claims) -> User:
    if not claims.email:
        raise Forbidden("The provider gave no email address for you. Add one there, or ask its admins to release it.")
    _check_domain(claims.email)
    # For a new account too, or it would collect what admins later give to that address.
    if not claims.is_vouched_for:
        raise Forbidden(
            f"The provider does not confirm that {claims.email} is yours. Verify the address there. "
            "If it has no way to, an admin of gShare can set GSHARE_OIDC_TRUST_EMAIL."
        )
    user = User.objects.filter(email=claims.email).first()
    user = user or create_person(User(email=claims.email, name=claims.name), actor=None)
    if not user.is_active:
        return user
    if user.identities.filter(issuer=claims.issuer).exists():
        raise Forbidden(f"{user} is linked to another account at the provider. Ask a super_admin to unlink it.")
    if EmailAddress.objects.filter(user=user, verified=False).exists():
        # Whoever signed up with the address never showed that it was theirs.
        user = accounts.update_user(user, {"email": user.email}, actor=None)
        drop_password(user)
    audit.create(Identity(user=user, issuer=claims.issuer, subject=claims.subject), actor=user)
    return user


def _check_domain(email: str) -> None:
    if settings.OIDC_EMAIL_DOMAINS and email.rpartition("@")[2] not in settings.OIDC_EMAIL_DOMAINS:
        raise Forbidden(f"{email} cannot sign in here. Use an address at {' or '.join(settings.OIDC_EMAIL_DOMAINS)}.")


def _update(user: User, claims: Claims) -> User:
    changes: dict[str, object] = {}
    # Anyone who runs a group can add an unused address, and would then read its owner's name in their list.
    if claims.name and not user.name and not user.memberships.exclude(pk__in=user.memberships.agreed()).exists():
        changes["name"] = claims.name
    if not is_emergency_admin(user):  # Their address and password are the way in when the provider is down.
        if claims.is_vouched_for and not User.objects.filter(email=claims.email).exists():
            changes["email"] = claims.email
        if user.must_change_password:  # Others have seen it, and its owner may never have.
            drop_password(user)
    return accounts.update_user(user, changes, actor=None) if changes else user
