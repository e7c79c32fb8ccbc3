import pytest
from django.urls import reverse

from apps.accounts.models import Membership, Role
from apps.catalog.models import Image, Offering, Preset
from apps.catalog.services.restrictions import restrict
from apps.core.limits import MAX_COMMAND_BYTES
from apps.fleet.models import Cluster
from apps.sessions.models import Job, Session
from tests.pages.reading import Page, submit, visit
from tests.support.fake_cluster import node
from tests.support.world import micros

pytestmark = [pytest.mark.embedded, pytest.mark.quick]

NEW = "/sessions/new/"


def preview(client, **changes):
    return Page(submit(client, NEW, preview="", **changes))


def test_it_suggests_a_quarter_of_a_card_and_prices_it(client):
    page = visit(client, NEW)
    assert "1.00 credits/h Starts now" in page
    assert "1/8 5 GiB 1/4 10 GiB 1/2 20 GiB" in page
    assert "Lasts 4 days 4 h" in page


def test_the_untouched_form_starts_a_session(world, alice, client):
    response = submit(client, NEW)
    session = Session.objects.get()
    assert response.url == session.get_absolute_url()
    assert (session.name, session.owner, session.group) == ("Session 1", alice, world.group)
    assert (session.state, session.gpu_milli, session.workspace_gib) == ("starting", 250, 10)


def test_a_command_counts_only_while_it_is_shown(client):
    assert "This field is required." in Page(submit(client, NEW, as_job="on", command=" "))
    for hidden in ("train", "x" * (MAX_COMMAND_BYTES + 1)):
        assert submit(client, NEW, command=hidden, gpu_later="on").url.startswith("/sessions/")
    assert (Job.objects.count(), Session.objects.filter(gpu_later=True).count()) == (0, 0)

    assert submit(client, NEW, as_job="on", command="train").url == Job.objects.get().get_absolute_url()


def test_it_suggests_the_cheapest_model_that_has_room(world, alice, client):
    world.add_cluster("annex", node("small", cards=1, model="Tesla T4"))
    t4 = Offering.objects.get(gpu_model="Tesla T4")
    assert visit(client, NEW).answers["offering"] == t4.pk
    world.start(alice, count=1, offering=t4)
    assert visit(client, NEW).answers["offering"] == world.a100.pk


@pytest.mark.parametrize(
    ("answers", "cards", "milli"),
    [
        ({"gpu": "none", "offering": "", "percent": "junk"}, 0, 0),
        ({"share": "0.125", "percent": "junk", "count": "99"}, 1, 125),
        ({"share": "custom", "percent": "33.3"}, 1, 333),
        ({"gpu": "cards", "count": "2", "share": "custom", "percent": ""}, 2, 1000),
    ],
)
def test_only_the_fields_for_the_chosen_kind_of_gpu_count(client, answers, cards, milli):
    submit(client, NEW, **answers)
    session = Session.objects.get()
    assert (session.gpu_count, session.gpu_memory_milli) == (cards, milli)


def test_a_preview_prices_the_answers_and_creates_nothing(world, client):
    large = Preset.objects.create(name="Large", cpu_millis=8000, memory_mib=8192, hourly_rate_micros=micros(0.5))
    page = preview(client, name="", gpu="cards", count="2", preset=large.pk)
    assert "8.50 credits/h Starts now" in page
    assert "GPU memory 80 GiB" in page
    assert "Lasts 11 h 45 min" in page
    assert not Session.objects.exists()


def test_a_preview_says_when_it_will_wait(world, client):
    world.start(world.person("bob"), count=2)
    assert "Will wait Waiting for 25% of one NVIDIA A100-SXM4-40GB to come free." in preview(client)


def test_it_warns_of_a_maximum_runtime(world, client):
    world.limit(max_runtime_seconds=8 * 3600)
    assert "Pauses after 8 h" in visit(client, NEW)


@pytest.mark.parametrize(
    ("answers", "complaint"),
    [
        ({"name": "  "}, "This field is required."),
        ({"name": "x" * 101}, "at most 100 characters"),
        ({"gpu": "plenty"}, "Select a valid choice."),
        ({"offering": "off_unknown"}, "Select a valid choice."),
        ({"share": "7"}, "Select a valid choice."),
        ({"share": "custom", "percent": "0.5"}, "greater than or equal to 1."),
        ({"share": "custom", "percent": "NaN"}, "Enter a number."),
        ({"gpu": "cards", "count": "9"}, "Select a valid choice."),
        ({"workspace_gib": "0"}, "greater than or equal to 1."),
        ({"workspace_gib": "21"}, "Your limit for a workspace is 20 GiB, and this one asks for 21 GiB."),
        ({"gpu": "cards", "count": "3"}, "the most on one node is 2."),
        ({"submission_key": "x" * 201}, "1 to 200 printable characters"),
    ],
)
def test_bad_or_refused_answers_are_explained_and_kept(world, client, answers, complaint):
    world.limit(max_workspace_gib=20)
    answers = {"name": "my idea"} | answers
    page = Page(submit(client, NEW, **answers))
    assert complaint in page
    assert page.answers["name"] == answers["name"]
    assert not Session.objects.exists()


