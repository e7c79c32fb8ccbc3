from tests.runtimes.contract import RuntimeContract


class TestLocalRuntime(RuntimeContract):
    pass
