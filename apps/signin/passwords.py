"""Who may use a password, and what is asked of one."""

from django.conf import settings
from django.core.exceptions import ValidationError

from apps.accounts.models import User
from apps.accounts.sso import is_emergency_admin
from apps.core.limits import MAX_PASSWORD_LENGTH


def may_use_password(user: User) -> bool:
    return not settings.SSO_ONLY or is_emergency_admin(user)


class NotTheAddressValidator:
    """Django's own measure of similarity would also refuse a long phrase that shares its letters."""

    def validate(self, password: str, user: User | None = None) -> None:
        if user and _letters(password) in {_letters(user.email), _letters(user.email.partition("@")[0])} - {""}:
            raise ValidationError(self.get_help_text(), code="password_is_address")

    def get_help_text(self) -> str:
        return "Your password cannot be your email address."


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, text.casefold()))


class MaximumLengthValidator:
    def validate(self, password: str, user: User | None = None) -> None:
        if len(password) > MAX_PASSWORD_LENGTH:
            raise ValidationError(self.get_help_text(), code="password_too_long")

    def get_help_text(self) -> str:
        return f"Your password can have at most {MAX_PASSWORD_LENGTH} characters."
