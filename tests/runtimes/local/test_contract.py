import pytest

from tests.runtimes.contract import RuntimeContract

pytestmark = pytest.mark.embedded


class TestLocalRuntime(RuntimeContract):
    pass


@pytest.mark.soak
class TestLocalRuntimeWithoutSandbox(RuntimeContract):
    @pytest.fixture
    def is_sandboxed(self):
        return False
