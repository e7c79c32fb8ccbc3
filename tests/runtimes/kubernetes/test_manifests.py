import ast
from dataclasses import replace

import pytest

from apps.runtimes.kubernetes import manifests
from apps.runtimes.protocol import GpuGrant
from tests.runtimes.kubernetes.samples import CONFIG, RUN_ID, SESSION_ID, SPEC

pytestmark = [pytest.mark.embedded, pytest.mark.quick]

RUN, SESSION = "run-01jb8zr7k2m3n4p5q6r7s8t9vw", "ses-01jb8zq4n5v6w7x8y9z0abcdef"
MANAGED = {"app.kubernetes.io/managed-by": "gshare"}
METADATA = {
    "name": RUN,
    "namespace": "gshare-vision",
    "labels": MANAGED | {"gshare.io/session": SESSION_ID, "gshare.io/run": RUN_ID},
}


def cpu_only_pod():
    container = {
        "name": "session",
        "image": "registry.test/lab:1",
        "command": ["python3", "-I", "-c", "import os; exec(os.environ.pop('GSHARE_SUPERVISOR'))"],
        "args": [
            "45",
            "jupyter",
            "lab",
            "--ServerApp.open_browser=False",
            "--ServerApp.ip=127.0.0.1",
            "--ServerApp.port=8888",
            "--ServerApp.base_url=/",
            "--ServerApp.root_dir=/home/jovyan",
            "--ServerApp.trust_xheaders=True",
        ],
        "workingDir": "/home/jovyan",
        "env": [
            {"name": "JUPYTER_TOKEN", "valueFrom": {"secretKeyRef": {"name": RUN, "key": "token"}}},
            {"name": "HOME", "value": "/home/jovyan"},
            {"name": "USER", "value": "jovyan"},
            {"name": "LOGNAME", "value": "jovyan"},
            {"name": "GSHARE_SUPERVISOR", "value": manifests.SUPERVISOR_SOURCE},
            {"name": "JUPYTER_RUNTIME_DIR", "value": "/tmp/jupyter-runtime"},
            {"name": "GSHARE_PROBE", "value": '{"probe_port": 18888, "app_port": 8888, "path": "/api"}'},
            {"name": "NVIDIA_VISIBLE_DEVICES", "value": "void"},
        ],
        "ports": [{"name": "relay", "containerPort": 18880}],
        "resources": {
            "requests": {"cpu": "1500m", "memory": "8192Mi", "ephemeral-storage": "0"},
            "limits": {"memory": "8192Mi", "ephemeral-storage": "30Gi"},
        },
        "readinessProbe": {
            "httpGet": {"path": "/", "port": 18888},
            "periodSeconds": 2,
            "timeoutSeconds": 30,
            "failureThreshold": 1_000_000,
        },
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
        "volumeMounts": [
            {"name": "home", "mountPath": "/home/jovyan"},
            {"name": "shm", "mountPath": "/dev/shm"},
            {"name": "gshare", "mountPath": "/run/gshare"},
            {"name": "gshare", "mountPath": "/etc/passwd", "subPath": "passwd"},
        ],
    }
    paths = ["passwd", "launch.py", "shell", "relay.py", "relay.json"]
    files = [{"key": f"file.{path.replace('/', '.')}", "path": path} for path in paths]
    files.append({"key": "time-limit", "path": "time-limit"})
    terms = [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["gpu-1"]}]}]
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": METADATA
        | {
            "labels": METADATA["labels"] | {"gshare.io/owner": "clu_1"},
            "annotations": {"gshare.io/url": "http://127.0.0.1:8888/"},
        },
        "spec": {
            "affinity": {
                "nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
            },
            "tolerations": [{"key": "nvidia.com/gpu", "operator": "Exists"}],
            "restartPolicy": "Never",
            "terminationGracePeriodSeconds": 45,
            "automountServiceAccountToken": False,
            "enableServiceLinks": False,
            "securityContext": {
                "runAsNonRoot": True,
                "runAsUser": 1000,
                "runAsGroup": 100,
                "fsGroup": 100,
                "fsGroupChangePolicy": "OnRootMismatch",
                "seccompProfile": {"type": "RuntimeDefault"},
            },
            "containers": [container],
            "volumes": [
                {"name": "home", "persistentVolumeClaim": {"claimName": SESSION}},
                {"name": "shm", "emptyDir": {"medium": "Memory", "sizeLimit": "4096Mi"}},
                {"name": "gshare", "secret": {"secretName": RUN, "items": files, "defaultMode": 0o555}},
            ],
        },
    }


