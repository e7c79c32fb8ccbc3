import pytest

from apps.accounts.models import Role
from apps.credits import services as credits
from apps.fleet.models import Cluster
from apps.sessions.services import billing, origins
from tests.pages.reading import Page, count_queries, visit
from tests.support.world import fresh, state, wallet

pytestmark = pytest.mark.embedded


@pytest.fixture
def session(world, alice):
    return world.start(alice, share=0.25)


@pytest.fixture
def path(session):
    return session.get_absolute_url()


def buttons(page, session):
    suffix = f"-{session.pk}"
    return {name.removesuffix(suffix) for name in page.values_of("id") if name.endswith(suffix)} - {"name"}


def test_it_shows_state_cost_runs_and_timeline(world, client, path):
    world.advance(minutes=90)
    page = visit(client, path)
    assert "work Running Ready to open." in page
    assert "Cost so far 1.50 credits Running time 1 h 30 min Price 1.00 credits/h" in page
    assert "10 Mar 2030, 09:00:00 UTC node1 25% of one NVIDIA A100-SXM4-40GB 1 h 30 min 1.00 1.50 so far" in page
    assert "Starting Starting on node1." in page


def test_it_offers_only_what_the_state_allows(world, client, session, path):
    assert buttons(visit(client, path), session) == {"connect", "pause", "restart", "terminate"}
    world.ask("pause", session)
    assert buttons(visit(client, path), session) == {"resume", "terminate"}
    world.ask("terminate", session)
    assert buttons(visit(client, path), session) == {"restore"}


def test_an_admin_is_offered_only_ways_to_stop_it(world, session, path):
    lead = world.signed_in(world.person("lead", role=Role.GROUP_ADMIN))
    page = visit(lead, path)
    assert buttons(page, session) == {"pause", "terminate"}
    assert "Show log" not in page
    assert "It belongs to alice@example.org" in visit(lead, f"{path}pause/")
    assert "Only its owner, and those whom they share it with, can" in Page(lead.post(f"{path}connect/"), status=403)


def test_it_refreshes_quickly_while_changing_and_not_at_all_once_terminated(world, alice, client):
    session = world.create(alice)
    path = session.get_absolute_url()
    assert "every-1s" in visit(client, path).values_of("id")
    world.settle()
    assert "every-5s" in visit(client, path).values_of("id")
    world.ask("terminate", session)
    assert visit(client, path).values_of("hx-trigger") == []


@pytest.mark.parametrize(
    ("verb", "promise", "next_state"),
    [
        ("pause", "Files are kept", "pausing"),
        ("restart", "Files are kept", "starting"),
        ("terminate", "Its files are deleted", "terminating"),
    ],
)
def test_stopping_says_what_happens_and_waits_for_a_post(settings, client, session, path, verb, promise, next_state):
    settings.STOP_GRACE_SECONDS = 45
    page = visit(client, f"{path}{verb}/")
    assert promise in page
    assert "Memory is lost" in page
    assert "SIGTERM and 45 seconds to save" in page
    assert state(session) == "running"

    assert client.post(f"{path}{verb}/").url == path
    assert state(session) == next_state


@pytest.mark.parametrize(("way_back", "is_followed"), [("/?page=2", True), ("//example.org/", False), ("junk", False)])
def test_a_button_returns_to_the_page_that_it_was_on(client, path, way_back, is_followed):
    response = client.post(f"{path}pause/", query_params={"next": way_back})
    assert response.url == (way_back if is_followed else path)


def test_a_refused_resume_says_why_and_works_once_the_cause_is_gone(world, alice, client, session, path):
    world.ask("pause", session)
    credits.deduct([wallet(alice)], wallet(alice).balance_micros, actor=world.admin)
    assert "takes 0.25 credits, but only 0.00 are available" in Page(client.post(f"{path}resume/", follow=True))
    assert state(session) == "paused"

    world.grant(alice, 1)
    client.post(f"{path}resume/")
    assert state(session) == "starting"


def test_opening_redirects_to_jupyterlab_and_no_page_or_link_holds_its_secret(client, session, path):
    run, link = fresh(session).live_run, client.post(f"{path}connect/").url
    assert link.startswith(f"{origins.url_of(session)}.gshare/enter?next=%2Flab&link=")
    assert run.secret not in link + client.get(path).text + client.get("/").text


def test_opening_from_a_stale_page_says_that_it_is_paused(world, client, session, path):
    world.ask("pause", session)
    assert "A session that is paused cannot be opened." in Page(client.post(f"{path}connect/", follow=True))


def test_an_announced_stop_is_shown_here_and_at_home_until_it_happens(world, client, session, path):
    billing.pause_with_notice(session, actor=world.admin)
    banner = "work will pause at 10 Mar 2030, 09:10:00 UTC An admin needs its hardware. Save your work"
    assert banner in visit(client, path)
    assert banner in visit(client, "/")
    assert banner in visit(client, "/?show=terminated")
    world.advance(minutes=10)
    assert "Save your work" not in visit(client, path)
    assert "Save your work" not in visit(client, "/")


def test_the_log_is_read_only_on_demand(world, client, path):
    assert "JupyterLab is up" in visit(client, f"{path}log/")
    assert "JupyterLab is up" not in visit(client, path)


def test_a_log_that_cannot_be_read_says_why(world, client, path):
    world.lab.unreachable = True
    assert "The log cannot be read just now. The API server did not answer." in visit(client, f"{path}log/")


def test_it_says_when_it_is_on_the_local_runtime(client, path):
    assert "Local runtime." not in visit(client, path)
    Cluster.objects.update(kind=Cluster.Kind.LOCAL)
    assert "with no sandbox. The sandbox is turned off." in visit(client, path)


def test_a_longer_history_takes_no_more_queries(world, client, session, path):
    few = count_queries(client, path)
    for _ in range(3):
        world.ask("restart", session)
    assert count_queries(client, path) == few
