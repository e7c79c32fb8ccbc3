"""What the control plane tells gateways."""

from datetime import timedelta
from urllib.parse import parse_qs, urlsplit

import pytest
from django.contrib.sessions.models import Session as SignIn
from django.utils import timezone

from apps.accounts.models import ApiToken, Membership, User
from apps.audit.models import AuditEntry
from apps.core.errors import Forbidden, LimitReached
from apps.fleet.models import Cluster
from apps.fleet.services import operators
from apps.operations.services import retention
from apps.people.services import credentials
from apps.runtimes.origins import SessionDomain
from apps.sessions.models import ConnectLink, Run, SessionShare, Visit
from apps.sessions.services import access, lifecycle, origins, visits
from tests.signin import steps
from tests.support.fake_cluster import node
from tests.support.races import succeeded
from tests.support.world import fresh

pytestmark = pytest.mark.quick


@pytest.fixture
def session(world, alice):
    return world.start(alice)


def link_for(browser, session):
    return browser.post(f"/sessions/{session.pk}/connect/")["Location"]


def follow(link, gateway=None):
    parts = urlsplit(link)
    return visits.enter(gateway, parse_qs(parts.query)["link"][0], parts.netloc)


def has_ended(admission):
    return visits.changes(None, {admission.id})[0] == [admission.id]


def test_link_and_cookie_are_kept_only_as_hashes_and_hold_no_secret_of_the_runs(world, alice, session):
    link, run = link_for(world.signed_in(alice), session), session.runs.get()
    stored = str(list(ConnectLink.objects.values()))

    _admission, cookie = follow(link)

    stored += str([*Visit.objects.values(), *AuditEntry.objects.values()])
    assert [secret for secret in (link.partition("link=")[2], cookie) if secret in stored] == []
    assert [secret for secret in (run.secret, run.relay_credential) if secret in link + cookie] == []


def test_nothing_that_a_run_is_told_opens_it(world, session):
    spec, run = world.lab.created[0], session.runs.get()

    assert run.relay_credential not in (spec.secret, spec.relay_lock.digest, spec.relay_lock.countersign)


@pytest.mark.parametrize(("seconds", "works"), [(59, True), (60, False)])
def test_link_lasts_a_minute(world, alice, session, seconds, works):
    link = link_for(world.signed_in(alice), session)
    world.outage(seconds=seconds)

    if works:
        assert follow(link)[0].run_id == session.runs.get().pk
    else:
        with pytest.raises(Forbidden, match="works once"):
            follow(link)
        assert AuditEntry.objects.filter(action="access.denied").exists()


ENDINGS = {
    "signing out": lambda browser, **_: browser.post("/accounts/logout/"),
    "a sign-in's expiry": lambda **_: SignIn.objects.update(expire_date=timezone.now()),
    "a new password": lambda visitor, **_: credentials.change_own_password(fresh(visitor), "another long password"),
    "a pause": lambda session, **_: lifecycle.pause(fresh(session), actor=session.owner),
    "a restart": lambda session, **_: lifecycle.restart(fresh(session), actor=session.owner),
    "the owner's removal": lambda session, **_: Membership.objects.filter(user=session.owner).delete(),
    "disabling the owner": lambda session, **_: User.objects.filter(pk=session.owner_id).update(is_active=False),
    "disabling the visitor": lambda visitor, **_: User.objects.filter(pk=visitor.pk).update(is_active=False),
}
GUESTS_ENDINGS = {
    "unsharing": lambda **_: SessionShare.objects.all().delete(),
    "the share's end": lambda world, **_: world.outage(hours=1),
    "narrowing it to a port": lambda **_: SessionShare.objects.update(port=6006),
    "leaving the group": lambda visitor, **_: Membership.objects.filter(user=visitor).delete(),
    "the owner's new password": lambda session, **_: credentials.change_own_password(session.owner, "a long password"),
}


@pytest.mark.parametrize(
    ("is_guest", "ending"), [*((False, each) for each in ENDINGS), *((True, each) for each in ENDINGS | GUESTS_ENDINGS)]
)
def test_visit_and_unused_link_end_with(world, alice, session, is_guest, ending):
    visitor = world.person("bob") if is_guest else alice
    SessionShare.objects.create(session=session, group=world.group, expires_at=timezone.now() + timedelta(hours=1))
    browser = world.signed_in(visitor)
    (admission, _cookie), unused = follow(link_for(browser, session)), link_for(browser, session)
    assert not has_ended(admission)

    (ENDINGS | GUESTS_ENDINGS)[ending](world=world, session=session, visitor=visitor, browser=browser)

    assert has_ended(admission)
    with pytest.raises(Forbidden):
        follow(unused)
    world.outage(minutes=2)
    retention.sweep()
    assert not Visit.objects.exists()


def test_signing_out_ends_pages_that_gsharectl_opened_but_not_another_browsers(world, alice, session):
    here, elsewhere = world.signed_in(alice), world.signed_in(alice)
    by_token, _ = follow(world.api(alice).post(f"/api/v1/sessions/{session.pk}/connect").data["url"])
    by_sign_in, _ = follow(link_for(elsewhere, session))

    here.post("/accounts/logout/")

    assert (has_ended(by_token), has_ended(by_sign_in)) == (True, False)


@pytest.mark.parametrize("change", ["adding", "removing"])
def test_change_of_authenticator_app_ends_the_visits_of_the_sign_ins_that_it_ends(world, alice, session, change):
    here = steps.sign_in(steps.with_password(alice))
    phone = steps.enrol(world, here) if change == "removing" else None
    elsewhere = steps.sign_in(alice)
    if phone:
        steps.enter(elsewhere, phone.code())
    admissions = [follow(link_for(browser, session))[0] for browser in (here, elsewhere)]

    here.post("/accounts/two-factor/remove/") if phone else steps.enrol(world, here)

    assert list(map(has_ended, admissions)) == [False, True]


