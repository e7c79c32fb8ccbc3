"""The runtime on a real cluster, holding only the rights that the manual asks for."""

import json
import os
import time
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from unittest import mock

import pytest
from ulid import ULID

from apps.runtimes.kubernetes import kubeconfig, manifests, objects, time_limit
from apps.runtimes.kubernetes.addresses import ServiceUrl
from apps.runtimes.kubernetes.client import Client
from apps.runtimes.kubernetes.objects import Resource
from apps.runtimes.kubernetes.runtime import KubernetesRuntime
from apps.runtimes.protocol import FilesMissing, GpuGrant, Phase, Rejected, Unavailable, Verdict, WorkloadRef
from apps.runtimes.usage import CardUsage
from apps.runtimes.volumes import Identity
from tests.runtimes.contract import (
    RuntimeContract,
    new_job,
    new_volume,
    observed,
    run_job,
    start,
    stop,
    wait_until_ready,
)
from tests.runtimes.kubernetes.manual import USAGE_PERMISSIONS, documented_role
from tests.support import exporters, needs
from tests.support.cluster import unique_name
from tests.support.jupyter import call, connect, run_code
from tests.support.waiting import wait_for

pytestmark = [pytest.mark.cluster, pytest.mark.embedded]

ACCOUNTS = Resource("v1", "serviceaccounts")
QUOTAS = Resource("v1", "resourcequotas")
ROLES = Resource("rbac.authorization.k8s.io/v1", "clusterroles")
BINDINGS = Resource("rbac.authorization.k8s.io/v1", "clusterrolebindings")

# It saves for longer than Jupyter takes to notice a dead kernel, and prints more than a terminal can buffer.
TRAINING_SCRIPT = """
import os, pathlib, signal, subprocess, sys, time

def train(name):
    def save(*_):
        for _ in range(50):
            print("saving " * 500, flush=True)
            time.sleep(0.1)
        subprocess.run(f"sleep 0.5 && touch {name}.saved", shell=True, check=True)
        os._exit(0)

    signal.signal(signal.SIGTERM, save)
    pathlib.Path(f"{name}.training").touch()

if __name__ == "__main__":
    train(sys.argv[1])
    time.sleep(600)
"""


@contextmanager
def temporary(admin, resource, manifest):
    admin.create(resource, manifest)
    try:
        yield
    finally:
        admin.delete(resource, manifest["metadata"]["name"])


def with_token(config, token):
    document = json.loads(config.kubeconfig)
    document["users"][0]["user"] = {"token": token}
    return replace(config, kubeconfig=json.dumps(document))


@contextmanager
def service_account(cluster, admin, rules):
    """Yield the cluster's settings with the credential of a new account that has only these rights."""
    name = unique_name()
    metadata = {"name": name}
    binding = {
        "metadata": metadata,
        "roleRef": {"kind": "ClusterRole", "name": name},
        "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": name}],
    }
    with ExitStack() as stack:
        stack.enter_context(temporary(admin, ROLES, {"metadata": metadata, "rules": rules}))
        stack.enter_context(temporary(admin, BINDINGS, binding))
        stack.enter_context(temporary(admin, objects.NAMESPACES, {"metadata": metadata}))
        account = {"metadata": {"name": name, "namespace": name}}
        admin.create(ACCOUNTS, account)
        issued = admin.create(Resource("v1", f"serviceaccounts/{name}/token"), account | {"spec": {}})
        yield with_token(cluster.config(), issued["status"]["token"])


@pytest.fixture(scope="module")
def config(cluster, admin):
    with service_account(cluster, admin, documented_role()["rules"]) as config:
        yield config


@pytest.fixture(scope="module")
def runtime(config):
    return KubernetesRuntime(config)


def wait_for_status(runtime, ref, is_expected):
    def expected_status():
        status = runtime.inspect(ref)
        return status if is_expected(status) else None

    return wait_for(expected_status, what=lambda: f"another status than {runtime.inspect(ref)}")


def wait_until_ended(runtime, ref):
    return wait_for_status(runtime, ref, lambda status: status.phase is Phase.ENDED)


def alive_at_if_left_marked_not_ready(runtime, spec, pod):
    """A kubelet in good health takes that mark off at once, so only the pod's record is staged.

    The mark is older than the node's last heartbeat, which comes every ten seconds and may be older than the pod.
    """
    marked_at = datetime.now(UTC) - timedelta(minutes=1)
    marked = {"type": "Ready", "status": "False", "lastTransitionTime": marked_at.isoformat()}
    stale = pod | {"status": pod["status"] | {"conditions": [marked]}}
    with mock.patch.object(runtime, "_find_pod", return_value=stale):
        return runtime.inspect(spec.ref).alive_at


