import pytest

from apps.accounts.models import Group, Role
from apps.core.views.paging import PAGE_SIZE
from apps.fleet.models import Node, NodePool
from tests.pages.reading import count_queries, visit
from tests.support.fake_cluster import node

pytestmark = pytest.mark.embedded


def test_a_newcomer_sees_their_credit_what_is_free_and_how_to_begin(client):
    page = visit(client, "/")
    assert "No sessions yet" in page
    assert "100.00 available" in page
    assert "NVIDIA A100-SXM4-40GB 2 of 2 cards free 4.00 credits/h" in page


def test_someone_without_credit_is_led_to_ask_only_if_they_have_a_group_to_ask(world):
    for role, can_ask in [(Role.MEMBER, True), (Role.GUEST, False)]:
        page = visit(world.signed_in(world.person(role, balance=0, role=role)), "/")
        assert ("/wallet/#requests" in page.values_of("href")) == can_ask


def test_whoever_is_offered_no_card_reads_the_real_reason(world, client):
    guest = world.signed_in(world.person("guest", role=Role.GUEST))
    Node.objects.update(pool=NodePool.objects.create(name="Theirs", group=Group.objects.create(name="Others")))
    for path in ("/", "/bookings/", "/sessions/new/"):
        assert "The cards are dedicated to other groups." in visit(client, path), path
    for path in ("/", "/bookings/"):
        assert "Guests cannot use cards." in visit(guest, path), path
    world.set_nodes(node("node1"))
    assert "Cards appear here once an admin adds some." in visit(client, "/")


def test_a_guest_is_not_offered_a_new_session(world, client):
    guest = world.signed_in(world.person("guest", role=Role.GUEST))
    for path in ("/", "/jobs/"):
        assert ["/sessions/new/" in visit(each, path).values_of("href") for each in (client, guest)] == [True, False]


def test_the_navigation_marks_the_one_section_that_a_page_is_in(world):
    client = world.signed_in(world.person("lead", role=Role.GROUP_ADMIN))
    tab = f"/manage/{world.group.pk}/sessions/"
    for path, marked in [("/sessions/new/", ["/"]), (tab, ["/manage/", tab]), ("/webhooks/new/", ["/inbox/"])]:
        assert [attrs["href"] for _, attrs in visit(client, path).elements if "aria-current" in attrs] == marked


def test_a_running_session_shows_its_size_price_cost_and_hold(world, alice, client):
    world.start(alice, share=0.25)
    world.advance(minutes=30)
    page = visit(client, "/")
    assert "work Running 25% of one NVIDIA A100-SXM4-40GB · 1 CPU, 2 GiB 1.00 credits/h · 0.50 so far" in page
    assert "Open JupyterLab" in page
    assert "99.25 available On hold 0.75 Balance 100.00" in page


@pytest.mark.parametrize(
    ("share", "free"), [(0.625, "No whole card, but shares up to 37.5% free"), (1, "Nothing free, so sessions queue")]
)
def test_capacity_says_what_is_left_when_no_card_is_whole(world, alice, client, share, free):
    world.start(alice, count=1)
    world.start(alice, share=share)
    assert free in visit(client, "/")


def test_terminated_sessions_are_out_of_the_way_but_reachable(world, alice, client):
    world.ask("terminate", world.start(alice, name="finished"))
    assert "finished" not in visit(client, "/")
    assert "finished Terminated" in visit(client, "/?show=terminated")


def test_a_running_session_is_not_buried_under_newer_paused_ones(world, alice, client):
    world.start(alice, name="costly", count=1)
    for number in range(PAGE_SIZE):
        world.clock.shift(1)
        world.ask("pause", world.create(alice, name=f"idea-{number:02}"))
    first, second = visit(client, "/"), visit(client, "/?page=2")
    assert "costly Running" in first
    assert "idea-00" not in first
    assert "idea-00 Paused" in second


@pytest.mark.parametrize("query", ["page=0", "page=999", "page=two", "show=everything"])
def test_a_mistyped_address_still_shows_the_list(world, alice, client, query):
    world.start(alice)
    assert "work Running" in visit(client, f"/?{query}")


@pytest.mark.parametrize("role", [Role.GROUP_ADMIN, Role.ORG_ADMIN])
def test_an_admin_can_stop_but_not_open_the_sessions_they_administer(world, alice, role):
    session = world.start(alice)
    world.start(world.person("outsider", group=world.new_group("Elsewhere")), name="unrelated")
    admin = world.signed_in(world.person("lead", role=role))

    page = visit(admin, "/?show=administered")
    assert "work Running alice@example.org in Vision" in page
    assert {f"pause-{session.pk}", f"terminate-{session.pk}"} <= set(page.values_of("id"))
    assert "Open JupyterLab" not in page
    assert "unrelated" not in page
    assert "No sessions yet" in visit(admin, "/")


def test_a_member_has_no_list_of_other_peoples_sessions(world, client):
    world.start(world.person("bob"), name="private")
    page = visit(client, "/?show=administered")
    assert "private" not in page
    assert "Administered" not in page


@pytest.mark.parametrize("tab", ["current", "terminated", "administered"])
def test_more_sessions_take_no_more_queries(world, alice, tab):
    lead = world.person("lead", role=Role.GROUP_ADMIN)
    client = world.signed_in(lead)

    def add_sessions():
        world.start(lead, share=0.1)
        world.ask("pause", world.start(lead))
        world.ask("terminate", world.start(lead, share=0.1))
        world.start(alice, share=0.1)

    add_sessions()
    few = count_queries(client, f"/?show={tab}")
    add_sessions()
    add_sessions()
    assert count_queries(client, f"/?show={tab}") == few
