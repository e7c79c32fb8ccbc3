import pytest
from django.test import Client

from tests.signin.provider import running_provider


@pytest.fixture(scope="session")
def provider_process():
    with running_provider() as provider:
        yield provider


@pytest.fixture
def provider(world, settings, provider_process):
    settings.OIDC_ISSUER, settings.OIDC_NAME = provider_process.url, "Campus ID"
    settings.OIDC_CLIENT_ID, settings.OIDC_CLIENT_SECRET = "gshare", "the client's secret"
    return provider_process


@pytest.fixture
def browser():
    return Client()
