import pytest

from apps.monitoring.delivery.services import delivery, resources
from tests.monitoring.delivery.cluster import tenant_cluster
from tests.monitoring.delivery.scene import Scene
from tests.support.prometheus import running_prometheus


@pytest.fixture(scope="package")
def replica_urls():
    with running_prometheus() as first, running_prometheus() as second:
        yield first, second


@pytest.fixture
def scene(world, feed, replica_urls, tmp_path, monkeypatch):
    # On a busy machine, an ordinary pass must neither count as costly nor run out of time.
    monkeypatch.setattr(delivery, "COSTLY_CPU_SECONDS", 30)
    monkeypatch.setattr(resources, "STATUS_SECONDS", 30)
    with tenant_cluster(tmp_path) as kubernetes:
        yield Scene(world, feed, kubernetes, replica_urls)
