"""An installation whose public address is https, and the policy that every page is served under."""

import json
import os
import subprocess
import sys

import pytest
from django.test import Client

from tests.support.server import CHECKOUT

pytestmark = pytest.mark.embedded

PUBLIC = "https://gshare.example.org"
BROWSER = {"Host": "gshare.example.org", "Upgrade-Insecure-Requests": "1"}
STRICT = {
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self' data:",
    "connect-src 'self'",
    "form-action 'self'",
    "base-uri 'none'",
    "frame-ancestors 'none'",
}


@pytest.fixture
def https(world, settings):
    settings.PUBLIC_URL = PUBLIC
    settings.ALLOWED_HOSTS = ["gshare.example.org", "gshare-web"]


def python(*arguments, **variables):
    env = os.environ | {"DJANGO_SETTINGS_MODULE": "gshare_site.settings", "GSHARE_PUBLIC_URL": PUBLIC} | variables
    return subprocess.run([sys.executable, *arguments], cwd=CHECKOUT, env=env, capture_output=True, text=True)


def test_djangos_deployment_check_is_clean():
    result = python("manage.py", "check", "--deploy", "--fail-level", "DEBUG")
    assert (result.stdout, result.stderr) == ("System check identified no issues (3 silenced).\n", "")


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({}, [31536000, False, ["security.W008", "security.W005", "security.W021"]]),
        ({"GSHARE_HSTS": "preload"}, [31536000, True, ["security.W008"]]),
        ({"GSHARE_HSTS": "off"}, [0, False, ["security.W008", "security.W005", "security.W021"]]),
        ({"GSHARE_PUBLIC_URL": "http://gshare.example.org"}, [0, False, []]),
    ],
    ids=["by default", "on request", "turned off", "over http"],
)
def test_hsts_reaches_no_further_than_is_safe(variables, expected):
    values = "s.SECURE_HSTS_SECONDS, s.SECURE_HSTS_INCLUDE_SUBDOMAINS, s.SILENCED_SYSTEM_CHECKS"
    result = python("-c", f"import json, gshare_site.settings as s; print(json.dumps([{values}]))", **variables)
    assert json.loads(result.stdout) == expected


def test_a_browser_on_http_is_sent_to_https_once_even_if_a_proxy_calls_that_http_too(https):
    browser = Client(headers=BROWSER | {"X-Forwarded-Proto": "http"})
    sent = browser.get("/accounts/login/?next=/jobs/")
    assert (sent.status_code, sent["Location"]) == (302, f"{PUBLIC}/accounts/login/?next=/jobs/")
    assert [cookie["secure"] for cookie in sent.cookies.values()] == [True]  # So over true http it is not kept.
    assert browser.get("/accounts/login/?next=/jobs/").status_code == 200


@pytest.mark.parametrize(
    ("path", "headers", "status"),
    [
        ("/accounts/login/", BROWSER, 200),
        ("/accounts/login/", BROWSER | {"X-Forwarded-Proto": "https, http"}, 200),
        ("/accounts/login/", BROWSER | {"X-Forwarded-Proto": "http", "Host": "gshare-web"}, 200),
        ("/api/v1/users/me", {"X-Forwarded-Proto": "http", "Host": "gshare.example.org"}, 401),
        ("/readyz", {"Host": "10.0.0.1:8000"}, 200),
        ("/internal/gateway/own/changes", {"X-Forwarded-Proto": "http", "Host": "gshare.example.org"}, 401),
    ],
    ids=["silent proxy", "two proxies", "inner name", "program", "probe", "gateway"],
)
def test_nothing_else_is_redirected(https, path, headers, status):
    assert Client(headers=headers).get(path).status_code == status


def policy(response):
    return set(response["Content-Security-Policy"].split("; "))


def test_pages_the_admin_the_viewer_and_errors_have_the_strict_policy(world):
    browser = world.signed_in(world.admin)
    for path in ("/tokens/", "/admin/", "/api/v1/docs", "/nowhere"):
        assert policy(browser.get(path)) == STRICT, path
    assert policy(Client().get("/accounts/login/")) == STRICT


def test_only_forms_that_open_a_session_or_a_provider_may_lead_elsewhere(world, alice, settings):
    settings.OIDC_ISSUER = "https://id.example.org"
    session, browser = world.start(alice), world.signed_in(alice)
    pages = [browser.get(path) for path in ("/", f"/sessions/{session.pk}/", f"/sessions/{session.pk}/ssh-and-ports/")]
    for page in [*pages, Client().get("/accounts/login/")]:
        assert policy(page) ^ STRICT == {"form-action 'self'", "form-action 'self' https: http:"}
