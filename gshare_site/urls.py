from django.contrib import admin
from django.urls import include, path

from gshare_site import health
from gshare_site.app_urls import routes_in

urlpatterns = [
    *routes_in("api", "root_urlpatterns"),  # First, since the gate is asked for the most.
    *routes_in("views"),
    path("admin/", admin.site.urls),
    path("api/v1/", include((routes_in("api"), "api"))),
    path("healthz", health.healthz, name="healthz"),
    path("readyz", health.readyz, name="readyz"),
    path("metrics", health.metrics, name="metrics"),
]

handler400 = "gshare_site.errors.bad_request"
handler404 = "gshare_site.errors.not_found"
handler500 = "gshare_site.errors.server_error"
