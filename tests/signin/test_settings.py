import runpy

import pytest
from django.core.exceptions import ImproperlyConfigured
from django.core.management import CommandError, call_command

from gshare_site import settings as module
from tests.signin.steps import with_password

pytestmark = pytest.mark.embedded

PROVIDER = {"OIDC_ISSUER": "https://id.example.org/", "OIDC_CLIENT_ID": "gshare", "OIDC_CLIENT_SECRET": "secret"}


@pytest.fixture
def load(monkeypatch):
    def load(variables):
        for name, value in variables.items():
            monkeypatch.setenv(f"GSHARE_{name}", value)
        return runpy.run_path(module.__file__)

    return load


@pytest.mark.parametrize(
    ("variables", "named"),
    [
        ({"SSO_ONLY": "true"}, "OIDC_ISSUER"),
        (PROVIDER | {"OIDC_CLIENT_SECRET": ""}, "OIDC_CLIENT_SECRET"),
        (PROVIDER | {"OIDC_ISSUER": "http://id.example.org"}, "OIDC_ISSUER"),
        (PROVIDER | {"SSO_ONLY": "true", "OPEN_SIGNUP": "true"}, "OPEN_SIGNUP"),
        (PROVIDER | {"SSO_ONLY": "true", "EMERGENCY_ADMIN_EMAIL": "nobody"}, "EMERGENCY_ADMIN_EMAIL"),
    ],
)
def test_settings_that_cannot_work_are_refused_by_name(load, variables, named):
    with pytest.raises(ImproperlyConfigured, match=f"GSHARE_{named} must be"):
        load(variables)


def test_lists_are_read_as_people_write_them(load):
    loaded = load(PROVIDER | {"OIDC_SCOPES": "email, groups", "OIDC_EMAIL_DOMAINS": "@Example.org, example.net"})
    assert loaded["OIDC_SCOPES"] == ["email", "groups", "openid"]
    assert loaded["OIDC_EMAIL_DOMAINS"] == ["example.org", "example.net"]


def test_single_sign_on_alone_needs_an_emergency_admin_with_a_password(world, settings):
    settings.SSO_ONLY, settings.LOCAL_RUNTIME = True, "off"
    with pytest.raises(CommandError, match="who has a password"):
        call_command("bootstrap")
    with_password(world.admin)
    call_command("bootstrap")
