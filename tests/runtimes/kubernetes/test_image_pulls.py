import json
import uuid
from base64 import b64encode
from datetime import UTC, datetime, timedelta

import pytest

from apps.runtimes.kubernetes import objects
from apps.runtimes.kubernetes.image_pulls import Puller, Wanted
from tests.support.lab import LabCluster
from tests.support.waiting import wait_for

pytestmark = [pytest.mark.cluster, pytest.mark.embedded]

BUSYBOX = "kubelab.test/busybox:1"


def test_a_node_pulls_what_it_lacks_one_image_at_a_time_and_a_failure_holds_up_no_other(admin, namespace):
    lab, puller, now = LabCluster(1), Puller(admin, namespace, "clu_1"), datetime.now(UTC)
    login = json.dumps({"auths": {"registry.kubelab.test": {"auth": b64encode(b"site:secret").decode()}}})
    missing, private = "kubelab.test/missing:1", f"registry.kubelab.test/private:{uuid.uuid4().hex}"
    images = [Wanted(BUSYBOX), Wanted(missing), Wanted(private, login)]

    def keep(wanted=images, later=timedelta()):
        puller.keep({"node1": wanted, "node2": wanted}, busy=["node2"], now=now + later)
        pods = [pod for pod in admin.items(objects.PODS, namespace=namespace) if not objects.is_being_deleted(pod)]
        assert {pod["spec"]["nodeName"] for pod in pods} <= {"node1"}
        return {pod["spec"]["containers"][0]["image"]: pod["status"]["phase"] for pod in pods}

    def listed_by_node():
        return [name for each in admin.find(objects.NODES, "node1")["status"]["images"] for name in each["names"]]

    admin.create(objects.NAMESPACES, {"metadata": {"name": namespace}})
    wait_for(lambda: lab.kubectl("get", "serviceaccounts", "-n", namespace), what="the default account")
    wait_for(lambda: BUSYBOX in listed_by_node(), what="the node's list of images")
    with lab.private_registry(BUSYBOX, login="site:secret"):
        assert keep() == {missing: "Pending"}
        wait_for(lambda: keep() == {missing: "Pending", private: "Succeeded"}, interval=0.3, what=keep)

    assert keep(later=timedelta(hours=2)) == {private: "Succeeded"}  # The failed one makes way for another try.
    assert (keep([]), admin.items(objects.SECRETS, namespace=namespace)) == ({}, [])
