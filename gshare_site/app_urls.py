"""Each app has its own routes: its pages in `views/urls.py`, and its API in `api/urls.py`.

What programs call outside /api/v1/ is in `root_urlpatterns`, in `api/urls.py` too.
"""

from importlib import import_module
from pathlib import Path

from django.apps import apps
from django.urls import URLPattern, URLResolver, register_converter
from django.urls.converters import StringConverter

from apps.core.ids import ID_PATTERN


class IdConverter(StringConverter):
    regex = ID_PATTERN


register_converter(IdConverter, "id")


def routes_in(edge: str, name: str = "urlpatterns") -> list[URLPattern | URLResolver]:
    ours = (app for app in apps.get_app_configs() if app.name.startswith("apps."))
    modules = (import_module(f"{app.name}.{edge}.urls") for app in ours if Path(app.path, edge, "urls.py").exists())
    return [route for module in modules for route in getattr(module, name, [])]
