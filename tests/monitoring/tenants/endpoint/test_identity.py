"""Who is asking, and which namespaces that gives them."""

import base64
from datetime import timedelta

import pytest
from django.test import Client
from django.urls import reverse
from django.utils import timezone

from apps.accounts.models import ApiToken, Membership, Role
from apps.accounts.services import revoke_token
from apps.audit.models import AuditEntry
from apps.monitoring.tenants import identity, kubernetes_callers
from apps.monitoring.tenants.scopes import group_of_namespace
from apps.monitoring.tenants.services import tokens
from tests.monitoring.tenants.endpoint.fake_api_server import jwt
from tests.monitoring.tenants.endpoint.support import Source, configure, push_cards, refusal
from tests.pages.reading import visit

pytestmark = pytest.mark.embedded

UNAUTHORIZED, FORBIDDEN = (401, "unauthorized"), (403, "forbidden")


def basic(username, password):
    return f"Basic {base64.b64encode(f'{username}:{password}'.encode()).decode()}"


def ask(source):
    return source.get("query", query="util")


def test_a_token_works_as_a_bearer_token_or_as_a_password(cards, source):
    assert source.with_headers(authorization=basic("anyone", source.token)).values("util", "pod") == {"a": 10, "b": 30}


def test_neither_a_header_nor_a_sign_in_stands_for_a_credential(world, cards, alice, source):
    claims = {"x_tenant_namespace": world.group.namespace, "x_internal_collection": "true"}
    bad = ["", "Bearer", "Bearer gshare_wrong", "Basic !", basic(source.token, ""), f"Token {source.token}"]
    for authorization in [*bad, f"Bearer {'a' * 20_000}"]:
        response = ask(Source(world.signed_in(alice), "", authorization=authorization, **claims))
        assert (refusal(response), response["WWW-Authenticate"][:5]) == (UNAUTHORIZED, "Basic")


def test_the_header_only_chooses_among_the_callers_namespaces(world, cards, rivals, alice, source):
    theirs = source.with_headers(x_tenant_namespace=rivals.namespace)
    assert refusal(ask(theirs)) == refusal(ask(source.with_headers(x_tenant_namespace="missing"))) == FORBIDDEN
    assert AuditEntry.objects.filter(action="access.denied", actor_id=alice.pk).exists()
    assert refusal(ask(source.with_headers(x_tenant_namespace='a",namespace=~".*'))) == (400, "bad_data")
    assert source.values("sum(util)", namespace=rivals.namespace) == {"": 40}

    Membership.objects.create(user=alice, group=rivals, role=Role.GUEST)
    assert (source.values("sum(util)"), theirs.values("sum(util)")) == ({"": 139}, {"": 99})


def test_each_role_reads_the_groups_that_it_sees(world, cards, source_of):
    people = [world.person("dean", role=Role.ORG_ADMIN), world.person("new", role=None), world.admin]
    totals = [source_of(person).values('sum({__name__=~"util|node_secret"})') for person in people]
    assert totals == [{"": 40}, {}, {"": 139}]


def test_requests_count_against_the_group_whose_series_they_read(world, cards, rivals, alice, source):
    def tenant(namespace=""):
        return identity.scope_for(identity.Claim(source.token, namespace=namespace)).tenant

    assert tenant() == world.group.pk
    Membership.objects.create(user=alice, group=rivals)
    assert (tenant(), tenant(rivals.namespace)) == (alice.pk, rivals.pk)


def test_a_namespace_that_sessions_used_stays_the_groups_when_the_prefix_changes(world, cards, alice, source):
    world.start(alice, share=0.5)
    configure(world.cluster, namespace_prefix="new-")
    push_cards(cards, renamed := world.cluster.namespace_for(world.group), c=2)
    assert source.values("sum(util)") == {"": 42}
    names = [world.group.namespace, renamed, f"other-{renamed}"]
    assert [group_of_namespace(world.cluster, name) for name in names] == [world.group, world.group, None]


