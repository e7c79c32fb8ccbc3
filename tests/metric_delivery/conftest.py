import pytest

from tests.metric_delivery.cluster import tenant_cluster
from tests.metric_delivery.scene import Scene
from tests.support.prometheus import feed, running_prometheus  # noqa: F401  # A fixture.


@pytest.fixture(scope="package")
def replica_urls():
    with running_prometheus() as first, running_prometheus() as second:
        yield first, second


@pytest.fixture
def scene(world, feed, replica_urls, tmp_path):  # noqa: F811
    with tenant_cluster(tmp_path) as kubernetes:
        yield Scene(world, feed, kubernetes, replica_urls)
