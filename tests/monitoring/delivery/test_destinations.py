"""A tenant cannot aim delivery at an address of their choice."""

import base64

import pytest
from django.core.exceptions import ValidationError

from apps.audit.models import AuditEntry
from apps.core.models import StoredSecret
from apps.fleet.models import Cluster
from apps.monitoring.delivery.models import AllowedHost, Cursor, MetricAccess
from apps.monitoring.delivery.services import accesses
from tests.monitoring.delivery.scene import SERVICE, answering, receiver, spec
from tests.support.world import fresh

pytestmark = pytest.mark.embedded


@pytest.fixture(autouse=True)
def series(scene):
    scene.scrape("util", end=90)


@pytest.fixture
def host():
    with receiver() as server:
        yield server


def to_url(url, **more):
    return spec("util", remoteWrite={"url": url, **more})


def basic(login):
    return f"Basic {base64.b64encode(login.encode()).decode()}"


def error_after_a_pass(scene, document):
    scene.apply(document)
    scene.run()
    return scene.status()["remoteWrite"]["lastError"]


@pytest.mark.parametrize("service", [{"type": "ExternalName"}, {"selector": None}])
def test_a_service_that_could_lead_anywhere_is_refused(scene, service):
    scene.kubernetes.put_service(scene.namespace, **service)
    for document in spec("util"), to_url(f"http://prometheus.{scene.namespace}.svc:9090/api/v1/write"):
        assert "is an ExternalName or has no selector" in error_after_a_pass(scene, document)
    assert scene.kubernetes.posts == []


@pytest.mark.parametrize(
    ("pod", "words"), [({"hostNetwork": True}, "host's network"), ({"labels": {"gshare.io/run": "run"}}, "session")]
)
def test_a_pod_whose_address_is_not_the_tenants_gets_nothing(scene, pod, words):
    scene.set_replica(1, **pod)
    assert words in error_after_a_pass(scene, spec("util"))
    assert (len(scene.posts_to(0)), scene.posts_to(1)) == (1, [])


def test_another_namespaces_service_is_refused(scene):
    scene.kubernetes.put_service("neighbour")
    scene.kubernetes.put_pod("neighbour", "prometheus-0", answering(204))
    elsewhere = spec("util", prometheus=SERVICE | {"targetNamespace": "neighbour"})
    assert f"The Service must be in {scene.namespace}." in error_after_a_pass(scene, elsewhere)
    assert "is not allowed" in error_after_a_pass(scene, to_url("http://prometheus.neighbour.svc:9090/api/v1/write"))
    with pytest.raises(ValidationError, match="The Service must be in"):
        scene.create(elsewhere, name="typed")
    assert scene.kubernetes.posts == []


def test_a_url_of_the_tenants_own_service_is_written_once(scene):
    scene.set_replica(0, is_ready=False)
    scene.create(to_url(f"http://prometheus.{scene.namespace}.svc.cluster.local:9090/api/v1/write"))
    scene.run()
    assert (len(scene.kubernetes.posts), len(scene.held(1))) == (1, 1)


def test_from_inside_the_cluster_pods_are_reached_directly(scene):
    Cluster.objects.update(prometheus_direct=True)
    for number, url in enumerate(scene.replicas):
        scene.set_replica(number, port=int(url.rpartition(":")[2]))
    scene.create(spec("util"))
    scene.run()
    assert (scene.kubernetes.posts, len(scene.held(0)), len(scene.held(1))) == ([], 1, 1)


def test_a_host_gets_samples_only_while_it_is_allowed_to_this_group(scene, host):
    AllowedHost.objects.create(origin=host.url, group=scene.world.new_group("Others"))
    AllowedHost.objects.create(origin="http://127.0.0.1:1")
    assert f"{host.url} is not allowed" in error_after_a_pass(scene, to_url(f"{host.url}/push"))
    allowed = AllowedHost.objects.create(origin=host.url, group=scene.world.group)
    scene.run(15, every=15)
    allowed.delete()
    scene.run(60)
    assert [path for path, _headers in host.requests] == ["/push"]


def test_a_redirect_is_never_followed(scene, host):
    with receiver(lambda _path: (307, "", {"Location": host.url})) as redirecting:
        AllowedHost.objects.bulk_create(AllowedHost(origin=each.url) for each in (host, redirecting))
        assert "a redirect, which gShare never follows" in error_after_a_pass(scene, to_url(redirecting.url))
    scene.set_replica(1, answering(307, Location=host.url))
    assert "a redirect, which gShare never follows" in error_after_a_pass(scene, spec("util"))
    assert host.requests == []


def test_a_login_and_headers_are_sent_and_are_in_plain_text_nowhere(
    scene, settings, django_capture_on_commit_callbacks
):
    with receiver(lambda _path: (403, "hunter22 and k3y-value are wrong", {})) as host:
        AllowedHost.objects.create(origin=host.url)
        login = {"username": "vision", "password": "hunter22"}
        access = scene.create(to_url(host.url, basicAuth=login, headers={"X-Key": "k3y-value"}))
        edited = access.spec | {"metrics": ["util", "power"]}
        accesses.change(access, name="ours", document=edited, actor=scene.lead)
        scene.run()
    [(_path, headers)] = host.requests
    assert (headers["Authorization"], headers["X-Key"]) == (basic("vision:hunter22"), "k3y-value")
    assert (headers["Content-Encoding"], headers["X-Prometheus-Remote-Write-Version"]) == ("snappy", "0.1.0")
    assert "(hidden) and (hidden) are wrong" in fresh(access).last_error

    stored = StoredSecret.objects.filter(pk=fresh(access).secrets_reference)
    kept = str(
        [stored.get().ciphertext, *(list(model.objects.values()) for model in (MetricAccess, Cursor, AuditEntry))]
    )
    assert ("hunter22" in kept, "k3y-value" in kept) == (False, False)
    with django_capture_on_commit_callbacks(execute=True):
        accesses.delete(access, actor=scene.lead)
    assert not stored.exists()


def test_a_stored_password_does_not_follow_the_url_to_another_host(scene, host):
    AllowedHost.objects.bulk_create(AllowedHost(origin=origin) for origin in (host.url, "http://127.0.0.1:1"))
    access = scene.create(to_url(host.url, basicAuth={"username": "vision", "password": "hunter22"}))
    moved = to_url("http://127.0.0.1:1", basicAuth={"username": "vision", "password": "(hidden)"})
    with pytest.raises(ValidationError, match="None is stored for this host"):
        accesses.change(access, name="ours", document=moved, actor=scene.lead)


def test_a_kubernetes_secret_is_read_only_if_it_is_labelled_for_this(scene, host):
    AllowedHost.objects.create(origin=host.url)
    data = {"word": base64.b64encode(b"hunter22\n").decode()}
    scene.kubernetes.put("secrets", scene.namespace, "login", data=data)
    document = to_url(host.url, basicAuth={"username": "vision", "passwordSecret": {"name": "login", "key": "word"}})
    assert "with the label gshare.io/metric-access=true" in error_after_a_pass(scene, document)
    assert host.requests == []

    scene.kubernetes.put("secrets", scene.namespace, "login", data=data, labels={"gshare.io/metric-access": "true"})
    scene.run(15, every=15)
    assert [headers["Authorization"] for _path, headers in host.requests] == [basic("vision:hunter22")]


def test_a_login_that_the_api_servers_proxy_would_drop_is_refused(scene):
    document = to_url(f"http://prometheus.{scene.namespace}.svc:9090/", headers={"authorization": "Bearer x"})
    assert "passes on no login" in error_after_a_pass(scene, document)
