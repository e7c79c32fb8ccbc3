"""The gate, asked as Traefik and ingress-nginx ask it."""

from functools import partial
from urllib.parse import parse_qs, urlsplit

import pytest
from django.test import Client
from django.urls import reverse

from apps.accounts.models import User
from apps.audit.models import AuditEntry
from apps.catalog.models import App, Image
from apps.core.errors import Forbidden
from apps.fleet.models import Cluster
from apps.people.services.lifecycle import update_person
from apps.sessions.models import ConnectLink, Run
from apps.sessions.services import access, lifecycle
from tests.sessions.gate import as_traefik, ask
from tests.support.races import at_once
from tests.support.world import fresh


def as_nginx(url, method):
    return {"X-Original-Method": method, "X-Original-URL": url}


def link_to(run, **options):
    session = fresh(run.session)
    return access.connect(session, actor=session.owner, console="testserver", **options)


def admitted(run):
    browser = Client()
    ask(run, link_to(run), browser=browser)
    assert ask(run, run.url, browser=browser).status_code == 200
    return browser


@pytest.fixture
def run(world, alice):
    Cluster.objects.update(gate="traefik")
    return world.start(alice).live_run


def test_link_is_kept_only_as_a_hash_and_never_holds_the_apps_secret(run):
    link = link_to(run)

    [token] = parse_qs(urlsplit(link).query)["gshare_link"]
    assert link.startswith(f"{run.url}login?next=%2Flab&")
    assert run.secret not in link
    assert token not in str([*ConnectLink.objects.values(), *AuditEntry.objects.values()])


def test_behind_traefik_a_link_becomes_a_cookie_that_then_signs_in_to_jupyter(run):
    browser = Client()

    welcome = ask(run, link_to(run), browser=browser)

    assert (welcome.status_code, welcome.url) == (302, f"{run.url}login?next=%2Flab")
    assert run.secret not in str([welcome.headers, welcome.cookies])  # The browser sees this reply.
    assert ask(run, welcome.url, browser=browser)["Authorization"] == f"token {run.secret}"


def test_behind_nginx_one_admission_sets_the_cookie_and_signs_in(run):
    browser = Client()

    welcome = ask(run, link_to(run), browser=browser, controller=as_nginx)

    assert (welcome.status_code, welcome["Authorization"]) == (200, f"token {run.secret}")
    assert ask(run, f"{run.url}lab", browser=browser, controller=as_nginx).status_code == 200


@pytest.mark.parametrize(
    ("url", "cookie"),
    [
        ("https://a.gpu.test/", "__Host-gshare_gate=; HttpOnly; Path=/; SameSite=Lax; Secure"),
        ("https://gpu.test/s/a/", "__Secure-gshare_gate=; HttpOnly; Path=/s/a/; SameSite=Lax; Secure"),
        ("http://a.gpu.test/", "gshare_gate=; HttpOnly; Path=/; SameSite=Lax"),
    ],
)
def test_cookie_is_as_narrow_as_the_address_allows(run, url, cookie):
    Run.objects.update(url=url)

    [morsel] = admitted(fresh(run)).cookies.values()

    assert morsel.OutputString().replace(morsel.value, "") == cookie


@pytest.mark.parametrize("controller", [as_traefik, as_nginx])
@pytest.mark.parametrize(
    ("method", "path"),
    [("GET", "lab"), ("POST", "login"), ("GET", "login/../api/kernels"), ("GET", "api/kernels?next=/login")],
)
def test_no_other_request_is_lent_the_apps_secret(run, controller, method, path):
    answer = ask(run, run.url + path, browser=admitted(run), method=method, controller=controller)

    assert (answer.status_code, answer.get("Authorization")) == (200, None)


def test_a_pages_own_authorization_reaches_the_app(run):
    assert ask(run, run.url, browser=admitted(run), Authorization="Bearer mine")["Authorization"] == "Bearer mine"


def test_used_link_opens_nothing_and_the_refusal_leads_back_to_the_console(run, settings):
    link = link_to(run)
    ask(run, link)

    refusal = ask(run, link)

    assert (refusal.status_code, refusal["WWW-Authenticate"], refusal.cookies) == (401, "gShare-Link", {})
    assert f'href="{settings.PUBLIC_URL}/"' in refusal.text
    assert AuditEntry.objects.filter(action="access.denied", target="gate").count() == 1


def test_link_is_used_up_even_by_a_browser_that_has_the_cookie(run):
    link = link_to(run)

    ask(run, link, browser=admitted(run))

    assert ask(run, link).status_code == 401


@pytest.mark.django_db(transaction=True)
def test_of_many_requests_with_one_link_one_is_welcomed(run):
    answers = at_once(*[partial(ask, run, link_to(run))] * 10)

    assert sorted(answer.status_code for answer in answers) == [302] + [401] * 9


