"""What a pull leaves behind when its pod is refused, or is deleted by something else."""

from contextlib import suppress
from datetime import UTC, datetime

import pytest

from apps.runtimes.kubernetes import objects
from apps.runtimes.kubernetes.image_pulls import Puller, Wanted
from apps.runtimes.protocol import Rejected, Unavailable

pytestmark = [pytest.mark.embedded, pytest.mark.quick]

PRIVATE, PUBLIC = Wanted("example.org/private:1", '{"auths": {}}'), Wanted("example.org/public:1")


class ApiServer:
    """Two empty nodes, and admission that meets the private image with `failure`."""

    def __init__(self, failure=None):
        self.failure, self.refusals, self.pods, self.secrets = failure, 0, [], {}

    def items(self, resource, **_):
        nodes = [{"metadata": {"name": name}, "status": {}} for name in ("node1", "node2")]
        return nodes if resource is objects.NODES else []

    def ensure(self, resource, manifest):
        if resource is objects.PODS:
            if self.failure and manifest["spec"]["imagePullSecrets"]:
                self.refusals += 1
                raise self.failure
            self.pods.append(manifest)
        return {"metadata": manifest["metadata"] | {"uid": f"uid-{len(self.pods)}"}}

    def overwrite(self, resource, manifest):
        self.secrets[objects.name_of(manifest)] = dict(manifest["metadata"])

    def patch(self, resource, name, changes, *, namespace):
        self.secrets[name] |= changes["metadata"]

    def delete(self, resource, name, *, namespace):
        del self.secrets[name]

    def keep(self, *nodes):
        Puller(self, "pulls", "clu_1").keep(dict.fromkeys(nodes, (PRIVATE, PUBLIC)), now=datetime.now(UTC))


def test_a_registrys_login_goes_with_its_pod_whoever_deletes_that():
    server = ApiServer()

    server.keep("node1")

    [(name, secret)] = server.secrets.items()
    assert secret["ownerReferences"] == [{"apiVersion": "v1", "kind": "Pod", "name": name, "uid": "uid-1"}]


@pytest.mark.parametrize("failure", [Rejected("Not from that registry."), Unavailable("No service account yet.")])
def test_no_login_is_left_without_a_pod(failure):
    server = ApiServer(failure)

    with suppress(Unavailable):
        server.keep("node1")

    assert server.secrets == {}


def test_an_image_that_a_policy_refuses_is_asked_for_once_and_holds_up_no_other(caplog):
    server = ApiServer(Rejected("Not from that registry."))

    server.keep("node1", "node2")

    assert [pod["spec"]["containers"][0]["image"] for pod in server.pods] == [PUBLIC.reference] * 2
    assert (server.refusals, "Not from that registry." in caplog.text) == (1, True)