def files_ending(suffix, url, spec):
    listing = call("GET", url, spec.secret, "api/contents").json()["content"]
    return {entry["name"].removesuffix(suffix) for entry in listing if entry["name"].endswith(suffix)}


def type_in_new_terminal(url, spec, line):
    terminal = call("POST", url, spec.secret, "api/terminals").json()["name"]
    with connect(url, spec.secret, f"terminals/websocket/{terminal}") as socket:
        socket.send(json.dumps(["stdin", f"echo $((6 * 7))ran; {line}\r"]))
        wait_for(lambda: "42ran" in socket.recv(), interval=0)


class TestContract(RuntimeContract):
    pass


def ask_service(config, url):
    return Client(kubeconfig.read(config.kubeconfig)).relay(ServiceUrl.parse(url).proxy_path)


def test_probe_names_each_permission_that_is_lacking(cluster, admin):
    rules = [rule for rule in documented_role()["rules"] if "persistentvolumes" not in rule["resources"]]

    with service_account(cluster, admin, rules) as config:
        [failure] = KubernetesRuntime(config).probe().failures

    assert failure.name == "Permissions"
    assert "may not get persistentvolumes, get pods/log." in failure.message


def test_credential_that_may_not_measure_is_accepted_with_the_fix(cluster, admin):
    measuring = {resource.plural for resource in USAGE_PERMISSIONS} - {"pods"} | {"tokenreviews"}
    rules = [rule for rule in documented_role()["rules"] if not measuring & set(rule["resources"])]

    with service_account(cluster, admin, [rule for rule in rules if rule["apiGroups"] != ["metrics.k8s.io"]]) as config:
        runtime = KubernetesRuntime(config)
        assert runtime.probe().failures == ()
        cpu, apps, teams = runtime.probe_usage()
        with pytest.raises(Unavailable, match="may not get services/proxy"):
            ask_service(config, "http://prometheus.monitoring.svc:9090/")

    assert {cpu.verdict, apps.verdict, teams.verdict} == {Verdict.WARNING}
    assert "may not create tokenreviews, get services." in teams.message
    assert "may not get nodes/proxy. Bind it" in cpu.message
    assert "may not get pods/exec, create pods/exec. Bind it" in apps.message


def test_probe_fails_for_want_of_port_forwarding_only_without_a_gateway(cluster, admin):
    rules = [rule for rule in documented_role()["rules"] if "pods/portforward" not in rule["resources"]]

    with service_account(cluster, admin, rules) as config:
        assert KubernetesRuntime(replace(config, has_gateway=True)).probe().failures == ()
        [failure] = KubernetesRuntime(config).probe().failures

    assert "may not get pods/portforward, create pods/portforward." in failure.message


def test_probe_says_that_a_wrong_token_is_wrong(config):
    [failure] = KubernetesRuntime(with_token(config, "not-a-token")).probe().failures

    assert "credential is wrong, revoked or expired" in failure.message


def test_share_of_a_card_is_served_under_a_path_and_leaves_only_its_workspace(runtime, config, admin, node, make_spec):
    spec = make_spec(
        gpu=GpuGrant((node.devices[0].uuid,), memory_mib=1024, cores_percent=25),
        registry_credentials='{"auths": {}}',
        base_path="/s/ses_1/",
    )
    workspace = spec.ref.workspace

    url = start(runtime, spec)

    surroundings = """
import os, shutil
print(os.getuid(), shutil.disk_usage("/dev/shm").total >> 20, os.path.exists("/run/secrets/kubernetes.io"))
"""
    assert run_code(url, spec.secret, surroundings) == "1000 512 False\n"
    assert runtime.activity(spec.ref, secret=spec.secret).busy_kernels == 0

    # The session stands in for a Service that is not exposed, and then for HAMi's monitor.
    page = exporters.hami({"GPU-a": CardUsage(70)})
    serve = f"""
import http.server, threading
open("monitor", "w").write({page!r})
web = http.server.HTTPServer(("", 9394), http.server.SimpleHTTPRequestHandler)
threading.Thread(target=web.serve_forever).start()
"""
    run_code(url, spec.secret, serve, keep_kernel=True)
    service = {"selector": {manifests.RUN_LABEL: spec.ref.run_id}, "ports": [{"port": 9394}]}
    admin.create(objects.SERVICES, {"metadata": {"name": "inside", "namespace": workspace.namespace}, "spec": service})
    inside = f"http://inside.{workspace.namespace}.svc:9394/monitor"

    def answer():
        with suppress(Unavailable):  # Until the Service has its endpoint.
            return ask_service(config, f"{inside}?a=b").body

    assert wait_for(answer).decode() == page
    as_monitor = replace(config, hami_monitor_url=inside)
    assert KubernetesRuntime(as_monitor).gpu_usage([], since=datetime.now(UTC)).cards["GPU-a"].percent == 70

    stop(runtime, spec.ref)

    def names(resource):
        listed = admin.items(resource, namespace=workspace.namespace, labels=manifests.SESSION_LABEL)
        return [objects.name_of(item) for item in listed]

    assert names(objects.SECRETS) == []
    assert names(objects.CLAIMS) == [manifests.claim_name(workspace)]