def test_a_change_counts_at_once_where_it_was_made(cards, alice, source):
    assert source.values("sum(util)") == {"": 40}
    alice.memberships.get().delete()
    assert source.values("sum(util)") == {}
    revoke_token(alice.tokens.get(), actor=alice)
    assert refusal(ask(source)) == UNAUTHORIZED


def test_another_process_follows_within_five_seconds_and_asks_nothing_until_then(
    world, cards, source, django_assert_num_queries
):
    ask(source)
    ApiToken.objects.update(revoked_at=timezone.now())
    world.outage(seconds=4)
    with django_assert_num_queries(0):
        assert ask(source).status_code == 200
    world.outage(seconds=1)
    assert refusal(ask(source)) == UNAUTHORIZED


@pytest.mark.parametrize("groups", [1, 20])
def test_finding_a_scope_takes_a_fixed_number_of_queries(
    world, cards, alice, source, groups, django_assert_num_queries
):
    for number in range(groups):
        Membership.objects.create(user=alice, group=world.new_group(f"group{number}"))
    with django_assert_num_queries(7):
        ask(source)


class TestReadOnlyTokens:
    @pytest.fixture
    def lead(self, world):
        return world.person("lead", role=Role.GROUP_ADMIN)

    def test_one_reads_its_groups_metrics_and_opens_nothing_else(self, world, cards, rivals):
        token, secret = tokens.issue(world.group, name="Grafana", days=1, actor=world.admin)
        grafana = Source(Client(), secret)
        assert grafana.values("sum(util)") == {"": 40}
        assert refusal(ask(grafana.with_headers(x_tenant_namespace=rivals.namespace))) == FORBIDDEN
        paths = ["/api/v1/users/me", "/api/v1/metrics-tokens", "/metrics", "/", "/admin/"]
        assert [Client().get(path, headers=grafana.headers).status_code for path in paths] == [401, 401, 401, 302, 302]
        assert token.digest not in str(list(AuditEntry.objects.values()))

        world.outage(days=1)
        assert refusal(ask(grafana)) == UNAUTHORIZED

    def test_one_is_made_and_revoked_through_the_api(self, world, cards, lead):
        made = world.api(lead).post("/api/v1/metrics-tokens", {"group": world.group.pk, "name": "Grafana"}).json()
        grafana, path = Source(Client(), made["token"]), f"/api/v1/metrics-tokens/{made['id']}"
        assert ask(grafana).status_code == 200
        shown = world.api(lead).get(path).json()
        assert ("token" in shown, shown["last_used_at"]) == (False, "2030-03-10T09:00:00Z")
        world.api(lead).delete(path)
        assert refusal(ask(grafana)) == UNAUTHORIZED

    def test_the_page_shows_a_new_one_once_and_only_to_admins(self, world, cards, alice, lead):
        browser, path = world.signed_in(lead), reverse("team_data_source", args=[world.group.pk])
        form = {"name": "<b>Grafana</b>", "days": 30, "submission_key": "once"}
        secret = browser.post(path, form).context["secret"]
        assert Source(Client(), secret).values("sum(util)") == {"": 40}
        assert secret not in browser.post(path, form, follow=True).text
        assert "<b>Grafana</b>" in visit(browser, path)

        for_members = visit(world.signed_in(alice), path)
        assert world.group.namespace in for_members
        assert "http://127.0.0.1:8000/prometheus" in for_members
        assert "<b>Grafana</b>" not in for_members

        browser.post(reverse("revoke_metrics_token", args=[world.group.metrics_tokens.get().pk]))
        assert refusal(ask(Source(Client(), secret))) == UNAUTHORIZED

    def test_the_admin_makes_one(self, world, cards):
        form = {"group": world.group.pk, "name": "Grafana", "days": 30, "answered": "yes"}
        response = world.signed_in(world.admin).post(reverse("admin:tenant_metrics_metricstoken_add"), form)
        assert Source(Client(), *response.context["lines"]).values("sum(util)") == {"": 40}


