from django.conf import settings
from django.http import HttpRequest
from django.utils.functional import SimpleLazyObject

from apps.core import data_folder
from apps.core.mail import has_mail_server
from apps.operations.services.bootstrap import is_demo
from apps.signin.passwords import may_use_password


def site(request: HttpRequest) -> dict[str, object]:
    """What pages say about this installation, and what the masthead of each shows."""
    return {
        "is_demo": SimpleLazyObject(is_demo),  # Lazy, so that a page that does not show it asks nothing.
        "sends_email": has_mail_server(),
        "open_signup": settings.OPEN_SIGNUP,
        "sso_name": settings.OIDC_NAME if settings.OIDC_ISSUER else "",
        "sso_only": settings.SSO_ONLY,
        "may_use_password": lambda: request.user.is_authenticated and may_use_password(request.user),
        "unread_count": lambda: _unread_count(request),
        "is_data_folder_full": lambda: data_folder.full_room() is not None,
        "stop_grace_seconds": settings.STOP_GRACE_SECONDS,
        "workspace_retention_hours": settings.WORKSPACE_RETENTION_HOURS,
    }


def _unread_count(request: HttpRequest) -> int:
    return request.user.notifications.filter(read_at=None).count() if request.user.is_authenticated else 0
