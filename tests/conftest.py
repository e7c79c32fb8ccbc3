import gc
from itertools import filterfalse

import pytest
import time_machine
from django.conf import settings
from django.core.cache import cache
from hypothesis import settings as hypothesis_settings
from hypothesis.internal.conjecture import providers

from tests.support.migrated import migrated_server, start_test_database_from
from tests.support.ports import free_port
from tests.support.prometheus import feed  # noqa: F401  # A fixture.
from tests.support.scrape import AUTHORIZED, TOKEN, Scrape
from tests.support.server import Server
from tests.support.world import START, World

SLOW_FIXTURES = {"chromium", "feed", "server"}  # Each starts another program.

gc.set_threshold(50_000)  # By default, every 700 new objects start a collection.

hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis_settings.load_profile("seeded")
# It would also draw the literals of whichever of our modules are loaded, so that one seed gave different examples.
providers.is_local_module_file = lambda _path: False


def pytest_addoption(parser):
    parser.addoption("--lane", choices=["cluster", "machine"], help="only the tests that need a cluster, or the rest")
    parser.addoption("--quick", action="store_true", help="only the core of each app, which needs nothing but Python")


def is_quick(item):
    return item.get_closest_marker("quick") and SLOW_FIXTURES.isdisjoint(item.fixturenames)


@pytest.hookimpl(wrapper=True)  # So that pytest-django sorts before we do.
def pytest_collection_modifyitems(config, items):
    """A test runs on both databases, unless it is marked `embedded` or `postgres`."""
    other_pass = "embedded" if settings.DATABASE_URL else "postgres"

    def is_for_another_run(item):
        if config.getoption("quick") and not is_quick(item):
            return True
        lane = "cluster" if item.get_closest_marker("cluster") else "machine"
        return item.get_closest_marker(other_pass) or config.getoption("lane") not in (None, lane)

    config.hook.pytest_deselected(items=list(filter(is_for_another_run, items)))
    items[:] = filterfalse(is_for_another_run, items)
    yield
    # Tests that start a server mostly wait. At the end of a run, no others would be left to use that time.
    items.sort(key=lambda item: item.path.parent.name not in ("browser", "end_to_end"))


def pytest_collection_finish():
    gc.freeze()  # All that is imported by now would otherwise be searched for garbage again and again.


@pytest.fixture(autouse=True)
def _no_programs_for_a_quick_test(request, monkeypatch):
    """So that CI, which has every program, notices a quick test that needs one."""
    if is_quick(request.node):
        monkeypatch.setenv("PATH", "")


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
def migrated(tmp_path_factory, worker_id):
    folder = tmp_path_factory.getbasetemp()
    return migrated_server(folder if worker_id == "master" else folder.parent)


@pytest.fixture(scope="session")
def django_db_modify_db_settings(request, django_db_modify_db_settings, django_db_use_migrations):
    if django_db_use_migrations:
        start_test_database_from(request.getfixturevalue("migrated"))


@pytest.fixture(scope="session")
def django_db_keepdb():
    """Django would otherwise replace the copied file. It is in a temporary folder."""
    return not settings.DATABASE_URL


@pytest.fixture
def server(request, tmp_path):
    """A real gShare, not yet started: one process on SQLite, separate ones on PostgreSQL and Redis."""
    template = None if request.node.get_closest_marker("unmigrated") else request.getfixturevalue("migrated")
    with Server(tmp_path, template=template) as server:
        yield server


@pytest.fixture
def scrape(client, settings):
    settings.METRICS_TOKEN = TOKEN
    return lambda **headers: Scrape(client.get("/metrics", headers=AUTHORIZED | headers))


@pytest.fixture
def redis_is_down(settings):
    settings.REDIS_URL = f"redis://127.0.0.1:{free_port()}"
    settings.CACHES = {
        "default": {"BACKEND": "django.core.cache.backends.redis.RedisCache", "LOCATION": settings.REDIS_URL}
    }