def test_cpu_only_pod_sees_no_card_even_where_there_is_a_runtime_class():
    assert manifests.pod(SPEC, replace(CONFIG, runtime_class="nvidia")) == cpu_only_pod()


OF_A_SHARE = {
    "CUDA_DISABLE_CONTROL": "false",
    "GPU_CORE_UTILIZATION_POLICY": "force",
    "CUDA_DEVICE_SM_LIMIT_0": "25",
    "CUDA_TASK_PRIORITY": "1",
    "CUDA_OVERSUBSCRIBE": "false",
    "ACTIVE_OOM_KILLER": "true",
    "CUDA_REDIRECT": "",
    "RECORD_KERNEL_INTERVAL": "1",
}


@pytest.mark.parametrize(
    ("grant", "uuids", "limits", "variables"),
    [
        (GpuGrant(("GPU-a",), 5757, 25), "GPU-a", {"gpu": "1", "gpumem": "5757", "gpucores": "25"}, OF_A_SHARE),
        (
            GpuGrant(("GPU-a",), None, 25, 23028),
            "GPU-a",
            {"gpu": "1", "gpumem": "23028", "gpucores": "25"},
            OF_A_SHARE,
        ),
        (
            GpuGrant(("GPU-a", "GPU-b"), None, 100, 23028),
            "GPU-a,GPU-b",
            {"gpu": "2", "gpumem": "23028", "gpucores": "100"},
            {"CUDA_DISABLE_CONTROL": "true"},
        ),
    ],
)
def test_gpu_pod_is_pinned_to_its_cards(grant, uuids, limits, variables):
    expected = cpu_only_pod()
    expected["metadata"]["annotations"]["nvidia.com/use-gpuuuid"] = uuids
    expected["spec"] |= {"schedulerName": "hami-scheduler", "runtimeClassName": "nvidia"}
    [container] = expected["spec"]["containers"]
    container["resources"]["limits"] |= {f"nvidia.com/{name}": amount for name, amount in limits.items()}
    container["env"].remove({"name": "NVIDIA_VISIBLE_DEVICES", "value": "void"})
    container["env"] += [{"name": name, "value": value} for name, value in variables.items()]
    paths = [f"parking/{name}" for name in ("cells.py", "driver.py", "helper.py", "processes.py", "settings.json")]
    if variables is OF_A_SHARE:
        container["volumeMounts"].append({"name": "gshare", "mountPath": "/overrideEnv", "subPath": "empty"})
        paths += ["empty", "keep-umask-x86_64.so", "keep-umask-aarch64.so"]
    [files] = (volume["secret"]["items"] for volume in expected["spec"]["volumes"] if volume["name"] == "gshare")
    files[-1:-1] = [{"key": f"file.{path.replace('/', '.')}", "path": path} for path in paths]

    assert manifests.pod(replace(SPEC, gpu=grant), replace(CONFIG, runtime_class="nvidia")) == expected


def test_other_devices_are_limits_and_need_no_hami():
    expected = cpu_only_pod()
    expected["spec"]["containers"][0]["resources"]["limits"] |= {"amd.com/nic": "2"}

    assert manifests.pod(replace(SPEC, resources={"amd.com/nic": 2}), CONFIG) == expected


