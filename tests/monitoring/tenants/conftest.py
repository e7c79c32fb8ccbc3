import pytest

from apps.core import rate_limits
from apps.metrics import backends
from apps.monitoring.tenants import fan_out, throttle
from apps.monitoring.tenants.services import health


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    """A busy machine must not pass for a Redis or a replica that is down."""
    monkeypatch.setattr(backends, "SILENT_SECONDS", 20)
    monkeypatch.setattr(fan_out, "DOUBTFUL_SECONDS", 20)
    monkeypatch.setattr(health, "CHECK_SECONDS", 20)
    monkeypatch.setattr(rate_limits, "_REDIS_TIMEOUT_SECONDS", 20)
    rate_limits.shared_store.cache_clear()
    throttle.throttle.cache_clear()
    yield
    rate_limits.shared_store.cache_clear()
