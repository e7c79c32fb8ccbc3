"""The API, the pages and the admin."""

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.urls import reverse

from apps.audit.models import AuditEntry
from apps.monitoring.delivery.models import AllowedHost, MetricAccess
from tests.monitoring.delivery.definition import FOLDER
from tests.monitoring.delivery.scene import spec
from tests.pages.reading import Page, count_queries, submit, visit
from tests.support.world import fresh

pytestmark = pytest.mark.embedded

API = "/api/v1/metric-access"
MARKUP = "<marquee>R&D</marquee>"


@pytest.fixture
def api(scene):
    return scene.world.api(scene.lead)


@pytest.fixture
def browser(scene):
    return scene.world.signed_in(scene.lead)


def page(scene, name):
    return reverse(name, args=[scene.world.group.pk])


def test_a_group_admin_makes_changes_and_deletes_one_through_the_api(scene, api):
    scene.scrape("util", "power")
    body = {"group": scene.world.group.pk, "name": "ours", "spec": spec("util")}
    made = api.post(API, body).json()
    other = f"{API}/{api.post(API, body | {'name': 'other'}).json()['id']}"
    for refused in (api.post(API, body), api.post(API, body | {"name": "Ours"}), api.patch(other, {"name": "OURS"})):
        assert "Another metric delivery is called “ours”." in refused.json()["error"]["message"]
    api.delete(other)
    path = f"{API}/{made['id']}"
    api.patch(path, {"yaml": "metrics: [util, power]\nremoteWrite: {prometheus: {serviceName: prometheus}}"})
    scene.run()
    shown = api.get(path).json()
    assert (made["state"], shown["state"], shown["series_delivered"]) == ("pending", "delivering", 2)
    assert [replica["replica"] for replica in shown["replicas"]] == ["prometheus-0", "prometheus-1"]
    assert api.delete(path).status_code == 204
    actions = AuditEntry.objects.filter(target_id=made["id"], actor_id=scene.lead.pk).values_list("action", flat=True)
    assert list(actions) == ["metricaccess.delete", "metricaccess.update", "metricaccess.create"]


def test_a_group_admin_can_grant_nothing(scene, api):
    access = scene.create(spec("util") | {"metricIsolation": False})
    for body in {"isolation_lifted": True}, {"extra_series": 5, "name": "renamed"}:
        assert api.patch(f"{API}/{access.pk}", body).status_code == 403
    assert api.post("/api/v1/delivery-hosts", {"origin": "https://x.test"}).status_code == 403
    assert (fresh(access).name, fresh(access).isolation_lifted) == ("ours", False)
    assert scene.world.api(scene.world.admin).patch(f"{API}/{access.pk}", {"isolation_lifted": True}).status_code == 200
    api.patch(f"{API}/{access.pk}", {"name": "renamed"})
    assert (fresh(access).name, fresh(access).isolation_lifted) == ("renamed", True)


def test_a_resource_is_changed_only_with_kubectl(scene, api):
    scene.apply(spec("util"))
    path = f"{API}/{MetricAccess.objects.get().pk}"
    for response in api.patch(path, {"spec": spec("power")}), api.delete(path):
        assert response.json()["error"]["code"] == "managed_by_cluster"


def test_an_allowed_host_is_a_scheme_a_host_and_a_port(world):
    def allow(origin):
        return world.api(world.admin).post("/api/v1/delivery-hosts", {"origin": origin})

    assert allow("https://x.test:443/").json()["origin"] == "https://x.test"
    assert {allow(each).status_code for each in ("x.test", "https://x.test/a", "https://*.test", "http://[:]")} == {400}


def test_the_names_on_offer_are_the_groups_own(scene, api, browser):
    scene.scrape("util", ("secret", {"namespace": "neighbour"}))
    assert api.get(f"{API}/names", {"group": scene.world.group.pk}).json()["names"] == ["util"]
    assert api.get(f"{API}/names", {"group": scene.world.new_group("Others").pk}).status_code == 400
    names = visit(browser, page(scene, "team_metric_names"))
    assert "<code>util</code>" in browser.get(page(scene, "team_metric_names")).text
    assert "secret" not in names


