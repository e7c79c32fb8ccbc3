import pytest
import time_machine
from django.conf import settings
from django.core.cache import cache
from hypothesis import settings as hypothesis_settings

from tests.support.server import Server
from tests.support.world import START, World

hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis_settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)  # xdist reads the groups in its own.
def pytest_collection_modifyitems(config, items):
    """Each pass of `make test` takes the tests that can tell it something."""
    other_pass = "embedded" if settings.DATABASE_URL else "postgres"
    for item in items:
        if {"runtimes", "scheduling", "workers"} & set(item.path.relative_to(config.rootpath).parts):
            item.add_marker("embedded")  # They use no database.
        if item.path.parent.name == "pages" and item.path.name != "test_every_page.py":
            item.add_marker("embedded")  # That one shows every page on PostgreSQL too.
        if item.get_closest_marker("cluster"):
            item.add_marker(pytest.mark.xdist_group("cluster"))  # One at a time: some stop its nodes.
    config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker(other_pass)])
    items[:] = [item for item in items if not item.get_closest_marker(other_pass)]


@pytest.fixture
def world(db, monkeypatch):
    cache.clear()
    with time_machine.travel(START, tick=False) as clock:
        yield World(clock, monkeypatch)


@pytest.fixture
def alice(world):
    """A member of `world.group`, with 100 credits."""
    return world.person("alice")


@pytest.fixture
def server(tmp_path):
    """A real gShare, not yet started: one process on SQLite, separate ones on PostgreSQL and Redis."""
    with Server(tmp_path) as server:
        yield server