def test_every_kind_of_program_gets_to_save_and_the_pod_then_ends_at_once(runtime, make_spec):
    first = make_spec(grace_seconds=120)
    url = start(runtime, first)
    script = {"type": "file", "format": "text", "content": TRAINING_SCRIPT}
    call("PUT", url, first.secret, "api/contents/job.py", json=script).raise_for_status()

    for line in [
        "python3 job.py foreground",
        "nohup python3 job.py nohup &",
        "python3 job.py piped | tee piped.log",
        "python3 job.py suspended & until [ -e suspended.training ]; do sleep 0.1; done; kill -STOP $!",
        "(trap 'sleep 4; touch subshell.saved; exit' TERM; touch subshell.training; sleep 600) &",
        "sleep 600",
    ]:
        type_in_new_terminal(url, first, line)
    run_code(url, first.secret, "import job; job.train('kernel')", keep_kernel=True)
    from_a_notebook = """
import subprocess, threading
subprocess.Popen(["python3", "job.py", "child"])
threading.Thread(target=get_ipython().system, args=["python3 job.py bang; true"]).start()
"""
    run_code(url, first.secret, from_a_notebook, keep_kernel=True)
    programs = {"foreground", "nohup", "piped", "suspended", "subshell", "kernel", "child", "bang"}
    wait_for(lambda: files_ending(".training", url, first) == programs, what="every program to start")

    runtime.remove(first.ref)
    assert runtime.inspect(first.ref).phase is Phase.READY
    stop(runtime, first.ref, timeout=40)

    second = make_spec(ref=WorkloadRef(first.ref.workspace, f"run_{ULID()}"))
    assert files_ending(".saved", start(runtime, second), second) == programs


def test_program_that_never_finishes_saving_is_killed_when_the_grace_period_ends(runtime, make_spec):
    spec = make_spec(grace_seconds=4)
    stubborn = "import signal; signal.signal(signal.SIGTERM, lambda *_: None)"
    run_code(start(runtime, spec), spec.secret, stubborn, keep_kernel=True)
    began = time.monotonic()

    stop(runtime, spec.ref, timeout=30)

    assert time.monotonic() - began >= 3


def test_session_outlasts_a_stalled_app_and_a_stray_kill_and_records_its_own_end(runtime, admin, make_spec):
    spec = make_spec()
    url = start(runtime, spec)
    mischief = """
import os, signal, time
os.kill(1, signal.SIGTERM)
os.kill(os.getppid(), signal.SIGSTOP)
time.sleep(4)
os.kill(os.getppid(), signal.SIGCONT)
"""
    run_code(url, spec.secret, mischief)
    asked_at = datetime.now(UTC)
    status = runtime.inspect(spec.ref)
    assert status.phase is Phase.READY
    assert status.alive_at >= asked_at
    running = admin.find(objects.PODS, spec.ref.pod.name, namespace=spec.ref.pod.namespace)
    assert alive_at_if_left_marked_not_ready(runtime, spec, running) >= asked_at

    call("POST", url, spec.secret, "api/shutdown")

    status = wait_until_ended(runtime, spec.ref)
    assert status.reason == "JupyterLab was shut down."
    assert asked_at - timedelta(seconds=5) <= status.ended_at <= datetime.now(UTC) + timedelta(seconds=5)
    assert observed(runtime, spec.ref) == [status]
    assert alive_at_if_left_marked_not_ready(runtime, spec, running) is None


