"""File servers as real pods, reached by port forwarding. `end_to_end/test_gateway.py` has the other way in."""

import os

import pytest

from apps.runtimes.kubernetes.file_manifests import FOLDER_LABEL
from tests.files.trees import make_awkward, snapshot
from tests.support.cluster import cluster_under_test
from tests.support.lab import LabCluster
from tests.support.researcher import Researcher
from tests.support.waiting import wait_for

pytestmark = [pytest.mark.cluster, pytest.mark.embedded]

FROM_A_TASK = """
from apps.accounts.models import User
from apps.sessions.workspaces import folders
from apps.sessions.workspaces.services.file_servers import files_of
from apps.storage.models import Volume
files = files_of(folders.of(Volume.objects.get(), User.objects.get()), wait_seconds=120)
files.write("from/a task", files.read("data/deep/er/data", max_bytes=2**21))
"""


@pytest.fixture
def lab():
    return LabCluster(1)


@pytest.fixture
def api(lab, server):
    server.env |= {
        "GSHARE_LOCAL_RUNTIME": "off",
        "GSHARE_DEFAULT_IMAGE": cluster_under_test().image,
        "GSHARE_WORKSPACE_RETENTION_HOURS": "0",
    }
    api = server.start().api()
    api.post("/clusters", {"name": lab.name, "kubeconfig": lab.kubeconfig.read_text()})
    api.patch(f"/presets/{api.results('/presets')[0]['id']}", {"cpus": "0.1", "memory_mib": 512})
    yield api
    for group in api.results("/groups"):
        lab.kubectl("delete", "namespace", group["namespace"], "--wait=false", "--ignore-not-found")
    assert "Traceback" not in server.output()


def test_volume_is_filled_before_a_job_and_its_workspace_is_fetched_after_it(lab, server, api, tmp_path):
    def servers_of(folder_id):
        return lab.get("pods", "-A", "-l", f"{FOLDER_LABEL}={folder_id}")["items"]

    person = Researcher.signed_in(tmp_path / "laptop", server, api)
    here = make_awkward(person.home / "data")
    [local] = wait_for(lambda: [each for each in api.results("/storage-classes") if each["name"] == "node-local"])
    api.patch(f"/storage-classes/{local['id']}", {"enabled": True})
    volume = api.post("/volumes", {"name": "inputs", "size_gib": 1, "storage_class": local["id"]})

    person.ctl("cp", "-r", "data", "inputs:")

    [pod] = servers_of(volume["id"])
    assert api.get(f"/volumes/{volume['id']}")["nodes"] == [pod["spec"]["nodeName"]]
    assert pod["spec"]["containers"][0]["resources"]["requests"] == {"cpu": "0", "memory": "0"}
    (person.home / "large").touch()
    os.truncate(person.home / "large", 2**30)
    assert "of its size of 1.0 GiB" in person.ctl("cp", "large", "inputs:", check=False).stderr
    server.manage("shell", "-c", FROM_A_TASK)

    script = 'cp -a volumes/inputs/data results && cmp "volumes/inputs/from/a task" results/deep/er/data'
    script += " && until test -e volumes/inputs/go; do sleep 0.2; done"
    job = api.post("/jobs", {"command": ["sh", "-c", script], "volumes": [volume["id"]]})
    later = api.post("/jobs", {"command": ["grep", "early", "go"], "after": [job["id"]]})
    (person.home / "go").write_text("early")
    person.ctl("cp", "go", f"{later['session']}:")  # Which has never run.
    person.ctl("cp", "go", "inputs:")
    wait_for(lambda: api.get(f"/jobs/{later['id']}")["ended_at"], interval=0.3, what="the jobs")
    assert [api.get(f"/jobs/{each['id']}")["state"] for each in (job, later)] == ["succeeded"] * 2
    api.wait_until({"id": job["session"]}, "paused")

    person.ctl("cp", "-r", f"{job['session']}:results", ".")

    assert snapshot(person.home / "results") == snapshot(here)
    assert [each["metadata"]["uid"] for each in servers_of(volume["id"])] == [pod["metadata"]["uid"]]  # It is no stray.

    person.ctl("volumes", "remove", "inputs")
    claim = ["pvc", "-n", pod["metadata"]["namespace"], volume["id"].lower().replace("_", "-"), "--ignore-not-found"]
    wait_for(lambda: not lab.kubectl("get", *claim), interval=0.5, what="its claim to go, which a pod would prevent")