def test_the_workspace_is_suggested_within_policy(world, client):
    world.limit(max_workspace_gib=5)
    page = visit(client, NEW)
    assert page.answers["workspace_gib"] == "5"
    assert "Up to 5 GiB." in page


def test_without_credit_it_says_how_much_is_needed_and_the_same_form_works_once_funded(world):
    bob = world.person("bob", balance=0)
    client = world.signed_in(bob)
    page = visit(client, NEW)
    assert "takes 0.25 credits, but only 0.00 are available. Ask for credits." in page
    assert "/wallet/#requests" in page.values_of("href")
    assert "only 0.00 are available" in Page(client.post(NEW, page.answers))

    world.grant(bob, 1)
    assert client.post(NEW, page.answers).url == Session.objects.get().get_absolute_url()


def test_a_double_submit_makes_one_session(client):
    answers = visit(client, NEW).answers
    first, second = client.post(NEW, answers), client.post(NEW, answers)
    assert first.url == second.url == Session.objects.get().get_absolute_url()


def test_a_used_form_with_new_answers_asks_before_starting_another(client):
    answers = visit(client, NEW).answers
    client.post(NEW, answers)
    page = Page(client.post(NEW, answers | {"name": "another"}))
    assert "You have already sent this form" in page
    assert Session.objects.count() == 1

    client.post(NEW, page.answers)
    assert Session.objects.filter(name="another").count() == 1


def test_group_and_cluster_are_asked_only_if_there_is_a_choice(world, alice, client):
    assert not {"group", "cluster"} & set(visit(client, NEW).answers)
    speech = world.new_group("Speech")
    Membership.objects.create(user=alice, group=speech)
    annex, _fake = world.add_cluster("annex", node("node2", cards=1))

    submit(client, NEW, group=speech.pk, cluster=annex.pk)
    session = Session.objects.get()
    assert (session.group, session.cluster) == (speech, annex)
    assert "Select a valid choice." in Page(submit(client, NEW, group=world.new_group("Not hers").pk))


def test_a_person_in_no_group_can_start_a_session(world):
    loner = world.person("loner", role=None)
    submit(world.signed_in(loner), NEW)
    assert Session.objects.get().group.personal_for == loner


def test_without_a_gpu_it_offers_a_cpu_session(world, client):
    world.set_nodes(node("node1"))
    page = visit(client, NEW)
    assert "No GPU is on offer" in page
    assert "Free Starts now" in page
    client.post(NEW, page.answers)
    assert Session.objects.get().gpu is None


def test_a_guest_is_told_why_and_refused(world, client):
    guest = world.signed_in(world.person("guest", role=Role.GUEST))
    page = visit(guest, NEW)
    assert "Guests cannot start sessions" in page
    assert "Start session" not in page
    assert "Guests cannot start sessions" in Page(guest.post(NEW, visit(client, NEW).answers), status=403)


def test_an_empty_catalogue_is_explained(client):
    Image.objects.update(enabled=False)
    assert "no enabled image" in visit(client, NEW)


def test_the_local_runtime_is_named_to_those_who_can_use_it_and_is_no_cluster_to_others(world, client):
    admin = world.signed_in(world.admin)
    assert "Local runtime." not in visit(admin, NEW)
    Cluster.objects.update(kind=Cluster.Kind.LOCAL)
    assert "as the server’s user" in visit(admin, NEW)
    assert "No cluster is open to you" in visit(client, NEW)


def test_the_local_runtime_is_named_when_the_session_would_spill_onto_it(world, alice):
    world.add_cluster("here", node("laptop", cards=1), kind=Cluster.Kind.LOCAL)
    admin = world.signed_in(world.admin)
    assert "Local runtime." not in visit(admin, NEW)
    world.start(alice, count=2)
    assert "Local runtime." in visit(admin, NEW)


def test_sizes_over_the_limit_in_the_chosen_group_are_marked(world, alice, client):
    paused = world.ask("pause", world.start(alice))
    Membership.objects.create(user=alice, group=(research := world.new_group("Research")))
    restrict(world.group, Role.GROUP_ADMIN, {"max_gpu_milli": 250}, actor=None)
    restrict(research, Role.GROUP_ADMIN, {"max_gpu_milli": 2000}, actor=None)

    for page in (preview(client, group=world.group.pk), visit(client, reverse("resize_session", args=[paused.pk]))):
        assert "Whole cards Over your limit" in page
        assert "1/4 10 GiB 1/2 Over your limit 3/4 Over your limit" in page
    page = preview(client, group=research.pk)
    assert "1/2 20 GiB" in page
    assert "Cards 1 2 3 Over your limit" in page