def test_visit_ends_with_the_token_that_asked_for_it(world, alice, session):
    admission, _ = follow(world.api(alice).post(f"/api/v1/sessions/{session.pk}/connect").data["url"])

    ApiToken.objects.update(revoked_at=timezone.now())

    assert has_ended(admission)


def test_sweep_leaves_a_visit_that_goes_on(world, alice, session):
    admission, _ = follow(link_for(world.signed_in(alice), session))
    world.advance(hours=1)

    retention.sweep()

    assert not has_ended(admission)


def test_admin_cannot_enter(world, session):
    assert world.api(world.admin).post(f"/api/v1/sessions/{session.pk}/connect").status_code == 403


def test_only_the_oldest_of_too_many_visits_end(world, alice, session, monkeypatch):
    monkeypatch.setattr(access, "MOST_VISITS", 2)
    browser = world.signed_in(alice)

    admissions = [follow(link_for(browser, session))[0] for _ in range(3)]

    assert list(map(has_ended, admissions)) == [True, False, False]


def test_gateway_hears_only_of_its_own_clusters_runs(world, alice, session):
    other, _ = world.add_cluster("other", node("far"), session_domain="*.other.example.org")
    token, browser = operators.issue_gateway_token(other, actor=None), world.signed_in(alice)
    link, (admission, _) = link_for(browser, session), follow(link_for(browser, session))

    def ask(cluster_id, token):
        headers = {"Authorization": f"Bearer {token}"}
        return browser.post(
            f"/internal/gateway/{cluster_id}/changes", {"known": ""}, "application/json", headers=headers
        )

    with pytest.raises(Forbidden):
        follow(link, other)
    assert ask(other.pk, token).json()["new"] == []
    assert (ask("site", token).status_code, ask(world.cluster.pk, token).status_code) == (401, 401)
    [told] = ask("site", operators.site_gateway_token()).json()["new"]
    assert (told["id"], told["relay_address"]) == (admission.id, "")  # It must never dial an address from a cluster.


@pytest.mark.parametrize("count", [1, 8])
def test_a_check_costs_one_query(world, alice, session, count, django_assert_num_queries):
    browser = world.signed_in(alice)
    known = {follow(link_for(browser, session))[0].id for _ in range(count)}

    with django_assert_num_queries(1):
        assert visits.changes(None, known) == ([], [])


def test_console_leads_a_bookmark_back_in_for_those_who_may_enter(world, alice, session):
    address = {"address": f"{origins.url_of(session).removeprefix('http:')}lab/tree/a.ipynb?b=c"}
    owner, stranger = world.signed_in(alice), world.signed_in(world.person("bob"))

    link = owner.get("/open/", address)["Location"]

    assert parse_qs(urlsplit(link).query)["next"] == ["/lab/tree/a.ipynb?b=c"]
    assert follow(link)[0].url == origins.url_of(session)
    assert stranger.get("/open/", address).status_code == 404
    assert owner.get("/open/", address, headers={"Sec-Fetch-Dest": "image"}).status_code == 400
    for elsewhere in ("//evil.example/", "//[", "", f"//ses-{'0' * 26}.localhost:8000/"):
        assert owner.get("/open/", {"address": elsewhere}).status_code == 404


def test_session_that_began_before_it_was_put_under_a_path_says_to_restart(world, alice, session, settings):
    settings.SESSION_DOMAIN = SessionDomain.parse("gpu.example.org", "https")
    Cluster.objects.update(allow_shared_origin=True)

    assert "Restart it" in world.api(alice).post(f"/api/v1/sessions/{session.pk}/connect").json()["error"]["message"]
    world.ask("restart", session)
    assert Run.objects.first().base_path == world.lab.created[-1].base_path == f"/s/{session.pk}/"


class TestPortsOnASecondHostname:
    @pytest.fixture(autouse=True)
    def _ports(self, settings):
        settings.SESSION_DOMAIN = SessionDomain.parse("sessions.example.org:20000-20002", "https")

    def test_each_place_has_one_port_that_leads_back_to_it(self, session):
        urls = [origins.url_of(session, port) for port in (0, 6006, 0)]

        assert [urlsplit(url).port for url in urls] == [20000, 20001, 20000]
        assert origins.locate("sessions.example.org:20001", "/") == (session.pk, 6006)
        assert origins.locate("sessions.example.org:20002", "/") is None

    def test_port_is_never_passed_to_another_person(self, world, alice, session):
        for port in (0, 6006):
            origins.url_of(session, port)
        world.ask("terminate", session)
        theirs = world.start(world.person("bob"))

        assert urlsplit(origins.url_of(theirs)).port == 20002
        with pytest.raises(origins.NoAddress, match="widen"):
            origins.url_of(theirs, 6006)

    def test_owner_gets_their_own_again_but_never_a_ports_for_jupyterlab(self, world, alice, session):
        for port in (6006, 0):
            origins.url_of(session, port)
        world.ask("pause", session)

        assert urlsplit(origins.url_of(world.start(alice, name="next"))).port == 20001

    def test_one_person_cannot_use_them_up(self, session, monkeypatch):
        monkeypatch.setattr(origins, "MOST_ORIGIN_PORTS_EACH", 1)
        origins.url_of(session)

        with pytest.raises(LimitReached):
            origins.url_of(session, 6006)


@pytest.mark.postgres
@pytest.mark.django_db(transaction=True)
def test_of_many_requests_with_one_link_one_enters(world, alice, session):
    link = link_for(world.signed_in(alice), session)

    assert succeeded(*[lambda: follow(link)] * 8) == 1
