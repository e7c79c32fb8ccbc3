"""Sharing a session or a port, through the API, with `visits` standing where a gateway would ask."""

from datetime import timedelta
from urllib.parse import parse_qs, urlsplit

import pytest
from django.utils import timezone

from apps.accounts.models import Role
from apps.accounts.services import issue_token
from apps.audit.models import AuditEntry
from apps.core.errors import Forbidden
from apps.fleet.models import Cluster
from apps.people.services import memberships
from apps.runtimes.origins import SessionDomain
from apps.sessions.models import OriginPort, SessionShare, Visit
from apps.sessions.services import sharing, visits

BOB = "bob@example.org"


@pytest.fixture
def bob(world):
    return world.person("bob")


@pytest.fixture
def session(world, alice):
    return world.start(alice, name="thesis")


@pytest.fixture
def path(session):
    return f"/api/v1/sessions/{session.pk}"


@pytest.fixture
def share(world, alice, bob, path):
    def share(**body):
        body = {"whole_session": "port" not in body} | ({} if "whole_group" in body else {"emails": [BOB]}) | body
        response = world.api(alice).post(f"{path}/share", body)
        assert response.status_code == 200, response.data
        return response.data["results"][0]

    return share


@pytest.fixture
def enter(world, path):
    def enter(user, **choice):
        link = urlsplit(world.api(user).post(f"{path}/connect", choice).data["url"])
        return visits.enter(None, parse_qs(link.query)["link"][0], link.netloc)[0].id

    return enter


def is_in(visit_id):
    return visits.changes(None, [visit_id])[0] == []


def held(world, user):
    return world.api(user).get("/api/v1/session-shares?with_me=true").data["results"]


def test_a_ports_share_gives_that_port_and_nothing_else(world, bob, path, share, enter):
    made, api = share(port=7860), world.api(bob)

    assert is_in(enter(bob, port=7860))
    assert held(world, bob) == [made]
    assert (made["session_name"], made["owner_email"], made["apps"]) == ("thesis", "alice@example.org", [])
    assert api.get(f"{path}/address?port=7860").data["url"] == made["url"]
    other_ways = [api.post(f"{path}/connect"), api.post(f"{path}/connect", {"port": 7861}), api.post(f"{path}/ssh")]
    other_ways += [api.get(f"{path}/address"), api.get(f"{path}/address?port=7861")]
    assert {answer.status_code for answer in other_ways} == {403}


def test_a_whole_sessions_share_gives_a_way_in_and_no_sight_of_it(world, bob, path, share, enter):
    made, api = share(), world.api(bob)

    assert (made["port"], made["apps"]) == (None, ["jupyterlab"])
    assert (is_in(enter(bob)), is_in(enter(bob, port=1234))) == (True, True)
    assert api.post(f"{path}/ssh").json()["error"]["code"] == "no_ssh_key"
    reads = ["", "/timeline", "/runs", "/logs", "/usage", "/live", "/disk", "/idleness", "/visits", "/visitors"]
    assert {api.get(path + rest).status_code for rest in reads} == {404}
    assert {api.post(f"{path}/{verb}").status_code for verb in ("pause", "restart", "terminate", "share")} == {404}
    assert api.get("/api/v1/sessions").data["results"] == []
    assert api.delete(f"/api/v1/session-shares/{made['id']}").status_code == 403


def test_a_holder_does_not_see_who_else_has_a_share(world, bob, share):
    world.person("carol")
    share(port=1, emails=[BOB, "carol@example.org"])
    assert [row["email"] for row in world.api(bob).get("/api/v1/session-shares").data["results"]] == [BOB]


def test_a_colleagues_program_gets_in_with_their_own_token(world, bob, share):
    address, token = urlsplit(share(port=8000)["url"]).netloc, issue_token(bob, name="script", actor=bob)[1]
    assert visits.admit_program(None, token, address, "/predict").port == 8000
    with pytest.raises(Forbidden):
        visits.admit_program(None, token, address.replace("-8000", ""), "/api/contents")


def test_a_groups_share_is_for_its_members_of_the_moment(world, alice, bob, path, share, enter):
    guest, outsider = world.person("guest", role=Role.GUEST), world.person("eve", group=world.new_group("Other"))
    share(port=6006, whole_group=True)
    newcomer = world.person("dave")

    assert [len(held(world, user)) for user in (bob, newcomer, alice, guest, outsider)] == [1, 1, 0, 0, 0]
    assert [user.notifications.filter(title__contains="shared").count() for user in (bob, alice, guest)] == [1, 0, 0]
    assert is_in(enter(newcomer, port=6006))
    assert world.api(guest).post(f"{path}/connect", {"port": 6006}).status_code == 404


def test_naming_people_says_nothing_of_accounts_outside_the_group(world, alice, bob, path):
    world.person("guest", role=Role.GUEST)
    world.person("eve", group=world.new_group("Other", world.organization))
    answers = set()
    for name in ("guest", "eve", "nobody"):
        response = world.api(alice).post(f"{path}/share", {"port": 1, "emails": [BOB, f"{name}@example.org"]})
        answers.add((response.status_code, response.json()["error"]["message"].replace(name, "X")))

    assert answers == {(400, "These are not members of Vision: X@example.org.")}
    assert not SessionShare.objects.exists()


def test_what_is_unclear_or_too_long_is_refused(world, alice, bob, path):
    api, port = world.api(alice), {"port": 1, "emails": [BOB]}
    for body in [
        {"emails": [BOB]},
        {"port": 1},
        {"port": 1, "emails": []},
        {"port": 1, "emails": [alice.email]},
        port | {"whole_session": True},
        port | {"whole_group": True},
        port | {"port": 0},
        port | {"hours": 721},
        port | {"hours": 1, "expires_at": "2030-03-11T00:00:00Z"},
        port | {"expires_at": "2030-03-10T09:00:00Z"},
        port | {"expires_at": "2030-04-09T09:00:01Z"},
    ]:
        assert api.post(f"{path}/share", body).status_code == 400, body
    assert not SessionShare.objects.exists()


