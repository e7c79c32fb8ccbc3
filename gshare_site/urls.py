"""Each app has its own routes: its pages in `views/urls.py`, and its API in `api/urls.py`.

What programs call outside /api/v1/ is in `root_urlpatterns`, in `api/urls.py` too.
"""

from importlib import import_module
from pathlib import Path

from django.apps import apps
from django.contrib import admin
from django.urls import URLPattern, URLResolver, include, path, register_converter
from django.urls.converters import StringConverter

from apps.core.ids import ID_PATTERN
from gshare_site import health


class IdConverter(StringConverter):
    regex = ID_PATTERN


register_converter(IdConverter, "id")


def routes_in(edge: str, name: str = "urlpatterns") -> list[URLPattern | URLResolver]:
    ours = (app for app in apps.get_app_configs() if app.name.startswith("apps."))
    modules = (import_module(f"{app.name}.{edge}.urls") for app in ours if Path(app.path, edge, "urls.py").exists())
    return [route for module in modules for route in getattr(module, name, [])]


urlpatterns = [
    *routes_in("api", "root_urlpatterns"),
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