def test_a_persons_variables_stay_in_the_secret_and_never_replace_ours():
    spec = replace(SPEC, environment={"HF_TOKEN": "hf_secret", "NVIDIA_VISIBLE_DEVICES": "all"})

    pod = manifests.pod(spec, CONFIG)

    variables = {each.pop("name"): each for each in pod["spec"]["containers"][0]["env"]}
    source = {"valueFrom": {"secretKeyRef": {"name": RUN, "key": "variable.HF_TOKEN"}}}
    assert [name for name in variables if "HF_TOKEN" in name or "NVIDIA" in name] == [
        "GSHARE_PERSONAL_HF_TOKEN",
        "NVIDIA_VISIBLE_DEVICES",
    ]
    assert variables["GSHARE_PERSONAL_HF_TOKEN"] == source
    assert variables["NVIDIA_VISIBLE_DEVICES"] == {"value": "void"}
    assert "hf_secret" not in f"{pod} {spec}"
    assert manifests.secret(spec)["data"]["variable.HF_TOKEN"] == "aGZfc2VjcmV0"


def test_registry_credentials_become_the_pods_pull_secret():
    spec = replace(SPEC, registry_credentials="{}")

    assert manifests.pod(spec, CONFIG)["spec"]["imagePullSecrets"] == [{"name": f"{RUN}-pull"}]
    assert manifests.pull_secret(spec) == {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": METADATA | {"name": f"{RUN}-pull"},
        "type": "kubernetes.io/dockerconfigjson",
        "immutable": True,
        "data": {".dockerconfigjson": "e30="},
    }


def test_app_is_asked_under_its_base_path():
    pod = manifests.pod(replace(SPEC, base_path=f"/s/{SESSION_ID}/"), CONFIG)

    assert f"--ServerApp.base_url=/s/{SESSION_ID}/" in pod["spec"]["containers"][0]["args"]
    assert manifests.inside_url(pod) == f"http://127.0.0.1:8888/s/{SESSION_ID}/"


# To Kubernetes an empty class means none at all, so the default is asked for by leaving the key out.
@pytest.mark.parametrize(("storage_class", "choice"), [("", {}), ("fast", {"storageClassName": "fast"})])
def test_claim_belongs_to_the_session_and_not_the_run(storage_class, choice):
    assert manifests.claim(SPEC, replace(CONFIG, storage_class=storage_class)) == {
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": {
            "name": SESSION,
            "namespace": "gshare-vision",
            "labels": MANAGED | {"gshare.io/session": SESSION_ID},
        },
        "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "20Gi"}}} | choice,
    }


def test_namespace_names_its_group_and_enforces_the_restricted_level():
    labels = {"gshare.io/group": SPEC.group_id, "pod-security.kubernetes.io/enforce": "restricted"}

    assert manifests.namespace(SPEC) == {
        "apiVersion": "v1",
        "kind": "Namespace",
        "metadata": {"name": "gshare-vision", "labels": MANAGED | labels},
    }


GATEWAYS = {
    "namespaceSelector": {"matchExpressions": [{"key": "gshare.io/group", "operator": "DoesNotExist"}]},
    "podSelector": {"matchLabels": {"gshare.io/gateway": "true"}},
}


@pytest.mark.parametrize(
    ("has_gateway", "rules"),
    [(True, [{"from": [GATEWAYS], "ports": [{"protocol": "TCP", "port": 18880}]}]), (False, [])],
)
def test_network_policy_admits_only_a_gateway_and_only_to_the_relay(has_gateway, rules):
    config = replace(CONFIG, has_gateway=has_gateway)

    assert manifests.network_policy(SPEC.ref.workspace.namespace, config) == {
        "apiVersion": "networking.k8s.io/v1",
        "kind": "NetworkPolicy",
        "metadata": {"name": "gshare-sessions", "namespace": "gshare-vision", "labels": MANAGED},
        "spec": {
            "podSelector": {"matchLabels": MANAGED},
            "policyTypes": ["Ingress"],
            **({"ingress": rules} if rules else {}),
        },
    }


def test_supervisor_survives_the_trip_into_an_old_image():
    ast.parse(manifests.SUPERVISOR_SOURCE, feature_version=(3, 8))
    assert "$" not in manifests.SUPERVISOR_SOURCE  # Kubernetes expands $(NAME) and $$ in the environment.
    assert manifests.SUPERVISOR_SOURCE.isascii()  # The image's locale is unknown.