class TestKubernetesTokens:
    @pytest.fixture
    def pod(self, cards, api_servers):
        push_cards(cards, "training", job=7)
        push_cards(cards, "serving", job=8)
        return Source(Client(), api_servers["lab"].service_account("training", "training"), x_tenant_cluster="lab")

    def test_one_reads_its_own_namespace_in_the_cluster_that_it_names(self, pod, east, api_servers):
        push_cards(east, "training", elsewhere=99)
        assert pod.values("util", "pod") == {"job": 7}
        assert pod.values('util{cluster="east"}') == {}
        assert pod.with_headers(authorization=basic("lab", pod.token)).values("util", "pod") == {"job": 7}
        assert (api_servers["lab"].reviewed, api_servers["east"].reviewed) == ([pod.token], [])

    def test_it_reads_another_namespace_only_with_the_right(self, pod, api_servers):
        assert refusal(ask(pod.with_headers(x_tenant_cluster="lab", x_tenant_namespace="serving"))) == FORBIDDEN
        token = api_servers["lab"].service_account("tools", "serving")
        assert Source(Client(), token, x_tenant_cluster="lab", x_tenant_namespace="serving").values("util") == {"": 8}
        assert refusal(ask(Source(Client(), token, x_tenant_cluster="lab"))) == FORBIDDEN

    def test_a_token_goes_to_no_cluster_but_the_one_named(self, pod, east, source, api_servers):
        for headers in ({}, {"x_tenant_cluster": "missing"}):
            assert refusal(ask(pod.with_headers(**headers))) == UNAUTHORIZED
        for secret in ("a password", "gshare_revoked"):
            assert refusal(ask(Source(Client(), secret, x_tenant_cluster="lab"))) == UNAUTHORIZED
        assert ask(source.with_headers(x_tenant_cluster="lab")).status_code == 200
        assert refusal(ask(pod.with_headers(x_tenant_cluster="east"))) == UNAUTHORIZED
        assert (api_servers["lab"].reviewed, api_servers["east"].reviewed) == ([], [pod.token])

    def test_a_right_that_is_taken_away_lasts_half_a_minute_at_most(self, world, pod, api_servers):
        ask(pod)
        api_servers["lab"].rights.clear()
        world.outage(seconds=kubernetes_callers.REMEMBERED_SECONDS - 0.1)
        assert ask(pod).status_code == 200
        world.outage(seconds=5.1)
        assert refusal(ask(pod)) == FORBIDDEN

    def test_an_api_server_that_is_down_lets_nobody_in_and_is_not_remembered(self, pod, api_servers):
        api_servers["lab"].is_down = True
        assert refusal(ask(pod)) == (503, "unavailable")
        api_servers["lab"].is_down = False
        assert ask(pod).status_code == 200

    def test_a_server_that_ignores_the_audience_is_not_believed(self, pod, api_servers):
        api_servers["lab"].users[token := jwt("x", aud=["gshare"])] = api_servers["lab"].users[pod.token]
        assert refusal(ask(Source(Client(), token, x_tenant_cluster="lab"))) == UNAUTHORIZED

    @pytest.mark.parametrize("was_used_before", [True, False])
    def test_a_new_namespace_does_not_show_an_older_one_of_its_name(self, cards, api_servers, was_used_before):
        now = timezone.now()
        if was_used_before:
            push_cards(cards, "reused", at=now - timedelta(hours=1), previous=99)
        push_cards(cards, "reused", job=7)
        api_servers["lab"].add("namespaces", "reused", metadata={"creationTimestamp": "2030-03-10T08:30:00Z"})
        pod = Source(Client(), api_servers["lab"].service_account("reused", "reused"), x_tenant_cluster="lab")
        assert pod.values("util", "pod") == {"job": 7}
        assert pod.values("max_over_time(util[2h])", "pod") == ({} if was_used_before else {"job": 7})
