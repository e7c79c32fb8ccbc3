import pytest
from django.core.exceptions import ImproperlyConfigured

from apps.runtimes.origins import Place, SessionDomain
from gshare_site import session_domain

pytestmark = pytest.mark.quick

ID = "ses_01JB8ZQ4N5V6W7X8Y9Z0ABCDEF"
NAME = "ses-01jb8zq4n5v6w7x8y9z0abcdef"


@pytest.mark.parametrize(
    ("text", "port", "url"),
    [
        ("*.gpu.example.org", 0, f"https://{NAME}.gpu.example.org/"),
        ("*.gpu.example.org:443", 6006, f"https://{NAME}-6006.gpu.example.org/"),
        ("*.gpu.example.org:8443", 65535, f"https://{NAME}-65535.gpu.example.org:8443/"),
        ("gpu.example.org", 0, f"https://gpu.example.org/s/{ID}/"),
        ("10.0.0.1:8443", 80, f"https://10.0.0.1:8443/s/{ID}/proxy/80/"),
    ],
)
def test_address_leads_back_to_its_place(text, port, url):
    domain, (authority, _, path) = SessionDomain.parse(text, "https"), url.removeprefix("https://").partition("/")

    assert domain.url(Place(ID, port)) == url
    assert domain.locate(authority.upper(), f"/{path}lab") == (ID, port)


@pytest.mark.parametrize(
    "host", ["gpu.example.org", f"{NAME}.gpu.example.org.evil.example", f"a.{NAME}.gpu.example.org", "ses-²:²", ""]
)
def test_other_hosts_are_not_the_gateways(host):
    assert not SessionDomain.parse("*.gpu.example.org", "https").serves(host, "/")


@pytest.mark.parametrize(
    ("text", "is_weak"),
    [
        ("*.console.test", False),
        ("other.test:2000-2009", False),
        ("console.test:2000-2009", True),
        ("other.test", True),
    ],
)
def test_weak_forms(text, is_weak):
    assert SessionDomain.parse(text, "https").is_weak_beside("https://console.test:8443") is is_weak


@pytest.mark.parametrize(
    ("console", "default"),
    [
        ("http://127.0.0.1:8000", "*.localhost:8000"),
        ("http://[::1]:8000", "*.localhost:8000"),
        ("http://localhost", "*.localhost"),
        ("https://gshare.example.org", "*.gshare.example.org"),
        ("http://gshare.example.org", "None"),
        ("https://192.0.2.1", "None"),
    ],
)
def test_default_follows_the_console_where_that_is_safe(console, default):
    assert str(session_domain.from_environment(console)) == default


@pytest.mark.parametrize(
    "text", ["https://*.example.org", "*.Example.org", "*.a.org:1-2", "a.org:9-8", "a.org:1-3000", "a.org:0", "a:65536"]
)
def test_bad_domain_is_refused_by_name(text, monkeypatch):
    monkeypatch.setenv("GSHARE_SESSION_DOMAIN", text)

    with pytest.raises(ImproperlyConfigured, match="GSHARE_SESSION_DOMAIN must be a domain"):
        session_domain.from_environment("https://gshare.example.org")
