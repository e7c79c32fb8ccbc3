from collections.abc import Callable
from functools import wraps
from typing import TYPE_CHECKING

from django.contrib.auth.views import redirect_to_login
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponseBase, QueryDict
from django.utils import timezone
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods
from django_htmx.http import HttpResponseClientRefresh
from django_htmx.middleware import HtmxDetails

from apps.core.errors import Forbidden

if TYPE_CHECKING:
    from apps.accounts.models import User

View = Callable[..., HttpResponseBase]

require_safe_or_post = require_http_methods(["GET", "HEAD", "POST"])


class SignedInRequest(HttpRequest):
    """The type of the request that a `signed_in` view gets."""

    user: "User"
    htmx: HtmxDetails


def signed_in(view: View) -> View:
    """Send strangers to sign in, answer `Forbidden` with 403, show times in the reader's zone, and cache nothing."""

    @wraps(view)
    def guarded(request: SignedInRequest, **kwargs: str) -> HttpResponseBase:
        if not request.user.is_authenticated:
            # htmx would follow a redirect and paste the sign-in page into this one. A reload leads there whole.
            return HttpResponseClientRefresh() if request.htmx else redirect_to_login(request.get_full_path())
        try:
            with timezone.override(request.user.zone):
                return view(request, **kwargs)
        except Forbidden as refusal:
            raise PermissionDenied(refusal.message) from refusal

    return never_cache(guarded)


def posted(request: HttpRequest) -> QueryDict | None:
    """What to bind a form to. An empty POST binds it too."""
    return request.POST if request.method == "POST" else None
