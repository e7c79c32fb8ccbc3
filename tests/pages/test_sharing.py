from urllib.parse import parse_qs, urlsplit

import pytest

from apps.runtimes.origins import SessionDomain
from apps.sessions.models import SessionShare
from apps.sessions.services import origins, sharing, visits
from tests.pages.reading import MARKUP, Page, count_queries, submit, visit

WEBKIT = "Mozilla/5.0 (Macintosh; Intel Mac OS X 10_15_7) AppleWebKit/605.1.15 (KHTML, like Gecko)"
SAFARI, CHROME = f"{WEBKIT} Version/17.4 Safari/605.1.15", f"{WEBKIT} Chrome/130.0.0.0 Safari/537.36"


@pytest.fixture
def bob(world):
    return world.person("bob")


@pytest.fixture
def session(world, alice):
    return world.start(alice, name=MARKUP)


@pytest.fixture
def path(session):
    return f"{session.get_absolute_url()}sharing/"


def test_a_port_is_shared_opened_seen_and_taken_back(world, client, bob, session, path):
    address, theirs = origins.url_of(session, 7860), world.signed_in(bob)
    answers = {"share": "port", "port-port": 7860, "port-emails": "bob@example.org,"}
    page = Page(submit(client, path, follow=True, **answers))
    assert f'curl -H "Authorization: Bearer $GSHARE_TOKEN" --connect-to ::localhost: {address}' in page

    home, share = visit(theirs, "/"), SessionShare.objects.get()
    assert f"Shared with you {MARKUP} Port 7860 From alice@example.org, until 11 Mar 2030" in home
    assert (address in home, home.flaws(), session.get_absolute_url() in home.values_of("href")) == (True, [], False)
    assert theirs.get(session.get_absolute_url()).status_code == 404
    link = urlsplit(theirs.post(f"/session-shares/{share.pk}/open/").url)
    assert visits.enter(None, parse_qs(link.query)["link"][0], link.netloc)[0].url == address

    page, row = visit(client, path), "Who Where By Entered bob@example.org Port 7860 Browser"
    assert (f"In now {row}" in page, f"Visits {row}" in page, page.flaws()) == (True, True, [])
    assert "In now bob@example.org" in visit(client, session.get_absolute_url())

    page = Page(client.post(f"/session-shares/{share.pk}/delete/", follow=True))
    assert ("Only you can get in." in page, "In now No visitor." in page, f"Visits {row}" in page) == (True,) * 3
    assert "Shared with you" not in visit(theirs, "/")


def test_the_whole_session_is_shared_beside_a_warning(world, client, bob, session, path):
    assert "Share the whole session This gives them your files and variables." in visit(client, path)
    submit(client, path, **{"share": "session", "session-whole_group": "on"})

    home = visit(world.signed_in(bob), "/")
    assert ("Open JupyterLab" in home, f"gsharectl ssh {session.pk}" in home) == (True, True)
    assert ("Pause" in home, "credits/h ·" in home) == (False, False)


@pytest.mark.parametrize(
    ("answers", "said"),
    [
        ({"port-emails": "bob@example.org"}, "This field is required."),
        ({"port-port": 1, "port-emails": " , "}, "Either name people, or choose everyone in Vision."),
        ({"port-port": 1, "port-emails": MARKUP}, "These are not members of Vision"),
    ],
)
def test_a_slip_shares_nothing_and_keeps_what_was_typed(client, bob, path, answers, said):
    page = Page(submit(client, path, share="port", **answers))
    assert (said in page, answers["port-emails"].strip() in page, page.flaws()) == (True, True, [])
    assert not SessionShare.objects.exists()


def test_someone_alone_in_their_group_is_told_why_there_is_no_form(client, path):
    assert "Vision has no other" in visit(client, path)


def test_more_shares_take_no_more_queries(world, alice, client, bob, session, path):
    def costs(*ports):
        for port in ports:
            sharing.share(session, port=port, emails=[bob.email], actor=alice)
        return (
            count_queries(theirs, "/"),
            count_queries(client, path),
            count_queries(client, session.get_absolute_url()),
        )

    theirs = world.signed_in(bob)
    assert costs(0) == costs(1, 2, 3)


def test_the_form_for_a_port_shows_its_plain_address(client, session):
    page = Page(client.post(f"{session.get_absolute_url()}ssh-and-ports/", {"port": 8000, "show": ""}))
    assert f"Port 8000 Address {origins.url_of(session, 8000)}" in page


@pytest.mark.parametrize(
    ("agent", "domain", "is_told"),
    [(SAFARI, "*.localhost", True), (CHROME, "*.localhost", False), (SAFARI, "localhost:20000-20099", False)],
)
def test_safari_is_told_of_the_fallback_for_names_under_localhost(client, session, settings, agent, domain, is_told):
    settings.SESSION_DOMAIN = SessionDomain.parse(domain, "http")
    for path in ("/", session.get_absolute_url(), f"{session.get_absolute_url()}ssh-and-ports/"):
        page = visit(client, path, headers={"User-Agent": agent})
        assert ("GSHARE_SESSION_DOMAIN=localhost:20000-20099" in page) == is_told
