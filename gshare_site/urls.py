from allauth.account import urls as allauth
from allauth.account.views import password_reset_from_key
from django.contrib import admin
from django.urls import include, path, re_path

from apps.monitoring.tenants.api import gateway
from gshare_site import health
from gshare_site.app_urls import routes_in

# Named one by one: allauth has more, such as changing an address, which here is an admin's job.
_SIGN_IN_VIEWS = {
    "account_login",
    "account_logout",
    "account_inactive",
    "account_signup",
    "account_email_verification_sent",
    "account_confirm_email",
    "account_change_password",
    "account_set_password",
    "account_reset_password",
    "account_reset_password_done",
    "account_reset_password_from_key_done",
}
_sign_in_urls = [
    *(url for url in allauth.urlpatterns if url.name in _SIGN_IN_VIEWS),
    # A reset link holds the person's id, whose underscore allauth's own route does not match.
    re_path(
        r"^password/reset/key/(?P<uidb36>[0-9A-Za-z_]+)-(?P<key>.+)/$",
        password_reset_from_key,
        name="account_reset_password_from_key",
    ),
]

urlpatterns = [
    path("internal/gate/", include("apps.sessions.views.gate")),  # First, since it is asked for the most.
    *routes_in("views"),
    path("accounts/", include(_sign_in_urls)),
    path("admin/", admin.site.urls),
    path("api/v1/", include((routes_in("api"), "api"))),
    path("internal/agent/", include("apps.sessions.api.agent")),
    path("internal/agent/", include("apps.health.api.agent")),
    path("internal/operator/", include("apps.clusters.api.operator")),
    path("prometheus/<path:path>", gateway.view, name="prometheus"),
    path("healthz", health.healthz, name="healthz"),
    path("readyz", health.readyz, name="readyz"),
    path("metrics", health.metrics, name="metrics"),
]

handler400 = "gshare_site.errors.bad_request"
handler404 = "gshare_site.errors.not_found"
handler500 = "gshare_site.errors.server_error"
