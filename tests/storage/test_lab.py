"""A real server, and real pods on the lab's two nodes."""

import os
import secrets
from pathlib import Path

import pytest
import requests

from tests.end_to_end.journey import run_in
from tests.support.cluster import cluster_under_test
from tests.support.lab import LabCluster
from tests.support.waiting import wait_for

pytestmark = [pytest.mark.cluster, pytest.mark.postgres]

STUDENT_UID, CURATOR_UID, READERS_GID = 5001, 4242, 4243
WRITE = "import pathlib; print(pathlib.Path('volumes/course/task.txt').write_text('task'))"
LOOK = """
import errno, getpass, os, pathlib
try:
    pathlib.Path("volumes/course/answers.txt").write_text("mine")
except OSError as error:
    print(errno.errorcode[error.errno])
pathlib.Path("home-works.txt").write_text(getpass.getuser())
print(os.getuid(), *(pathlib.Path("volumes", name).read_text() for name in ["course/task.txt", "images/cat.txt"]))
"""


@pytest.fixture
def lab():
    return LabCluster(1)


@pytest.fixture
def site_claim(lab):
    """A claim of the site's own, and a file in it that only its owner and one group can read."""
    namespace = f"site-{secrets.token_hex(4)}"
    lab.kubectl("create", "namespace", namespace)
    spec = {
        "accessModes": ["ReadWriteMany"],
        "storageClassName": "shared",
        "resources": {"requests": {"storage": "1Gi"}},
    }
    claim = {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "images"}, "spec": spec}
    lab.kubectl("-n", namespace, "create", "-f", "-", manifest=claim)
    lab.kubectl("-n", namespace, "wait", "pvc/images", "--for=jsonpath={.status.phase}=Bound", "--timeout=120s")
    volume = lab.get("pv", lab.get("-n", namespace, "pvc/images")["spec"]["volumeName"])
    file = Path(volume["spec"]["hostPath"]["path"], "cat.txt")
    file.write_text("cat")
    file.chmod(0o640)
    os.chown(file, CURATOR_UID, READERS_GID)
    yield f"{namespace}/images", file
    lab.kubectl("delete", "namespace", namespace, "--wait=false")


@pytest.fixture
def admin(lab, server):
    server.env |= {
        "GSHARE_LOCAL_RUNTIME": "off",
        "GSHARE_DEFAULT_IMAGE": cluster_under_test().image,
        "GSHARE_WORKSPACE_RETENTION_HOURS": "0",
    }
    api = server.start().api()
    settings = {"session_domain": f"*.{lab.name}.test", "session_scheme": "http", "ingress_class": "traefik"}
    api.post("/clusters", {"name": lab.name, "kubeconfig": lab.kubeconfig.read_text(), **settings})
    yield api
    for group in api.results("/groups"):
        lab.kubectl("delete", "namespace", group["namespace"], "--wait=false", "--ignore-not-found")


def test_two_nodes_read_one_volume_and_a_registered_claim_is_left_as_it_was(lab, site_claim, server, admin):
    claim, file = site_claim
    group = admin.post("/groups", {"name": "Course"})["id"]
    student_id = admin.post("/users", {"email": "student@example.org"})["id"]
    admin.post("/memberships", {"user": student_id, "group": group})
    admin.post("/memberships", {"user": admin.get("/users/me")["id"], "group": group, "role": "group_admin"})
    admin.post("/posix-identities", {"user": student_id, "uid": STUDENT_UID, "extra_gids": [READERS_GID]})
    [shared] = [row["id"] for row in admin.results("/storage-classes") if row["name"] == "shared"]
    admin.patch(f"/storage-classes/{shared}", {"enabled": True, "any_node": True})
    new = {"name": "Course", "size_gib": 1, "storage_class": shared, "group": group, "personal": False}
    course = admin.post("/volumes", new)["id"]
    admin.post(f"/volumes/{course}/share", {"writable": False})
    registered = {"name": "Images", "cluster": lab.name, "claim": claim, "groups": [group], "writable": True}
    images = admin.post("/volumes/register", registered)["id"]
    student = server.api("student@example.org")

    def start(api, offering):  # Each node has cards of a model of its own.
        admin.patch(f"/offerings/{offering['id']}", {"hourly_rate": "0"})
        gpu = {"offering": offering["id"], "share": 0.1}
        return api.post("/sessions", {"name": "work", "gpu": gpu, "volumes": [course, images]})

    writer, reader = map(start, [admin, student], admin.results("/offerings"))
    admin.wait_until(writer, "running")
    admin.wait_until(reader, "running")

    assert {pod["spec"]["nodeName"] for each in (writer, reader) for pod in lab.pods_of(each)} == {"node1", "node2"}
    assert run_in(admin, writer, WRITE) == "4"
    assert run_in(student, reader, LOOK) == f"EROFS\n{STUDENT_UID} task cat"

    for session in (writer, reader):
        admin.post(f"/sessions/{session['id']}/terminate")
    for session in (writer, reader):
        admin.wait_until(session, "terminated")
    assert len(stand_ins(lab, images)) == 1
    requests.delete(f"{admin.url}/volumes/{images}", headers=admin.headers, timeout=60).raise_for_status()
    wait_for(lambda: not stand_ins(lab, images), timeout=120, interval=0.5, what="gShare's own volume to go")

    facts = file.stat()
    assert (file.read_text(), facts.st_uid, facts.st_gid, facts.st_mode & 0o777) == (
        "cat",
        CURATOR_UID,
        READERS_GID,
        0o640,
    )
    assert lab.get("-n", claim.partition("/")[0], "pvc/images")["status"]["phase"] == "Bound"
    assert "Traceback" not in server.output()


def stand_ins(lab, volume_id):
    return lab.get("pv", "-l", f"gshare.io/volume={volume_id}")["items"]