def test_session_that_outgrows_its_memory_says_so(runtime, make_spec):
    spec = make_spec(memory_mib=32)

    runtime.apply(spec)

    assert "more memory than its limit" in wait_until_ended(runtime, spec.ref).reason


def test_wrong_image_tag_ends_the_run_with_the_reason(runtime, make_spec, cluster):
    spec = make_spec(image=f"{cluster.image}-mistyped")

    runtime.apply(spec)

    status = wait_until_ended(runtime, spec.ref)
    assert f"{spec.image} could not be pulled" in status.reason
    assert (status.alive_at, status.ended_at) == (None, None)
    assert runtime.logs(spec.ref, max_bytes=100) == ""


def test_pod_that_does_not_fit_keeps_waiting_and_says_why(runtime, make_spec, node):
    spec = make_spec(cpu_millis=node.cpu_millis + 1000)

    runtime.apply(spec)

    status = wait_for_status(runtime, spec.ref, lambda status: "Insufficient cpu" in status.reason)
    assert (status.phase, status.unschedulable) == (Phase.STARTING, True)
    assert runtime.logs(spec.ref, max_bytes=100) == ""


def test_namespace_that_is_not_the_groups_is_refused_and_left_alone(runtime, admin, make_spec, namespace):
    admin.create(objects.NAMESPACES, {"metadata": {"name": namespace}})

    with pytest.raises(Rejected, match="did not make it for this group"):
        runtime.apply(make_spec())

    assert admin.items(objects.NETWORK_POLICIES, namespace=namespace) == []


def test_full_quota_is_a_refusal_but_not_of_what_exists_already(runtime, admin, make_spec, namespace):
    spec = make_spec()
    admin.create(objects.NAMESPACES, manifests.namespace(spec))
    hard = {"pods": "0", "persistentvolumeclaims": "1"}
    admin.create(QUOTAS, {"metadata": {"name": "full", "namespace": namespace}, "spec": {"hard": hard}})

    def refusal():
        try:
            runtime.apply(spec)
        except Unavailable:
            return None  # The quota has not been counted yet.
        except Rejected as rejection:
            return str(rejection)
        pytest.fail("The pod was admitted")

    for _ in range(2):
        assert "refused the session's Pod" in wait_for(refusal)
    assert runtime.inspect(spec.ref) is None


def test_what_other_pods_take_counts_against_their_node(runtime, admin, cluster, node, namespace):
    def taken():
        [seen] = [each for each in runtime.observe().nodes if each.name == node.name]
        return seen.foreign_cpu_millis, seen.devices[0].foreign_memory_mib

    cpu_before, card_before = taken()
    admin.create(objects.NAMESPACES, {"metadata": {"name": namespace}})
    wait_for(lambda: admin.find(ACCOUNTS, "default", namespace=namespace), what="the default account")
    allocated = {"hami.io/vgpu-devices-allocated": f"{node.devices[0].uuid},NVIDIA,512,10:;"}
    container = {"name": "other", "image": cluster.image, "resources": {"requests": {"cpu": "70m"}}}
    admin.create(
        objects.PODS,
        {
            "metadata": {"name": "other", "namespace": namespace, "annotations": allocated},
            "spec": {"nodeName": node.name, "containers": [container]},
        },
    )

    assert taken() == (cpu_before + 70, card_before + 512)


def test_cordon_reaches_the_node_and_is_reported_with_its_heartbeat(runtime, node):
    def seen():
        return next(each for each in runtime.observe().nodes if each.name == node.name)

    runtime.set_cordoned(node.name, True)
    try:
        closed = seen()
    finally:
        runtime.set_cordoned(node.name, False)

    assert (closed.cordoned, closed.schedulable, seen().cordoned) == (True, True, False)
    assert abs(datetime.now(UTC) - closed.heartbeat_at) < timedelta(minutes=1)


def test_pod_of_another_installation_counts_as_foreign_and_is_left_alone(runtime, config, make_spec, node):
    def foreign_cpu_millis(as_seen_by):
        return next(each for each in as_seen_by.observe().nodes if each.name == node.name).foreign_cpu_millis

    theirs, spec = KubernetesRuntime(replace(config, owner=unique_name())), make_spec()
    before = foreign_cpu_millis(runtime)
    theirs.apply(spec)
    [pod] = observed(theirs, spec.ref)

    wait_for(lambda: foreign_cpu_millis(runtime) == before + spec.cpu_millis, what="the pod to be counted")
    assert observed(runtime, spec.ref) == []
    assert not runtime.remove_stray(pod.handle)
    assert not theirs.inspect(spec.ref).is_over