def test_a_session_has_only_so_many_shares_but_one_can_be_prolonged(world, alice, path, share, monkeypatch):
    monkeypatch.setattr(sharing, "MAX_SHARES_PER_SESSION", 1)
    share(port=1)
    assert world.api(alice).post(f"{path}/share", {"port": 2, "emails": [BOB]}).status_code == 409
    share(port=1, hours=48)


def test_sharing_again_moves_the_end_and_tells_nobody_twice(world, bob, share):
    first = share(port=7860, emails=["Bob@example.org"])
    assert SessionShare.objects.get().expires_at == timezone.now() + timedelta(days=1)

    second = share(port=7860, hours=1)

    assert (second["id"], SessionShare.objects.get().expires_at) == (first["id"], timezone.now() + timedelta(hours=1))
    [news] = bob.notifications.filter(topic="sessions")
    assert news.title == "alice@example.org shared port 7860 of “thesis” with you"
    assert first["url"] in news.body
    assert [entry.after["with"] for entry in AuditEntry.objects.filter(action="session.share")] == [BOB, BOB]


def test_a_share_ends_at_its_time(world, alice, bob, share, enter):
    share(port=1, hours=1)
    visit = enter(bob, port=1)
    world.advance(minutes=59, step=timedelta(minutes=10))
    assert is_in(visit)
    world.advance(minutes=1)
    assert (is_in(visit), world.api(alice).get("/api/v1/session-shares").data["results"]) == (False, [])


@pytest.mark.parametrize("by_admin", [False, True])
def test_unsharing_ends_the_visit_and_is_audited(world, alice, bob, share, enter, by_admin):
    made, actor = share(), world.person("lead", role=Role.GROUP_ADMIN) if by_admin else alice
    visit = enter(bob)

    assert world.api(actor).delete(f"/api/v1/session-shares/{made['id']}").status_code == 204

    assert not is_in(visit)
    assert AuditEntry.objects.get(action="session.unshare").actor == actor.email
    assert alice.notifications.filter(title="“thesis” lost a share").exists() == by_admin


@pytest.mark.parametrize("who", ["alice", "bob"])
@pytest.mark.parametrize("becomes_guest", [False, True])
def test_a_share_ends_for_good_when_either_side_leaves_the_group(world, alice, bob, share, enter, who, becomes_guest):
    share(port=1)
    visit, user = enter(bob, port=1), {"alice": alice, "bob": bob}[who]

    if becomes_guest:
        memberships.change_member(user.memberships.get(), {"role": Role.GUEST}, actor=world.admin)
    else:
        memberships.remove_member(user.memberships.get(), actor=world.admin)
    assert (is_in(visit), held(world, bob)) == (False, [])

    world.run_task("tidy")
    assert not SessionShare.objects.exists()


def test_a_share_outlasts_a_pause_and_a_sweep_but_not_terminating(world, alice, bob, session, path, share, enter):
    share(whole_group=True)
    share(port=1)
    world.ask("pause", session)
    world.run_task("tidy")
    assert [row["is_running"] for row in held(world, bob)] == [False, False]
    assert world.api(bob).post(f"{path}/connect").json()["error"]["message"] == "It is not running now."
    world.ask("resume", session)
    assert is_in(enter(bob))

    world.ask("terminate", session)
    assert world.api(alice).post(f"{path}/share", {"port": 1, "emails": [BOB]}).status_code == 409
    world.ask("restore", session)
    assert held(world, bob) == []


def test_a_share_is_no_way_into_a_cluster_that_is_closed_to_its_holder(world, alice, bob, path, share, monkeypatch):
    share()
    share(port=7860)
    monkeypatch.setattr(Cluster, "is_open_to", lambda _, user: user == alice)

    refusal = world.api(alice).post(f"{path}/share", {"whole_session": True, "whole_group": True})

    assert f"not open to {BOB}" in refusal.json()["error"]["message"]
    choices = [{}, {"port": 5432}, {"port": 7860}]
    assert [world.api(bob).post(f"{path}/connect", choice).status_code for choice in choices] == [403, 403, 200]


def test_the_owner_sees_each_visit_after_it_has_ended_and_who_is_in_now(world, alice, bob, session, path, share, enter):
    def seen(route):
        rows = world.api(alice).get(f"{path}/{route}").data["results"]
        return [(row["email"], row["kind"], row["port"]) for row in rows]

    share(port=7860)
    world.api(bob).post(f"{path}/connect", {"port": 7860})  # A link that nobody follows is no visit.
    for user in (alice, bob, bob):
        enter(user, port=7860)
    entrance = (BOB, "browser", 7860)
    assert (seen("visits"), seen("visitors")) == ([entrance] * 2, [entrance])
    assert session.timeline.filter(reason=f"{BOB} entered port 7860.").count() == 1

    world.ask("pause", session)
    Visit.objects.filter(pk__in=visits.spent().values("pk")).delete()
    assert (seen("visits"), seen("visitors")) == ([entrance] * 2, [])


def test_in_a_range_of_ports_a_paused_sessions_share_shows_no_address(world, bob, session, share, settings):
    settings.SESSION_DOMAIN = SessionDomain.parse("sessions.test:20000-20009", "http")
    assert share(port=7860)["url"] == "http://sessions.test:20000/"
    world.ask("pause", session)
    assert (share(port=6006)["url"], OriginPort.objects.count()) == (None, 1)
