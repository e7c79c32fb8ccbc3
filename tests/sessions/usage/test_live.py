"""From an agent's post to the panel and the API. Only the first test needs to see Redis too."""

import re
from dataclasses import asdict, replace
from datetime import timedelta
from io import StringIO

import pytest
from django.core.management import call_command
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import reverse
from django.utils import timezone
from django.utils.html import strip_tags

from apps.audit.models import AuditEntry
from apps.fleet.services import operators
from apps.runtimes.live import MAX_SAMPLES_PER_POST, CardSample, Sample
from tests.support.agent import Agent
from tests.support.fake_cluster import node

pytestmark = pytest.mark.quick

GIB = 2**30
embedded = pytest.mark.embedded


@pytest.fixture
def agent(world):
    return Agent(world, world.cluster, "node1")


@pytest.fixture
def session(world, alice):
    return world.start(alice, share=0.25)


def sample_of(session, *, ago=0, **figures):
    return Sample(session.runs.first().pk, timezone.now() - timedelta(seconds=ago), **figures)


def feed(world, session):
    return world.api(session.owner).get(f"/api/v1/sessions/{session.pk}/live").json()


def panel(world, session, route="session_live"):
    """Its words, or None if it is hidden."""
    response = world.signed_in(session.owner).get(reverse(route, args=[session.pk]))
    tag, inside = re.search(r'(<section id="live".*?>)(.*?)</section>', response.text, re.DOTALL).groups()
    assert ("hidden" in tag) == ("hx-get" not in inside)
    return None if "hidden" in tag else " ".join(strip_tags(inside.replace("<", " <")).split())


def test_a_sample_reaches_the_panel_and_the_api_and_not_the_database(world, agent, session):
    run = session.runs.get()
    card = CardSample(run.devices.get().uuid, 21, 4 * GIB, 67)
    sample = Sample(run.pk, timezone.now(), 1.5, 2, 12.5, GIB, 2 * GIB, 2_000_000, 500_000, (card,))
    with CaptureQueriesContext(connection) as queries:
        response = agent.post(sample)

    assert [query["sql"].split()[0] for query in queries] == ["SELECT", "SELECT"]
    assert response.json() == {"runs": [{"id": run.pk, "pod_uid": run.pod_uid, "card_uuids": [card.uuid]}]}
    assert panel(world, session) == (
        "Right now Live CPU 1.5 CPU of 1 CPU reserved Memory 1 GiB of its 2 GiB limit "
        "Disk 2.5 MB/s 500 kB/s of it written Throttled 12.5% at its limit of 2 CPU "
        "GPU 21% of the card, with 25% reserved GPU memory 4 GiB of 10 GiB reserved "
        "Temperature 67 °C of the whole card Each line is the last minute."
    )
    assert panel(world, session, "session") == panel(world, session)
    shown = {name: value for name, value in asdict(sample).items() if name != "run_id"}
    shown |= {"at": "2030-03-10T09:00:00Z", "cards": [asdict(card)]}
    assert feed(world, session) == {"status": "live", "samples": [shown]}


@embedded
def test_the_panel_stays_out_of_the_way_without_samples_and_says_when_they_stop(world, agent, session):
    assert panel(world, session, "session") is None
    assert feed(world, session) == {"status": "none", "samples": []}

    agent.post(sample_of(session, cpu_cores=0.5))
    world.outage(seconds=5)
    assert panel(world, session).startswith(
        "Right now Live CPU 0.5 CPU of 1 CPU reserved, not throttled Memory No data"
    )
    world.outage(seconds=85)
    assert re.match(r"Right now Stale CPU 0.5 CPU .* These figures are 1 min 30 s old", panel(world, session))
    assert feed(world, session)["status"] == "stale"

    world.ask("pause", session)
    assert panel(world, session) is None
    world.ask("resume", session)
    assert panel(world, session) is None


@embedded
def test_only_the_last_minute_is_kept_in_order_whatever_arrives_late_or_twice(world, agent, session):
    for second in range(0, 90, 10):
        agent.post(*(sample_of(session, ago=ago, cpu_cores=second - ago + 10) for ago in range(10)))
        world.outage(seconds=10)
    agent.post(sample_of(session, ago=10, cpu_cores=90), sample_of(session, ago=70), sample_of(session, ago=-30))
    assert [each["cpu_cores"] for each in feed(world, session)["samples"]] == list(range(31, 91))


