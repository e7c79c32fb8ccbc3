import pytest

from tests.runtimes.contract import RuntimeContract

pytestmark = pytest.mark.embedded


class TestLocalRuntime(RuntimeContract):
    pass
