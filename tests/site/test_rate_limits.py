import socket
import time

import pytest
from django.test import Client, RequestFactory

from apps.accounts.models import ApiToken
from apps.core.addresses import client_network
from tests.pages.reading import Page

ME = "/api/v1/users/me"


def statuses(client, count, path=ME, **options):
    return [client.get(path, **options).status_code for _ in range(count)]


def test_a_persons_tokens_share_a_limit_that_lifts_with_the_minute(world, alice, settings):
    settings.API_REQUESTS_PER_MINUTE = 2
    world.clock.shift(45)
    assert statuses(world.api(alice), 3) == [200, 200, 429]
    refused = world.api(alice).get(ME)
    assert (refused.status_code, refused["Retry-After"]) == (429, "15")
    assert refused.json()["error"] == {
        "code": "rate_limited",
        "message": "The limit is 2 API requests a minute. Try again in 15 s.",
        "details": {"retry_after_seconds": 15},
        "request_id": refused["X-Request-Id"],
    }
    assert statuses(world.api(world.admin), 1) == [200]
    assert statuses(world.signed_in(alice), 1, "/tokens/") == [200]  # She can still revoke the one that runs wild.
    world.clock.shift(15)
    assert statuses(world.api(alice), 1) == [200]


@pytest.mark.embedded
def test_a_limit_of_zero_is_none(world, alice, settings):
    settings.API_REQUESTS_PER_MINUTE = 0
    assert statuses(world.api(alice), 2) == [200, 200]


@pytest.mark.embedded
def test_strangers_are_limited_by_address_and_lock_nobody_else_out(world, alice, settings):
    settings.ANONYMOUS_REQUESTS_PER_MINUTE = 2
    stranger = Client(headers={"Authorization": "Bearer wrong"})
    assert statuses(stranger, 3) == [401, 401, 429]
    assert statuses(stranger, 1, "/api/v1/schema") == [429]
    assert [stranger.post("/accounts/login/").status_code for _ in range(3)] == [200, 200, 429]
    assert statuses(stranger, 1, REMOTE_ADDR="192.0.2.1") == [401]
    assert statuses(world.api(alice), 1) == [200]
    assert statuses(stranger, 1, "/healthz") == [200]


@pytest.mark.embedded
def test_a_form_beyond_the_limit_changes_nothing_and_says_so(world, alice, settings):
    settings.FORMS_PER_MINUTE = 1
    browser = world.signed_in(alice)
    _, refused = (browser.post("/tokens/", {"name": name, "days": 30}) for name in ("first", "second"))
    assert (refused.status_code, refused["Retry-After"]) == (429, "60")
    assert "Nothing was changed. The limit is 1 forms a minute." in Page(refused, 429)
    assert [token.name for token in ApiToken.objects.all()] == ["first"]
    assert statuses(browser, 2, "/tokens/") == [200, 200]


@pytest.mark.embedded
def test_a_redis_that_hangs_refuses_nobody_and_delays_one_request(world, alice, settings, caplog):
    settings.API_REQUESTS_PER_MINUTE = 1
    api = world.api(alice)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        settings.REDIS_URL = f"redis://127.0.0.1:{silent.getsockname()[1]}"
        began = time.monotonic()
        assert statuses(api, 3) == [200, 200, 200]
    assert time.monotonic() - began < 5
    assert caplog.text.count("requests are not limited") == 1


@pytest.mark.embedded
@pytest.mark.parametrize(
    ("proxies", "forwarded", "network"),
    [
        (0, "192.0.2.1", "127.0.0.1"),
        (1, "192.0.2.1, 192.0.2.2", "192.0.2.2"),
        (2, "192.0.2.1, 192.0.2.2, 192.0.2.3", "192.0.2.2"),
        (2, "", "127.0.0.1"),
        (1, "2001:db8::1:2", "2001:db8::/64"),
        (1, "::ffff:192.0.2.1", "192.0.2.1"),
        (1, "unknown", ""),
    ],
)
def test_only_trusted_proxies_name_the_client(settings, proxies, forwarded, network):
    settings.ALLAUTH_TRUSTED_PROXY_COUNT = proxies
    assert client_network(RequestFactory().get("/", headers={"X-Forwarded-For": forwarded})) == network
