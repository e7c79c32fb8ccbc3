import pytest

from apps.notifications.services import notify
from tests.pages.reading import Page, count_queries, visit

pytestmark = pytest.mark.embedded


def test_news_of_a_session_is_counted_on_every_page_and_links_to_it(world, alice, client):
    session = world.ask("pause", world.start(alice), actor=world.admin)
    assert "Inbox 1 unread" in visit(client, "/wallet/")
    page = visit(client, "/inbox/")
    assert "“work” was paused New Paused by admin@example.org." in page
    assert session.get_absolute_url() in page.values_of("href")


def test_marking_all_read_clears_only_ones_own(world, alice, client):
    notify(alice, "For alice", "Hello.")
    notify(world.admin, "For the admin", "Hello.")
    page = Page(client.post("/inbox/read/", follow=True))
    assert "For alice Hello." in page
    assert "unread" not in page

    page = visit(world.signed_in(world.admin), "/inbox/")
    assert "Inbox 1 unread" in page
    assert "For alice" not in page


def test_more_notifications_take_no_more_queries(alice, client):
    notify(alice, "First", "Hello.")
    few = count_queries(client, "/inbox/")
    notify(alice, "Second", "Hello.")
    assert count_queries(client, "/inbox/") == few
