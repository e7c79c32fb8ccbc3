from django.conf import settings
from django.http import HttpRequest
from django.utils.functional import SimpleLazyObject

from apps.core.mail import has_mail_server
from apps.operations.services.bootstrap import is_demo
from apps.signin.passwords import may_use_password


def site(request: HttpRequest) -> dict[str, object]:
    """What pages say about this installation."""
    return {
        "is_demo": SimpleLazyObject(is_demo),  # Lazy, so that a page that does not show it asks nothing.
        "sends_email": has_mail_server(),
        "open_signup": settings.OPEN_SIGNUP,
        "sso_name": settings.OIDC_NAME if settings.OIDC_ISSUER else "",
        "sso_only": settings.SSO_ONLY,
        "may_use_password": lambda: request.user.is_authenticated and may_use_password(request.user),
        "stop_grace_seconds": settings.STOP_GRACE_SECONDS,
        "workspace_retention_hours": settings.WORKSPACE_RETENTION_HOURS,
    }
