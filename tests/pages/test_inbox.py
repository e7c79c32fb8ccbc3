import pytest

from apps.notifications.services import notify
from tests.pages.reading import Page, count_queries, visit

pytestmark = pytest.mark.embedded


def test_news_of_a_session_is_counted_on_every_page_and_links_to_it(world, alice, client):
    session = world.ask("pause", world.start(alice), actor=world.admin)
    assert "Inbox 1 unread" in visit(client, "/wallet/")
    page = visit(client, "/inbox/")
    assert "“work” was paused New Paused by admin@example.org." in page
    assert (link := f"/inbox/{alice.notifications.first().pk}/") in page.values_of("href")

    assert client.get(link).url == session.get_absolute_url()
    assert "unread" not in visit(client, "/wallet/")


def test_opening_one_reads_only_that_one_even_if_it_leads_nowhere(world, alice, client):
    for title in ("First", "Second", "Third"):
        notify(alice, title, "Hello.")
    first, second = (alice.notifications.get(title=title) for title in ("First", "Second"))

    assert "Inbox 2 unread" in Page(client.get(f"/inbox/{first.pk}/", follow=True))
    assert world.api(world.admin).post(f"/api/v1/notifications/{second.pk}/read").json()["read_at"] is None
    assert world.api(alice).post(f"/api/v1/notifications/{second.pk}/read").json()["read_at"]
    assert alice.notifications.unread().get().title == "Third"


def test_a_super_admin_lists_their_own_unless_they_name_somebody(world, alice):
    notify(alice, "For alice", "Hello.")
    notify(world.admin, "For the admin", "Hello.")

    def titles(user, query=""):
        return [each["title"] for each in world.api(user).get(f"/api/v1/notifications{query}").json()["results"]]

    assert titles(world.admin) == ["For the admin"]
    assert "For alice" in titles(world.admin, f"?user={alice.pk}")
    assert titles(alice, f"?user={world.admin.pk}") == []


def test_by_default_they_go_after_half_a_year(world, alice):
    notify(alice, "Old", "Hello.")
    world.outage(days=2)
    notify(alice, "Newer", "Hello.")
    world.outage(days=179)
    world.run_task("apply_retention")
    assert alice.notifications.get().title == "Newer"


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
