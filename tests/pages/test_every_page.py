"""What the pages have in common."""

from datetime import timedelta

import pytest
from django.test import Client

from apps.accounts.models import User
from apps.accounts.services import issue_token
from apps.core.templatetags.ui import rough_duration
from apps.fleet.models import Cluster
from apps.sessions.capacity import Fleet
from apps.sessions.services import billing
from tests.pages.reading import MARKUP, Page, visit

pytestmark = pytest.mark.quick

FROM_HTMX = {"HX-Request": "true"}


@pytest.fixture
def pages(world, alice, client):
    """Each page, filled with things whose names look like markup."""
    User.objects.filter(pk=alice.pk).update(name=MARKUP)
    session = world.start(alice, name=MARKUP, share=0.5)
    world.lab.pod_of(session).log = MARKUP
    world.advance(minutes=61)
    billing.pause_with_notice(session, actor=world.admin)
    token, _secret = issue_token(alice, name=MARKUP, actor=alice)
    paths = ["/", "/sessions/new/", "/wallet/", "/inbox/", "/tokens/", f"/tokens/{token.pk}/revoke/"]
    paths += [session.get_absolute_url() + end for end in ("", "log/", "pause/", "terminate/")]
    paths += [f"{world.start(alice, name=MARKUP).get_absolute_url()}restart/"]  # The first has had notice.
    paths += [f"/teams/{world.group.pk}/"]
    paths += ["/accounts/logout/", "/accounts/password/change/"]
    return {path: visit(client, path) for path in paths}


def test_peoples_text_stays_text_and_each_page_is_well_formed(pages):
    for path, page in pages.items():
        assert (MARKUP in page, page.flaws()) == (True, []), path


def test_a_demo_says_so_even_before_signing_in(client):
    places = [(Client(), "/accounts/login/", 200), (client, "/", 200), (client, "/nowhere/", 404)]
    assert not any("The cards are simulated" in visit(*place) for place in places)
    Cluster.objects.update(simulated=True)
    assert all("The cards are simulated" in visit(*place) for place in places)


def test_only_a_super_admin_gets_a_link_to_the_admin(world, client):
    assert "/admin/" in visit(world.signed_in(world.admin), "/").values_of("href")
    assert "/admin/" not in visit(client, "/").values_of("href")


def test_times_are_in_the_installations_zone_and_name_it(settings, client):
    settings.TIME_ZONE = "Asia/Seoul"
    assert "10 Mar 2030, 18:00:00 KST" in visit(client, "/wallet/")


def test_a_refresh_after_the_sign_in_expired_reloads_the_whole_page(world, client):
    world.outage(days=15)
    response = client.get("/", headers=FROM_HTMX)
    assert (response["HX-Refresh"], response.content) == ("true", b"")
    assert client.get("/").url == "/accounts/login/?next=/"


def test_a_refresh_leaves_messages_for_the_next_page(world, alice, client):
    client.post(f"{world.create(alice).get_absolute_url()}connect/")
    assert "cannot be opened" not in visit(client, "/", headers=FROM_HTMX)
    assert "cannot be opened" in visit(client, "/")


def test_an_unknown_hostname_is_explained(client):
    assert "GSHARE_ALLOWED_HOSTS" in visit(client, "/", status=400, headers={"Host": "unknown.example.org"})


def test_a_form_without_its_csrf_token_is_explained(alice):
    client = Client(enforce_csrf_checks=True)
    client.force_login(alice)
    assert "That form has expired" in Page(client.post("/inbox/read/"), status=403)


def test_a_crash_gets_a_page_without_its_details(client, monkeypatch):
    def crash():
        raise RuntimeError("an internal detail")

    monkeypatch.setattr(Fleet, "load", crash)
    client.raise_request_exception = False
    page = visit(client, "/", status=500)
    assert "Something went wrong" in page
    assert "an internal detail" not in page


@pytest.mark.parametrize(
    ("duration", "spelled"),
    [
        (timedelta(seconds=40), "40 s"),
        (timedelta(hours=23, minutes=59, seconds=59), "23 h 59 min"),
        (timedelta(days=1, minutes=59), "1 day"),
        (timedelta(days=16, hours=16, minutes=59), "16 days 16 h"),
    ],
)
def test_a_forecast_never_promises_too_much(duration, spelled):
    assert rough_duration(duration) == spelled