def test_one_is_made_edited_and_deleted_on_the_pages(scene, browser):
    scene.scrape("util", "power")
    submit(
        browser, page(scene, "new_delivery"), name=MARKUP, metrics="util\r\n\r\npowre", destination="prometheus:9090"
    )
    scene.run()
    listing = visit(browser, page(scene, "team_deliveries"))
    assert f"{MARKUP} Delivering 1 series" in listing
    assert "Nothing matches powre. Nearest: power." in listing
    assert "marquee" not in [tag for tag, _attrs in listing.elements]

    access = MetricAccess.objects.get()
    refused = Page(submit(browser, reverse("edit_delivery", args=[access.pk]), yaml="metrics: ['(typed']"))
    assert "spec.metrics[0]: This is not a regular expression" in refused
    assert "metrics: ['(typed']" in refused
    submit(browser, reverse("edit_delivery", args=[access.pk]), yaml="metrics: [power]")
    assert (fresh(access).spec, fresh(access).state) == ({"metrics": ["power"]}, "off")
    assert "No deliveries yet" in Page(browser.post(reverse("delete_delivery", args=[access.pk]), follow=True))


def test_the_shipped_file_can_be_uploaded(scene, browser):
    file = SimpleUploadedFile("team.yaml", (FOLDER / "tenant-prometheus.yaml").read_bytes())
    assert submit(browser, f"{page(scene, 'new_delivery')}?yaml", file=file).status_code == 302
    assert MetricAccess.objects.get().name == "team-prometheus"


def test_a_file_and_a_password_outlast_an_error_elsewhere(scene, browser):
    path = page(scene, "new_delivery")
    refused = Page(submit(browser, f"{path}?yaml", file=SimpleUploadedFile("team.yaml", b"metrics: [power]")))
    assert "Give a name." in refused
    assert "Use “team.yaml”, which you uploaded" in refused
    browser.post(f"{path}?yaml", refused.answers | {"name": "mine"})
    assert MetricAccess.objects.get().spec == {"metrics": ["power"]}

    login = {"destination": "https://x.test/write", "username": "team", "metrics": "util"}
    response = submit(browser, path, password="open sesame", **login)
    assert "open sesame" not in response.text
    again = browser.post(path, Page(response).answers | login)
    assert again.context["form"].cleaned_data["password"] == "open sesame"


def test_the_list_costs_the_same_however_long(scene, browser):
    counts = set()
    for number in range(3):
        scene.create(spec("util"), name=str(number))
        scene.run()
        counts.add(count_queries(browser, page(scene, "team_deliveries")))
    assert len(counts) == 1


def test_in_the_admin_isolation_is_lifted_only_for_the_spec_that_was_read(scene):
    browser = scene.world.signed_in(scene.world.admin)
    scene.apply(spec("util") | {"metricIsolation": False})
    path = reverse("admin:metric_delivery_metricaccess_change", args=[MetricAccess.objects.get().pk])
    assert 'name="revision_read" value="1"' in browser.get(path).text
    form = {"isolation_lifted": "on", "extra_series": 0, "cursors-TOTAL_FORMS": 0, "cursors-INITIAL_FORMS": 0}
    scene.apply(spec(".*") | {"metricIsolation": False})
    assert "has changed since you read it" in Page(browser.post(path, form | {"revision_read": 1}))
    browser.post(path, form | {"revision_read": 2})
    assert MetricAccess.objects.get().isolation_lifted


def test_in_the_admin_a_host_is_allowed_and_a_delivery_deleted(scene):
    browser = scene.world.signed_in(scene.world.admin)
    browser.post(reverse("admin:metric_delivery_allowedhost_add"), {"origin": "https://x.test/"})
    access = scene.create(spec("util"))
    scene.run()
    browser.post(reverse("admin:metric_delivery_metricaccess_delete", args=[access.pk]), {"post": "yes"})
    assert (AllowedHost.objects.get().origin, MetricAccess.objects.count()) == ("https://x.test", 0)
