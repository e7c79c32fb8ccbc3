import gc
from itertools import filterfalse

import pytest
import time_machine
from django.conf import settings
from django.core.cache import cache
from hypothesis import settings as hypothesis_settings
from hypothesis.internal.conjecture import providers

from tests.support.server import Server
from tests.support.world import START, World

SLOWEST_FOLDERS = {"sessions", "fleet", "disks"}

gc.set_threshold(50_000)  # By default, every 700 new objects start a collection.

hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis_settings.load_profile("seeded")
# It would also draw the literals of whichever of our modules are loaded, so that one seed gave different examples.
providers.is_local_module_file = lambda _path: False


def pytest_addoption(parser):
    parser.addoption("--lane", choices=["cluster", "machine"], help="only the tests that need a cluster, or the rest")
    parser.addoption("--postgres-follows", action="store_true", help="leave the slowest folders to that pass")
    parser.addoption("--twice", action="store_true", help="run those folders on SQLite too")


@pytest.hookimpl(wrapper=True)  # So that -m sees the markers added here, and pytest-django sorts before we do.
def pytest_collection_modifyitems(config, items):
    """Each pass of `make test` takes the tests that can tell it something."""
    other_pass = "embedded" if settings.DATABASE_URL else "postgres"
    is_in_a_hurry = config.getoption("postgres_follows") and not config.getoption("twice")
    for item in items:
        if {"runtimes", "scheduling", "workers"} & set(item.path.relative_to(config.rootpath).parts):
            item.add_marker("embedded")  # They use no database.
        if item.path.parent.name == "pages" and item.path.name != "test_every_page.py":
            item.add_marker("embedded")  # That one shows every page on PostgreSQL too.
        if is_in_a_hurry and item.path.parent.name in SLOWEST_FOLDERS and not item.get_closest_marker("embedded"):
            item.add_marker("postgres")

    def is_for_another_run(item):
        lane = "cluster" if item.get_closest_marker("cluster") else "machine"
        return item.get_closest_marker(other_pass) or config.getoption("lane") not in (None, lane)

    config.hook.pytest_deselected(items=list(filter(is_for_another_run, items)))
    items[:] = filterfalse(is_for_another_run, items)
    yield
    # Tests that start a server mostly wait. At the end of a run, no others would be left to use that time.
    items.sort(key=lambda item: item.path.parent.name not in ("browser", "end_to_end"))


def pytest_collection_finish():
    gc.freeze()  # All that is imported by now would otherwise be searched for garbage again and again.


@pytest.fixture
def world(db, monkeypatch):
    cache.clear()
    with time_machine.travel(START, tick=False) as clock:
        yield World(clock, monkeypatch)


@pytest.fixture
def alice(world):
    """A member of `world.group`, with 100 credits."""
    return world.person("alice")


@pytest.fixture(scope="session")
def migrated(tmp_path_factory):
    """A server that is never started. Copying its empty database takes far less time than migrating one."""
    with Server(tmp_path_factory.mktemp("migrated")) as server:
        server.manage("migrate")
        yield server


@pytest.fixture
def server(request, tmp_path):
    """A real gShare, not yet started: one process on SQLite, separate ones on PostgreSQL and Redis."""
    template = None if request.node.get_closest_marker("unmigrated") else request.getfixturevalue("migrated")
    with Server(tmp_path, template=template) as server:
        yield server
