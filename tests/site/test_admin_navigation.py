"""Finding things in the admin: its navigation, its search, and the nodes in a cluster's row."""

import re

import pytest
from django.contrib import admin
from django.urls import reverse

from apps.audit import services as audit
from apps.core.ids import NewId
from apps.fleet.models import Node, NodePool
from gshare_site import admin_navigation, admin_search
from tests.pages.reading import Page

pytestmark = pytest.mark.embedded


@pytest.fixture
def browser(world):
    return world.signed_in(world.admin)


def trail(response):
    crumbs = re.search(r'<div class="breadcrumbs">(.*?)</div>', response.text, re.DOTALL)[1]
    return [
        " ".join(crumb.split())
        for crumb in re.sub("<[^>]+>", "", crumbs).split("\N{SINGLE RIGHT-POINTING ANGLE QUOTATION MARK}")
    ]


def found(browser, query):
    response = browser.get(reverse("admin:search"), {"q": query})
    return {kind.heading: [match.name for match in kind.matches] for kind in response.context["found"]}


@pytest.mark.quick
def test_every_table_is_listed_once_under_a_name_of_its_own(browser):
    sections = [*admin_navigation.sections(), admin_navigation.internal_tables()]
    names = [*admin_navigation.PAGES, *(entry.name for section in sections for entry in section.entries)]
    paths = {admin_navigation.entry_of(model).path for model in admin.site._registry}

    assert len(names) == len(set(names)) == len(paths) + len(admin_navigation.PAGES)
    assert paths <= set(Page(browser.get("/admin/metric_delivery/", follow=True)).values_of("href"))


def test_a_page_says_where_it_is_by_task_and_never_by_app(world, browser):
    card = f"/admin/fleet/device/{world.a100.devices.first().pk}"
    for path, crumbs in {
        "/admin/fleet/device/": ["Hardware", "Cards"],
        f"{card}/change/": ["Hardware", "Cards", str(world.a100.devices.first())],
        f"{card}/history/": ["Hardware", "Cards", str(world.a100.devices.first()), "History"],
        "/admin/fleet/cluster/add/": ["Hardware", "Clusters", "Register cluster"],
        "/admin/metric_delivery/cursor/": ["All tables", "Delivery cursors"],
        "/admin/monitoring/": ["Monitoring"],
    }.items():
        response = browser.get(path)
        assert trail(response) == ["Overview", *crumbs]
        assert {"/admin/accounts/user/", "/admin/tables/"} <= set(Page(response).values_of("href"))
        assert "/admin/core/storedsecret/" not in response.text


def test_one_search_finds_people_groups_sessions_nodes_and_pages(world, browser, alice):
    world.start(alice, name="<b>thesis</b>")

    assert found(browser, " ALICE ") == {"Users": ["alice@example.org"], "Sessions": ["<b>thesis</b>"]}
    assert found(browser, "vision")["Groups"] == [str(world.group)]
    assert found(browser, "node1")["Nodes"] == ["node1"]
    assert found(browser, "walle")["Pages"][0] == "Wallets"
    assert found(browser, "'\"%") == found(browser, "") == {}
    assert "<b>thesis" not in browser.get(reverse("admin:search"), {"q": "<b>thesis"}).text
    assert "at most 200 characters" in browser.get(reverse("admin:search"), {"q": "a " * 200}).text


def test_an_exact_name_comes_first_and_the_rest_are_a_click_away(world, browser, django_assert_max_num_queries):
    for name in ["lab", *(f"a lab {number}" for number in range(20))]:
        world.new_group(name, world.organization)
    with django_assert_max_num_queries(len(admin_search._KINDS) + 5):
        groups = browser.get(reverse("admin:search"), {"q": "lab"}).context["found"][0]

    assert (len(groups.matches), groups.matches[0].name[:3]) == (admin_search.MOST_OF_A_KIND, "lab")
    assert "21 groups" in browser.get(groups.path_of_all).text


def test_an_id_leads_to_its_page_however_it_was_pasted(world, browser, alice):
    session = world.start(alice, count=1)
    run = session.runs.get()
    for row in (alice, world.group, session, run, run.wallet, run.node, run.devices.get(), world.image):
        assert isinstance(row._meta.pk.default, NewId)
        for query in (row.pk, f"https://gpu.test/x/{row.pk}/", row.pk.lower().replace("_", "-")):
            path = browser.get(reverse("admin:search"), {"q": query}).url
            assert path == f"/admin/{row._meta.app_label}/{row._meta.model_name}/{row.pk.replace('_', '_5F')}/change/"


def test_the_id_of_something_deleted_finds_its_traces(world, browser):
    pool = audit.create(NodePool(name="Pilot"), actor=world.admin)
    pool_id = pool.pk
    audit.delete(pool, actor=world.admin)

    assert len(found(browser, pool_id)["Audit log"]) == 2
    assert "Nothing has the id" in browser.get(reverse("admin:search"), {"q": "abc_" + "0" * 26}).text


def test_a_clusters_row_opens_on_the_troubled_among_a_thousand_nodes(world, browser, django_assert_max_num_queries):
    facts = {"cluster": world.cluster, "ready": True, "schedulable": True, "cpu_millis": 1, "memory_mib": 1}
    Node.objects.bulk_create(Node(name=f"gpu{number:03}", online=number != 998, **facts) for number in range(999))
    [path] = re.findall(r'data-opens="([^"]+)"', browser.get("/admin/fleet/cluster/").text)
    with django_assert_max_num_queries(7):
        opened = browser.get(path).text

    assert re.findall(r">(gpu\d+)</a>", opened)[:2] == ["gpu998", "gpu000"]
    assert "These are 25 of 1000" in opened
    assert opened in browser.get(f"/admin/fleet/cluster/{world.cluster.pk}/change/").text