@pytest.mark.parametrize(("seconds", "status"), [(59, 302), (60, 401)])
def test_link_lasts_a_minute(world, run, seconds, status):
    link = link_to(run)
    world.outage(seconds=seconds)

    assert ask(run, link).status_code == status


def test_only_expired_links_are_forgotten(world, run):
    link_to(run)
    world.outage(seconds=60)
    recent = link_to(run)

    world.run_task("apply_retention")

    assert ConnectLink.objects.count() == 1
    assert ask(run, recent).status_code == 302


def test_neither_link_nor_cookie_opens_another_session_whatever_the_headers_say(world, alice, run):
    other = world.start(alice).live_run
    host = {"X-Forwarded-Host": urlsplit(run.url).netloc}

    assert ask(other, link_to(run), **host).status_code == 401
    assert ask(other, run.url, browser=admitted(run), **host).status_code == 401


@pytest.mark.parametrize("verb", ["pause", "restart", "terminate"])
def test_link_and_cookie_stop_working_before_the_pod_has_gone(alice, run, verb):
    browser, link = admitted(run), link_to(run)

    getattr(lifecycle, verb)(run.session, actor=alice)

    assert ask(run, run.url, browser=browser).status_code == ask(run, link).status_code == 401


def test_cookie_does_not_come_back_when_a_disabled_owner_does(world, alice, run):
    browser = admitted(run)
    for is_active in (False, True):
        update_person(alice, {"is_active": is_active}, actor=world.admin)
        assert ask(run, run.url, browser=browser).status_code == 401
    world.settle()

    next_run = world.ask("resume", run.session).live_run

    assert ask(next_run, next_run.url, browser=browser).status_code == 401
    assert ask(next_run, link_to(next_run)).status_code == 302


def test_owner_who_was_disabled_behind_the_services_back_is_refused(alice, run):
    browser = admitted(run)
    User.objects.filter(pk=alice.pk).update(is_active=False)

    assert ask(run, run.url, browser=browser).status_code == 401


@pytest.mark.parametrize("elsewhere", ["https://evil.test/", "//evil.test", "///evil.test", "/%5Cevil.test"])
def test_link_cannot_be_made_to_lead_elsewhere(run, elsewhere):
    assert ask(run, link_to(run).replace("%2Flab", elsewhere)).status_code == 401


def test_request_that_describes_no_visit_is_told_so(run):
    answer = admitted(run).get(reverse("gate", args=[run.pk]))

    assert (answer.status_code, "X-Forwarded-Uri" in answer.text) == (400, True)


def test_admission_takes_one_query_under_any_host_and_ignores_a_console_session(alice, run, django_assert_num_queries):
    User.objects.filter(pk=alice.pk).update(must_change_password=True)
    browser = admitted(run)
    browser.force_login(alice)

    with django_assert_num_queries(1):
        answer = ask(run, run.url, browser=browser, Host="gshare.gshare.svc:8000")

    assert answer.status_code == 200
    assert "no-store" in answer["Cache-Control"]


@pytest.mark.parametrize(("app", "path"), [(None, "vscode/"), (App.JUPYTERLAB, "lab"), (App.TERMINAL, "terminals/1")])
def test_link_leads_to_the_chosen_app_or_else_the_first(run, app, path):
    Image.objects.update(apps=["vscode", "jupyterlab", "terminal"])
    assert parse_qs(urlsplit(link_to(run, app=app)).query)["next"] == [f"/{path}"]

    Run.objects.update(gate="plain")
    assert link_to(run, app=app) == f"{run.url}{path}?token={run.secret}"


def test_app_that_the_image_lacks_is_refused(run):
    with pytest.raises(access.NoSuchApp, match=r"does not have VS Code\. It has JupyterLab"):
        link_to(run, app=App.VSCODE)


def test_only_the_owner_gets_a_link(world, run):
    with pytest.raises(Forbidden):
        access.connect(run.session, actor=world.admin, console="testserver")


@pytest.mark.parametrize(("path", "status"), [("run_unknown", 401), ("", 404), ("a/b", 404), ("run_%00", 404)])
def test_address_that_names_no_run_admits_nobody(run, path, status):
    assert admitted(run).get(f"/internal/gate/{path}", headers=as_traefik(run.url, "GET")).status_code == status


def test_a_browser_cannot_pass_another_request_off_as_signing_in(run):
    claimed = {"X-Forwarded-Uri": "/login", "X-Forwarded-Method": "GET"}

    answer = ask(run, f"{run.url}api/terminals", browser=admitted(run), method="POST", controller=as_nginx, **claimed)

    assert "Authorization" not in answer
