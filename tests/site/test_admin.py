import re

import pytest
from django.apps import apps
from django.contrib import admin
from django.core.files.uploadedfile import SimpleUploadedFile
from django.urls import reverse

from apps.accounts.models import Group, User
from apps.audit.models import AuditEntry
from apps.catalog.models import Offering, Policy
from apps.credits.models import SYSTEM_WALLET_ID
from apps.fleet.models import Cluster, Node, NodePool
from tests.support.fake_cluster import FakeCluster, node
from tests.support.forms import act
from tests.support.kubeconfig import KUBECONFIG
from tests.support.world import PASSWORD, fresh, micros, state, wallet

DEFAULT_SETTINGS = {"role": "primary", "namespace_prefix": "gshare-", "session_scheme": "https", "scratch_gib": 30}
NO_INLINES = {"memberships-TOTAL_FORMS": 0, "memberships-INITIAL_FORMS": 0}


@pytest.fixture
def browser(world):
    return world.signed_in(world.admin)


@pytest.mark.quick
def test_every_model_of_ours_and_no_other_is_in_the_admin():
    assert set(admin.site._registry) == {model for model in apps.get_models() if model.__module__.startswith("apps.")}


def test_every_list_can_be_searched_at_a_cost_that_does_not_grow(world, browser, django_assert_max_num_queries):
    for number in range(15):
        world.start(world.person(f"person{number}", group=world.new_group(f"group{number}")), share=0.1)
    for model in admin.site._registry:
        url = reverse(f"admin:{model._meta.app_label}_{model._meta.model_name}_changelist")
        with django_assert_max_num_queries(10):
            assert browser.get(url).status_code == 200
        assert browser.get(url, {"q": "person1"}).status_code == 200


def test_a_rate_is_typed_in_credits_and_the_change_is_audited(world, browser):
    url = reverse("admin:catalog_offering_change", args=[world.a100.pk])
    assert 'name="hourly_rate_micros" value="4"' in browser.get(url).content.decode()
    browser.post(url, {"hourly_rate_micros": "2.000001", "min_cuda_version": "11.0", "enabled": "on"})

    entry = AuditEntry.objects.get(action="offering.update")
    assert Offering.objects.get().hourly_rate_micros == 2_000_001
    assert (entry.actor, entry.after) == ("admin@example.org", {"hourly_rate_micros": 2_000_001})


def test_a_new_person_gets_a_wallet_and_a_password_to_replace(browser):
    browser.post(
        reverse("admin:accounts_user_add"),
        {"email": "New@example.org", "new_password": PASSWORD, "is_active": "on", **NO_INLINES},
    )
    user = User.objects.get(email="new@example.org")
    assert (user.check_password(PASSWORD), user.must_change_password, wallet(user).balance_micros) == (True, True, 0)


def test_a_refusal_is_shown_on_the_form_with_what_was_typed(world, browser):
    form = {"email": "admin@example.org", "name": "Typed with care", "is_active": "on", **NO_INLINES}
    page = browser.post(reverse("admin:accounts_user_change", args=[world.admin.pk]), form).content.decode()
    assert "is the only super_admin" in page
    assert 'value="Typed with care"' in page
    assert fresh(world.admin).is_super_admin


def test_groups_and_policies_are_added_and_deleted_through_the_audit_log(world, browser):
    browser.post(reverse("admin:accounts_group_add"), {"name": "Robotics", **NO_INLINES})
    group = Group.objects.get(name="Robotics", namespace__startswith="gshare-robotics-")
    browser.post(reverse("admin:catalog_policy_add"), {"scope": "group", "group": group.pk, "max_gpu_milli": "1.5"})
    act(browser, "catalog_policy", "delete_selected", Policy.objects.get(max_gpu_milli=1500).pk, post="yes")
    act(browser, "catalog_policy", "delete_selected", Policy.objects.get().pk, post="yes")

    actions = AuditEntry.objects.filter(group_id=group.pk, actor_id=world.admin.pk).values_list("action", flat=True)
    assert list(actions) == ["policy.delete", "policy.create", "group.create"]
    assert Policy.objects.get().scope == "global"


def test_a_grant_asks_first_and_a_double_click_pays_once(world, browser, alice):
    wallets = [wallet(alice).pk, wallet(world.admin).pk]
    assert 'name="amount"' in act(browser, "credits_wallet", "grant", *wallets)
    for _ in range(2):
        act(browser, "credits_wallet", "grant", *wallets, answered="yes", amount="2.5", key="once")
    assert [wallet(user).balance_micros for user in (alice, world.admin)] == [micros("102.5"), micros("2.5")]