@embedded
@pytest.mark.parametrize("skew", [timedelta(hours=-3), timedelta(seconds=20)])
def test_a_nodes_wrong_clock_does_not_matter(world, agent, session, skew):
    its_now = timezone.now() + skew
    agent.post(replace(sample_of(session), at=its_now - timedelta(seconds=1)), sent_at=its_now)
    answer = feed(world, session)
    assert (answer["status"], answer["samples"][0]["at"]) == ("live", "2030-03-10T08:59:59Z")


@embedded
def test_several_cards_show_as_one_and_never_as_a_part_of_themselves(world, agent, alice):
    session = world.start(alice, count=2)
    cards = CardSample("a", 100, 30 * GIB, 80), CardSample("b", 50, 10 * GIB, 60)
    [run] = agent.post(sample_of(session, cards=cards)).json()["runs"]
    assert run["card_uuids"] == [device.uuid for device in session.runs.get().devices.order_by("index")]
    expected = "GPU 75% the mean of 2 cards GPU memory 40 GiB of 80 GiB reserved Temperature 80 °C the hottest of 2"
    assert expected in panel(world, session)
    agent.post(sample_of(session, cards=cards[:1]))
    assert "GPU No data GPU memory No data Temperature No data" in panel(world, session)


@embedded
def test_an_agent_reports_only_on_the_runs_of_its_own_cluster_and_node(world, agent, session):
    elsewhere = Agent(world, world.add_cluster("other", node("node1"))[0], "node1")
    sample = sample_of(session, cpu_cores=9)
    assert elsewhere.post(sample).json() == agent.post(sample, node="node2").json() == {"runs": []}
    elsewhere.cluster = world.cluster
    assert elsewhere.post(sample).status_code == 401
    assert feed(world, session)["samples"] == []


@embedded
def test_the_agents_token_and_the_operators_do_not_open_each_others_routes(world, agent):
    operator_token = operators.issue_token(world.cluster, actor=world.admin)
    for route in ("report", "hints"):
        assert agent.call(f"operator/{world.cluster.pk}/{route}", {"run_ids": []}).status_code == 401
    assert agent.post().status_code == 200
    agent.token = operator_token
    assert "`gshare cluster agent-token NAME`" in agent.post().json()["error"]["message"]
    assert AuditEntry.objects.filter(action="access.denied", target_id=world.cluster.pk).exists()


@embedded
def test_each_way_of_issuing_a_token_ends_the_one_before(world, agent):
    def by_command():
        call_command("cluster", "agent-token", "lab", stdout=(output := StringIO()))
        return output.getvalue().strip()

    def by_api():
        return world.api(world.admin).post(f"/api/v1/clusters/{world.cluster.pk}/agent-token").json()["token"]

    def by_admin():
        client, url = world.signed_in(world.admin), reverse("admin:fleet_cluster_changelist")
        page = client.post(url, {"action": "issue_agent_token", "_selected_action": world.cluster.pk, "answered": "1"})
        return re.search(r"gshare_agent_[\w-]+", page.text)[0]

    for issue in (by_command, by_api, by_admin):
        token = issue()
        assert agent.post().status_code == 401
        agent.token = token
        assert agent.post().status_code == 200
    assert AuditEntry.objects.filter(action="cluster.issue_agent_token").count() == 4


@embedded
def test_what_makes_no_sense_is_refused_by_name(world, agent, session):
    good = sample_of(session)
    for complaint, response in [
        ("cpu_cores", agent.post(replace(good, cpu_cores=-1))),
        ("cpu_cores", agent.post(replace(good, cpu_cores="NaN"))),
        ("memory_bytes", agent.post(replace(good, memory_bytes=2**64))),
        ("percent", agent.post(replace(good, cards=(CardSample("a", 101),)))),
        ("no more than 8", agent.post(replace(good, cards=(CardSample("a"),) * 9))),
        ("no more than 1000", agent.post(*[good] * (MAX_SAMPLES_PER_POST + 1))),
        ("offset from UTC", agent.post(good, sent_at="2030-03-10T09:00:00")),
        ("node", agent.post(good, node="node\0")),
        ("no such field", agent.post(good, inventory=[])),
    ]:
        assert response.status_code == 400
        assert complaint in response.json()["error"]["message"]
    far_off = agent.post(replace(good, at="9999-01-01T00:00:00Z"), sent_at="0001-01-02T00:00:00Z")
    assert (far_off.status_code, feed(world, session)["samples"]) == (200, [])


@embedded
def test_without_redis_the_page_works_and_the_agent_is_answered(world, agent, session, request):
    request.getfixturevalue("redis_is_down")
    assert len(agent.post(sample_of(session)).json()["runs"]) == 1
    assert "Live figures cannot be read just now" in panel(world, session, "session")
    assert feed(world, session) == {"status": "unavailable", "samples": []}
