"""What an admin uploads or types in secret survives an error, and is never sent back readable."""

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.urls import reverse

from apps.catalog.models import Image
from apps.core import secret_store
from apps.core.models import StoredSecret
from apps.fleet.models import Cluster
from tests.support.fake_cluster import FakeCluster, node
from tests.support.forms import OpenForm
from tests.support.kubeconfig import KUBECONFIG, TOKEN

pytestmark = [pytest.mark.embedded, pytest.mark.quick]


TWO_CONTEXTS = KUBECONFIG.replace("current-context: main", "").replace(
    "contexts: [", "contexts: [{name: old, context: {cluster: main}}, "
)


@pytest.fixture
def asked_to_choose(world):
    world.fakes["new"] = FakeCluster("uid-new", [node("gpu1", cards=1)])
    form = OpenForm(world.signed_in(world.admin), reverse("admin:fleet_cluster_add"), having="name")
    return form.save(name="new", kubeconfig_file=SimpleUploadedFile("<config>", TWO_CONTEXTS.encode("utf-16")))


def test_a_kubeconfig_survives_one_error_after_another(asked_to_choose):
    page = asked_to_choose.response.text
    assert ("Choose one of: main, old." in page, "“&lt;config&gt;”" in page, TOKEN in page) == (True, True, False)
    assert not StoredSecret.objects.exists()

    unnamed = asked_to_choose.save(context="main", name="", prometheus_token="typed-in-secret")
    assert "typed-in-secret" not in unnamed.response.text
    without_url = unnamed.save(name="new")
    assert "Give the Prometheus URL that they are for." in without_url.response.text
    assert without_url.save(prometheus_token_kept=[]) is None
    assert Cluster.objects.get(name="new").nodes.count() == 1


def test_it_survives_when_a_clusters_credential_is_replaced(world):
    browser, path = world.signed_in(world.admin), reverse("admin:fleet_cluster_changelist")
    asked = browser.post(path, {"action": "reconnect", "_selected_action": world.cluster.pk})
    form = OpenForm(browser, path, having="context", response=asked)

    form = form.save(kubeconfig_file=SimpleUploadedFile("config", TWO_CONTEXTS.encode()))
    assert "Choose one of: main, old." in form.response.text
    assert form.save(context="main") is None
    assert "Checked and saved 1 cluster." in browser.get(path).text


def test_what_is_pasted_survives_unseen_too(world):
    world.fakes["new"] = FakeCluster("uid-new", [node("gpu1", cards=1)])
    form = OpenForm(world.signed_in(world.admin), reverse("admin:fleet_cluster_add"), having="name")

    form = form.save(name="new", kubeconfig=TWO_CONTEXTS, prometheus_headers="X-Api-Key: typed-in-secret")
    assert (TOKEN in form.response.text, "typed-in-secret" in form.response.text) == (False, False)
    form = form.save(context="main")
    assert "Give the Prometheus URL that they are for." in form.response.text
    assert form.save(prometheus_headers_kept=[]) is None


def test_an_images_registry_password_survives(world):
    form = OpenForm(world.signed_in(world.admin), reverse("admin:catalog_image_add"), having="reference")
    form = form.save(reference="example.org/private:1", registry_username="robot", registry_password="typed-in-secret")

    assert "typed-in-secret" not in form.response.text
    assert form.save(name="Private") is None
    assert Image.objects.get(name="Private").has_credentials


def test_a_new_upload_replaces_the_kept_one(asked_to_choose):
    assert asked_to_choose.save(kubeconfig_file=SimpleUploadedFile("other", KUBECONFIG.encode())) is None


def test_what_is_too_old_or_was_not_kept_for_this_field_is_asked_for_again(world, asked_to_choose):
    [sealed] = asked_to_choose.answers["kubeconfig_file_kept"]
    for answers in [
        {"kubeconfig_file_kept": secret_store.encrypt(KUBECONFIG)},
        {"kubeconfig_file_kept": "é"},
        {"prometheus_token_kept": sealed},
    ]:
        assert "Give it again." in asked_to_choose.save(context="main", **answers).response.text
    world.outage(minutes=61)
    assert "Give it again." in asked_to_choose.save(context="main").response.text