def test_a_deduction_from_several_wallets_is_all_or_nothing(world, browser, alice):
    wallets = [wallet(alice).pk, wallet(world.admin).pk]
    assert "only 0.00 are" in act(browser, "credits_wallet", "deduct", *wallets, answered="yes", amount="1", key="k")
    assert wallet(alice).balance_micros == micros(100)


def test_select_all_grants_to_every_person(world, browser, alice):
    assert 'name="select_across" value="1"' in act(
        browser, "credits_wallet", "grant", SYSTEM_WALLET_ID, select_across=1
    )
    act(browser, "credits_wallet", "grant", SYSTEM_WALLET_ID, select_across=1, answered="yes", amount="1", key="k")
    assert [wallet(user).balance_micros for user in (alice, world.admin)] == [micros(101), micros(1)]


def test_terminating_asks_first(world, browser, alice):
    session = world.start(alice, name="<b>thesis</b>")
    page = act(browser, "gpu_sessions_session", "terminate", session.pk)
    assert ("Its files are deleted" in page, "<b>thesis" in page, state(session)) == (True, False, "running")

    act(browser, "gpu_sessions_session", "terminate", session.pk, reviewed="yes")
    world.settle()
    assert fresh(session).reason == "Terminated by admin@example.org."


def test_an_action_goes_on_past_a_row_that_is_refused(world, browser, alice):
    running, paused = world.start(alice), world.ask("pause", world.start(alice))
    page = act(browser, "gpu_sessions_session", "pause_with_notice", running.pk, paused.pk)
    assert "paused cannot be given notice" in page
    assert "Gave notice to 1 session." in page


def test_a_cluster_is_probed_and_registered(world, browser):
    world.fakes["new"] = FakeCluster("uid-new", [node("gpu1", cards=1)])
    form = {"answered": "yes", "name": "new", **DEFAULT_SETTINGS}
    url, upload = reverse("admin:fleet_cluster_add"), SimpleUploadedFile("config", KUBECONFIG.encode("utf-16"))
    assert "errorlist" in browser.post(url, form | {"kubeconfig": "nonsense"}).content.decode()
    assert "Registered new." in browser.post(url, form | {"kubeconfig_file": upload}, follow=True).content.decode()
    assert Cluster.objects.get(name="new").nodes.count() == 1


def test_the_cluster_list_shows_each_clusters_state_counts_and_warnings(world, browser, alice, settings):
    world.start(alice)
    settings.SESSION_DOMAIN = None
    world.outage(seconds=7)
    page = browser.get(reverse("admin:fleet_cluster_changelist")).content.decode()
    cells = dict(re.findall(r'class="field-(\w+)">([^<]*)', page))
    assert (cells["health"], cells["use"]) == ("connected", "2 cards, 1 running session")
    assert (">1 node</button>" in page, "Its last report is 7 s old." in page) == (True, True)
    assert f"<small>{world.cluster.pk}</small>" in page
    assert "Session domain: the cluster takes no sessions yet." in page


def test_a_node_is_pooled_drained_and_deleted(world, browser):
    [node_id], pool = Node.objects.values_list("pk", flat=True), NodePool.objects.create(name="Pilot")
    act(browser, "fleet_node", "assign", node_id, answered="yes", pool=pool.pk)
    act(browser, "fleet_node", "drain", node_id, answered="yes", mode="move", at="2030-03-11T18:00", note="New fans")
    assert Node.objects.values_list("pool", "drain_at__hour", "drain_note").get() == (pool.pk, 18, "New fans")

    assert "Only an offline node" in act(browser, "fleet_node", "delete_offline", node_id, answered="yes")
    world.set_nodes()
    assert "Deleted 1 node." in act(browser, "fleet_node", "delete_offline", node_id, answered="yes")


def test_a_clusters_credential_and_operator_token_are_replaced_and_it_is_deregistered(world, browser):
    def do(action, **form):
        return act(browser, "fleet_cluster", action, world.cluster.pk, answered="yes", **form)

    assert "Checked and saved 1 cluster." in do("reconnect", kubeconfig=KUBECONFIG)
    assert "It is not shown again." in do("issue_operator_token")
    assert fresh(world.cluster).operator_token_digest
    assert "Deregistered 1 cluster." in do("deregister")


@pytest.mark.parametrize("path", ["/admin/accounts/user/%00/change/", "/admin/gpu_sessions/session/?state__exact=%00"])
def test_a_nul_in_an_address_is_a_bad_request(browser, path):
    assert browser.get(path).status_code == 400