def test_stray_takes_only_its_own_objects_with_it_and_never_the_claim(runtime, config, admin, make_spec, namespace):
    def kinds_left():
        resources = (objects.CLAIMS, objects.SECRETS, objects.SERVICES, objects.INGRESSES)
        return [each.plural for each in resources if admin.items(each, namespace=namespace)]

    spec = make_spec()
    runtime.apply(spec)
    copy = manifests.pod(spec, config)
    copy["metadata"]["name"] = "copy"
    admin.create(objects.PODS, copy)
    run_ids = {each.handle: each.run_id for each in runtime.observe().workloads}
    assert run_ids[f"{namespace}/copy"] == ""

    assert runtime.remove_stray(f"{namespace}/copy")
    assert kinds_left() == ["persistentvolumeclaims", "secrets"]

    assert runtime.remove_stray(runtime.inspect(spec.ref).handle)
    assert kinds_left() == ["persistentvolumeclaims"]


@pytest.fixture
def busybox():
    if not os.environ.get("GSHARE_TEST_KUBELAB"):
        needs.missing("only the lab is known to have an image without Python")
    return "kubelab.test/busybox:1"


def test_a_job_without_python_stops_itself_at_a_limit_that_it_was_given_while_running(
    runtime, make_spec, busybox, monkeypatch
):
    monkeypatch.setattr(time_limit, "KUBELET_SYNC_SECONDS", 0)
    spec = make_spec(image=busybox, job=new_job("trap 'echo saved; exit 0' TERM; sleep 600 & wait"), grace_seconds=3)
    runtime.apply(spec)
    wait_until_ready(runtime, spec.ref)

    runtime.set_time_limit(spec.ref, 1)

    wait_for(lambda: runtime.inspect(spec.ref).phase is Phase.ENDED, timeout=150, interval=0.5)
    status = runtime.inspect(spec.ref)
    assert (status.timed_out, status.exit_code, runtime.output(spec.ref).text) == (True, None, "saved\n")


@pytest.fixture
def run_in_workspace(runtime, make_spec, busybox):
    """Jobs that follow one another in one workspace."""
    workspace = make_spec().ref.workspace

    def run(script, **overrides):
        ref = WorkloadRef(workspace, make_spec().ref.run_id)
        return run_job(runtime, make_spec(ref=ref, image=busybox, job=new_job(script), **overrides))

    return run


def test_a_jobs_results_reach_its_volume_and_what_lay_there_is_kept_and_reported(runtime, run_in_workspace):
    volumes, save = (new_volume(runtime),), "mkdir -p volumes/data && echo result >volumes/data/a"
    run_in_workspace("mkdir -p volumes/data && echo mine >volumes/data/a")

    status, printed = run_in_workspace(f"{save}; cat /volumes/data/a volumes/data.moved-aside/a", volumes=volumes)

    assert (printed, "It is now at ~/volumes/data.moved-aside." in status.notice) == ("result\nmine\n", True)
    status, _ = run_in_workspace(save, closed_folders=("data",))
    assert (status.exit_code, status.notice) == (1, "")


def test_a_job_never_begins_if_its_volumes_path_cannot_be_put_right(runtime, run_in_workspace):
    run_in_workspace("mkdir -p volumes/data && chmod 1777 volumes", identity=Identity(5001, 5001))

    status, printed = run_in_workspace("echo began", volumes=(new_volume(runtime),))

    assert (status.started_at, status.exit_code, printed) == (None, None, "")
    assert status.reason.startswith("~/volumes/data could not be set up: Operation not permitted.")


def test_a_workspace_that_has_had_files_is_never_made_again_empty(runtime, make_spec):
    first = make_spec(job=new_job("true"))
    workspace = first.ref.workspace
    again = make_spec(ref=WorkloadRef(workspace, make_spec().ref.run_id), must_exist=(workspace.session_id,))
    run_job(runtime, first)
    assert run_job(runtime, replace(again, job=new_job("true")))[0].exit_code == 0
    runtime.delete_workspace(workspace)

    with pytest.raises(FilesMissing):
        runtime.apply(again)

    assert runtime.inspect(again.ref) is None
