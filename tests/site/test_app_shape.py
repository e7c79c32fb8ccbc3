"""Every app keeps the same things in the same places."""

import ast
from importlib import import_module
from pathlib import Path

from django.apps import apps
from django.contrib import admin
from django.core.management import get_commands
from django.urls import get_resolver

from workers.table import TASKS

ROOT = Path(__file__).parents[2]
OURS = [app.name for app in apps.get_app_configs() if app.name.startswith("apps.")]
WRITES = {"create", "update", "delete", "bulk_create", "bulk_update", "get_or_create", "update_or_create"}


def place_of(module):
    """Its app, and its folder or file there: ("apps.sessions.idle", "services")."""
    app = max((name for name in OURS if f"{module}.".startswith(f"{name}.")), key=len, default="")
    return app, module.removeprefix(f"{app}.").partition(".")[0]


def views_in(patterns):
    for pattern in patterns:
        if hasattr(pattern, "url_patterns"):
            yield from views_in(pattern.url_patterns)
        else:
            yield pattern.callback


def is_write(node):
    if not (isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute)):
        return False
    subject = ast.unparse(node.func.value)
    if node.func.attr == "save":
        return not node.args and subject not in ("form", "super()")
    return node.func.attr in WRITES and (".objects" in subject or "_manager" in subject)


def test_models_admins_commands_and_tasks_are_in_their_places():
    assert {place_of(model.__module__)[1] for model in apps.get_models() if place_of(model.__module__)[0]} == {"models"}
    assert {place_of(type(page).__module__)[1] for page in admin.site._registry.values()} == {"admin"}
    assert {name for name, app in get_commands().items() if app == "gshare_site"} == {"up", "web", "worker", "beat"}
    assert {place_of(step)[1] for task in TASKS.values() for step in task.steps} == {"services"}


def test_only_services_write():
    found = []
    for path in ROOT.glob("apps/**/*.py"):
        app, place = place_of(".".join(path.relative_to(ROOT).with_suffix("").parts))
        if app not in ("", "apps.core") and place not in ("services", "migrations"):  # Core is what they build on.
            found += [f"{path}:{node.lineno}" for node in ast.walk(ast.parse(path.read_text())) if is_write(node)]
    assert found == []


def test_each_app_registers_its_own_routes():
    routed = set()
    for app in OURS:
        for path in (ROOT / app.replace(".", "/")).glob("*/urls.py"):
            urls = import_module(f"{app}.{path.parent.name}.urls")
            views = set(views_in([*urls.urlpatterns, *getattr(urls, "root_urlpatterns", [])]))
            places = {place_of(view.__module__) for view in views if view.__module__.startswith("apps.")}
            assert places <= {(app, "api"), (app, "views")}
            routed |= views
    others = set(views_in(get_resolver().url_patterns)) - routed
    assert {place for app, place in (place_of(view.__module__) for view in others) if app} <= {"admin"}
