import ast
from dataclasses import replace

import pytest

from apps.runtimes.kubernetes import manifests
from apps.runtimes.protocol import Gate, GateKind, GpuGrant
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
            "--no-browser",
            "--ServerApp.ip=0.0.0.0",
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
            {"name": "JUPYTER_CONFIG_PATH", "value": "/run/gshare"},
            {"name": "GSHARE_PROBE", "value": '{"probe_port": 18888, "app_port": 8888, "path": "/api"}'},
            {"name": "NVIDIA_VISIBLE_DEVICES", "value": "void"},
        ],
        "ports": [{"name": "http", "containerPort": 8888}],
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
    paths = ["passwd", "gshare_ssh.py", "launch.py", "shell"]
    paths += ["jupyter_server_config.py", "jupyter_server_config.d/gshare.json"]
    files = [{"key": f"file.{path.replace('/', '.')}", "path": path} for path in paths]
    files.append({"key": "time-limit", "path": "time-limit"})
    terms = [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["gpu-1"]}]}]
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": METADATA
        | {
            "labels": METADATA["labels"] | {"gshare.io/owner": "clu_1"},
            "annotations": {"gshare.io/url": f"https://{SESSION}.gpu.test/"},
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
            GpuGrant(("GPU-a",), None, 25),
            "GPU-a",
            {"gpu": "1", "gpumem-percentage": "100", "gpucores": "25"},
            OF_A_SHARE,
        ),
        (
            GpuGrant(("GPU-a", "GPU-b"), None, 100),
            "GPU-a,GPU-b",
            {"gpu": "2", "gpumem-percentage": "100", "gpucores": "100"},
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
    if variables is OF_A_SHARE:
        container["volumeMounts"].append({"name": "gshare", "mountPath": "/overrideEnv", "subPath": "empty"})
        [files] = (volume["secret"]["items"] for volume in expected["spec"]["volumes"] if volume["name"] == "gshare")
        paths = ["empty", "keep-umask-x86_64.so", "keep-umask-aarch64.so"]
        files[-1:-1] = [{"key": f"file.{path}", "path": path} for path in paths]

    assert manifests.pod(replace(SPEC, gpu=grant), replace(CONFIG, runtime_class="nvidia")) == expected


def test_other_devices_are_limits_and_need_no_hami():
    expected = cpu_only_pod()
    expected["spec"]["containers"][0]["resources"]["limits"] |= {"amd.com/nic": "2"}

    assert manifests.pod(replace(SPEC, resources={"amd.com/nic": 2}), CONFIG) == expected


def test_a_persons_variables_stay_in_the_secret_and_never_replace_ours():
    spec = replace(SPEC, environment={"HF_TOKEN": "hf_secret", "NVIDIA_VISIBLE_DEVICES": "all"})

    pod = manifests.pod(spec, CONFIG)

    variables = {each.pop("name"): each for each in pod["spec"]["containers"][0]["env"]}
    assert variables["HF_TOKEN"] == {"valueFrom": {"secretKeyRef": {"name": RUN, "key": "variable.HF_TOKEN"}}}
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


def test_service_leads_to_this_run_only_and_from_its_first_moment():
    assert manifests.service(SPEC) == {
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": METADATA,
        "spec": {
            "selector": {"gshare.io/run": RUN_ID},
            "ports": [{"name": "http", "port": 8888}],
            "publishNotReadyAddresses": True,
        },
    }


@pytest.mark.parametrize(
    ("domain", "host", "path", "url"),
    [
        ("*.GPU.test:8443", {"host": f"{SESSION}.gpu.test"}, "/", f"https://{SESSION}.gpu.test:8443/"),
        ("gpu.test", {"host": "gpu.test"}, f"/s/{SESSION_ID}", f"https://gpu.test/s/{SESSION_ID}/"),
        ("192.0.2.7:30080", {}, f"/s/{SESSION_ID}", f"https://192.0.2.7:30080/s/{SESSION_ID}/"),
    ],
)
def test_ingress_routes_the_address_that_the_pod_announces(domain, host, path, url):
    config = replace(CONFIG, session_domain=domain, ingress_class="nginx")
    backend = {"service": {"name": RUN, "port": {"number": 8888}}}
    annotations = {
        "nginx.ingress.kubernetes.io/proxy-read-timeout": "86400",
        "nginx.ingress.kubernetes.io/proxy-send-timeout": "86400",
        "nginx.ingress.kubernetes.io/proxy-body-size": "0",
        "nginx.ingress.kubernetes.io/proxy-request-buffering": "off",
    }

    assert manifests.pod(SPEC, config)["metadata"]["annotations"] == {"gshare.io/url": url}
    assert manifests.ingress(SPEC, config) == {
        "apiVersion": "networking.k8s.io/v1",
        "kind": "Ingress",
        "metadata": METADATA | {"annotations": annotations},
        "spec": {
            "ingressClassName": "nginx",
            "rules": [host | {"http": {"paths": [{"path": path, "pathType": "Prefix", "backend": backend}]}}],
        },
    }


NGINX, TRAEFIK = "nginx.ingress.kubernetes.io/", "traefik.ingress.kubernetes.io/"
GATE_URL = f"https://gshare.test/internal/gate/{RUN_ID}"


def added_annotations(spec, **settings):
    usual = manifests.ingress(SPEC, CONFIG)["metadata"]["annotations"]
    return dict(manifests.ingress(spec, replace(CONFIG, **settings))["metadata"]["annotations"].items() - usual.items())


@pytest.mark.parametrize(
    ("gate", "admins", "added"),
    [
        (None, {f"{NGINX}proxy-body-size": "1g"}, {f"{NGINX}proxy-body-size": "1g"}),
        (Gate(GateKind.TRAEFIK, GATE_URL), {}, {f"{TRAEFIK}router.middlewares": f"gshare-vision-{RUN}@kubernetescrd"}),
        (
            Gate(GateKind.TRAEFIK, GATE_URL),
            {f"{TRAEFIK}router.middlewares": "campus-only@file"},
            {f"{TRAEFIK}router.middlewares": f"gshare-vision-{RUN}@kubernetescrd,campus-only@file"},
        ),
        (
            Gate(GateKind.NGINX, GATE_URL),
            {f"{NGINX}auth-url": "https://other.test", f"{NGINX}satisfy": "any", f"{NGINX}auth-cache-key": "$host"},
            {f"{NGINX}auth-url": GATE_URL, f"{NGINX}auth-response-headers": "Authorization"},
        ),
    ],
)
def test_admins_annotations_can_change_anything_but_the_gate(gate, admins, added):
    assert added_annotations(replace(SPEC, gate=gate), ingress_annotations=tuple(admins.items())) == added


def test_middleware_asks_this_runs_gate_and_goes_with_its_service():
    owner = {"apiVersion": "v1", "kind": "Service", "name": RUN, "uid": "9a2b"}
    forward_auth = {"address": GATE_URL, "trustForwardHeader": False, "authResponseHeaders": ["Authorization"]}

    assert manifests.middleware(SPEC.ref, Gate(GateKind.TRAEFIK, GATE_URL), service_uid="9a2b") == {
        "apiVersion": "traefik.io/v1alpha1",
        "kind": "Middleware",
        "metadata": METADATA | {"ownerReferences": [owner]},
        "spec": {"forwardAuth": forward_auth},
    }


@pytest.mark.parametrize(
    ("settings", "secret", "annotations"),
    [
        ({"tls_secret": "certs/wildcard"}, "gshare-tls", {}),
        ({"tls_issuer": "acme"}, f"{SESSION}-tls", {"cert-manager.io/cluster-issuer": "acme"}),
        ({"tls_issuer": "acme", "session_scheme": "http"}, None, {}),
    ],
)
def test_https_ingress_names_a_certificate_in_its_own_namespace(settings, secret, annotations):
    tls = manifests.ingress(SPEC, replace(CONFIG, **settings))["spec"].get("tls")

    assert tls == (secret and [{"hosts": [f"{SESSION}.gpu.test"], "secretName": secret}])
    assert added_annotations(SPEC, **settings) == annotations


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


def only(*namespaces):
    return {"key": "kubernetes.io/metadata.name", "operator": "In", "values": list(namespaces)}


@pytest.mark.parametrize(
    ("ingress_namespace", "control_plane_namespace", "callers"),
    [
        ("traefik", "gshare", only("gshare", "traefik")),
        ("traefik", "", only("traefik")),
        ("", "gshare", {"key": "gshare.io/group", "operator": "DoesNotExist"}),
    ],
)
def test_network_policy_never_admits_a_tenant(ingress_namespace, control_plane_namespace, callers):
    config = replace(CONFIG, ingress_namespace=ingress_namespace, control_plane_namespace=control_plane_namespace)

    assert manifests.network_policy(SPEC.ref.workspace.namespace, config) == {
        "apiVersion": "networking.k8s.io/v1",
        "kind": "NetworkPolicy",
        "metadata": {"name": "gshare-sessions", "namespace": "gshare-vision", "labels": MANAGED},
        "spec": {
            "podSelector": {"matchLabels": MANAGED},
            "policyTypes": ["Ingress"],
            "ingress": [
                {
                    "from": [{"namespaceSelector": {"matchExpressions": [callers]}}],
                    "ports": [{"protocol": "TCP", "port": 8888}],
                }
            ],
        },
    }


def test_supervisor_survives_the_trip_into_an_old_image():
    ast.parse(manifests.SUPERVISOR_SOURCE, feature_version=(3, 8))
    assert "$" not in manifests.SUPERVISOR_SOURCE  # Kubernetes expands $(NAME) and $$ in the environment.
    assert manifests.SUPERVISOR_SOURCE.isascii()  # The image's locale is unknown.
