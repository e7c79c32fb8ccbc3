"""Each app has its own routes: its pages in `views/urls.py`, and its API in `api/urls.py`."""

from pathlib import Path

from django.apps import apps
from django.urls import URLResolver, include, path, register_converter
from django.urls.converters import StringConverter

from apps.core.ids import ID_PATTERN


class IdConverter(StringConverter):
    regex = ID_PATTERN


register_converter(IdConverter, "id")


def routes_in(edge: str) -> list[URLResolver]:
    ours = (app for app in apps.get_app_configs() if app.name.startswith("apps."))
    return [path("", include(f"{app.name}.{edge}.urls")) for app in ours if Path(app.path, edge, "urls.py").exists()]
