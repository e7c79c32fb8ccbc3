import pytest

from tests.workers.operator.servers import FakeApiServer, FakeControlPlane


@pytest.fixture
def kubernetes(tmp_path):
    with FakeApiServer(tmp_path) as server:
        yield server


@pytest.fixture
def gshare():
    with FakeControlPlane() as server:
        yield server
