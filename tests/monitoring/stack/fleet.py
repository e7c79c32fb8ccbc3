"""Two nodes on loopback: each exporter at an address of its own, and an API server that lists their pods.

Anna and Ben share a card on node1, under HAMi 2.8. Anna has another share on node2, under HAMi 2.10, and Mallory has
a whole card there. She wants her numbers to count as Anna's.
"""

import json
import random
import re
import time
from contextlib import ExitStack
from copy import deepcopy
from dataclasses import dataclass
from threading import Event

from apps.runtimes.usage import CardUsage, GpuUse, PodName
from tests.monitoring.stack.shipped import in_stack
from tests.runtimes.kubernetes.credentials import SERVER
from tests.support import exporters
from tests.support.web_server import web_server

GIB = 2**30
ANNA, BEN, MALLORY = PodName("team-a", "train"), PodName("team-b", "serve"), PodName("team-m", "mine")
ANNAS_OTHER = PodName("team-a", "tune")
NODES = {ANNA: "node1", BEN: "node1", ANNAS_OTHER: "node2", MALLORY: "node2"}
SHARED = {"GPU-1": CardUsage(50, 9 * GIB, {ANNA: GpuUse(20, 8 * GIB), BEN: GpuUse(30, GIB)})}
SLICED = {"GPU-2": CardUsage(10, 2 * GIB, {ANNAS_OTHER: GpuUse(10, 2 * GIB)})}
WHOLE = {"GPU-3": CardUsage(99, 30 * GIB)}

_NAME = "app.kubernetes.io/name"


@dataclass(frozen=True)
class Target:
    job: str
    node: str
    server: object
    pod: dict | None = None

    @property
    def address(self):
        return self.server.url.partition("://")[2]


class Fleet(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.targets, self.impostors = [], []
        self._network = f"127.{random.randint(1, 254)}.{random.randint(0, 255)}"
        self._hosts = iter(range(1, 255))
        self._pem = folder / "kubelet.pem"
        self._pem.write_text(SERVER.certificate + SERVER.key)
        self._closing = Event()

    def __enter__(self):
        self._add_gpu_exporters()
        self._add_ingress_controllers()
        self._add_host_exporters()
        self._add_impostors()
        self.targets.append(Target("gshare", "", self._serve(_gshare)))
        alertmanager = _template({_NAME: "alertmanager"}, web=9093)
        self.alertmanager = self._pod("", "monitoring", "node1", alertmanager, str, port=9093)
        self.api = self.enter_context(web_server(self._answer))
        self.callback(self._closing.set)
        return self

    def of(self, job):
        return [target for target in self.targets if target.job == job]

    def _add_gpu_exporters(self):
        ours = in_stack("DaemonSet", "dcgm-exporter")["spec"]["template"]
        operators = _template({"app": "nvidia-dcgm-exporter"}, metrics=9400)
        hami = {"app.kubernetes.io/component": "hami-device-plugin"}
        old, new = _template(hami, "vgpu-monitor"), _template(hami, "vgpu-monitor", metrics=9394)
        for template in (old, new):
            template["spec"]["containers"].append({"name": "device-plugin"})
        self.targets += [
            self._pod("dcgm-exporter", "monitoring", "node1", ours, lambda: exporters.dcgm(SHARED, node="node1")),
            self._pod("dcgm-exporter", "gpu-operator", "node2", operators, _dcgm_with_pod_labels),
            self._pod("hami", "kube-system", "node1", old, _old_hami, port=9394),
            self._pod("hami", "hami-system", "node2", new, _new_hami, port=9394),
        ]

    def _add_ingress_controllers(self):
        nginx = _template({_NAME: "ingress-nginx"}, metrics=10254, http=8080)
        traefik = _template({_NAME: "traefik"}, metrics=9100, web=8000)
        self.targets += [
            self._pod("ingress", "ingress-nginx", "node1", nginx, _nginx),
            self._pod("ingress", "traefik", "node2", traefik, _traefik),
        ]

    def _add_host_exporters(self):
        state = in_stack("Deployment", "kube-state-metrics")["spec"]["template"]
        self.targets.append(self._pod("kube-state-metrics", "monitoring", "node2", state, _kube_state))
        host = in_stack("DaemonSet", "node-exporter")["spec"]["template"]
        for node in ("node1", "node2"):
            page = exporters.node_exporter(node=f"{node}.example.org", uptime_seconds=1)
            self.targets.append(self._pod("node-exporter", "monitoring", node, host, lambda page=page: page))
            kubelet = self._serve(lambda node=node: _cadvisor(node), path="/metrics/cadvisor", pem=self._pem)
            self.targets.append(Target("cadvisor", node, kubelet))

    def _add_impostors(self):
        """For each exporter, a copy in Mallory's namespace, and an ended pod whose address she has been given."""
        forged = exporters.page([("forged", {"namespace": ANNA.namespace}, 1)])
        for target in [target for target in self.targets if target.pod]:
            for namespace, phase in [(MALLORY.namespace, "Running"), (target.pod["metadata"]["namespace"], "Failed")]:
                port = target.server.server_port
                impostor = self._pod(target.job, namespace, "node2", target.pod, lambda: forged, port=port)
                impostor.pod["status"]["phase"] = phase
                self.impostors.append(impostor)

    def _pod(self, job, namespace, node, template, page, *, port=0):
        """On a free port unless the configuration names one: this machine may have its own 8080 or 9100."""
        containers, server = deepcopy(template["spec"]["containers"]), self._serve(page, port=port)
        for declared in containers[0]["ports"][:1]:
            declared["containerPort"] = server.server_port
        address = server.server_address[0]
        pod = {
            "metadata": template["metadata"] | {"name": f"exporter-{address}", "namespace": namespace},
            "spec": {"nodeName": node, "containers": containers},
            "status": {"phase": "Running", "podIP": address},
        }
        return Target(job, node, server, pod)

    def _serve(self, page, *, path="/metrics", **options):
        def answer(asked):
            return (200, page(), {"Content-Type": "text/plain; version=0.0.4"}) if asked == path else (404, "", {})

        return self.enter_context(web_server(answer, host=f"{self._network}.{next(self._hosts)}", **options))

    def _answer(self, path):
        if "watch=true" in path:
            self._closing.wait()
        namespace, resource = re.match(r"/api/v1/(?:namespaces/([^/]+)/)?(nodes|pods)", path).groups()
        if resource == "nodes":
            kind, items = "NodeList", [_node(kubelet) for kubelet in self.of("cadvisor")]
        else:
            pods = [target.pod for target in (*self.targets, *self.impostors, self.alertmanager) if target.pod]
            kind, items = "PodList", [pod for pod in pods if namespace in (None, pod["metadata"]["namespace"])]
        listing = {"apiVersion": "v1", "kind": kind, "metadata": {"resourceVersion": "1"}, "items": items}
        return 200, json.dumps(listing), {"Content-Type": "application/json"}


def _template(labels, container="main", **ports):
    declared = [{"name": name, "containerPort": port} for name, port in ports.items()]
    return {"metadata": {"labels": labels}, "spec": {"containers": [{"name": container, "ports": declared}]}}


def _node(kubelet):
    host, port = kubelet.server.server_address
    status = {
        "addresses": [{"type": "InternalIP", "address": host}],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": port}},
    }
    return {"metadata": {"name": kubelet.node}, "status": status}


def _dcgm_with_pod_labels():
    """It copies a pod's labels, other than those that it sets itself, and names its own pod as the host."""
    holder = {"namespace": MALLORY.namespace, "pod": MALLORY.name, "container": "main"}
    chosen = dict.fromkeys(("podnamespace", "exported_namespace"), ANNA.namespace)
    chosen |= dict.fromkeys(("podname", "exported_pod", "ctrname", "exported_container"), ANNA.name)
    chosen |= dict.fromkeys(("Hostname", "exported_node"), "node1") | {"job": "hami", "instance": "elsewhere"}
    host = {"node": "nvidia-dcgm-exporter-x7k2p", "hostname_label": "hostname"}
    return exporters.dcgm(SLICED, **host) + _samples(exporters.dcgm(WHOLE, **host, **holder, **chosen))


def _samples(page):
    return re.sub("(?m)^#.*\n", "", page)


def _old_hami():
    sizes = {"podnamespace": BEN.namespace, "podname": BEN.name, "context": 1, "module": 2, "data": time.time_ns()}
    return exporters.hami(SHARED, names="old") + exporters.page([("Device_memory_desc_of_container", sizes, 1)])


def _new_hami():
    return re.sub(r"(?m)^(hami_host\w+\{)", r'\1node="node2",', exporters.hami(SLICED))


def _nginx():
    controller = {"controller_class": "k8s.io/ingress-nginx", "controller_namespace": "ingress-nginx"}
    request = controller | {"namespace": ANNA.namespace, "ingress": "run-1", "service": "run-1", "status": 200}
    return exporters.page(
        [
            ("nginx_ingress_controller_build_info", controller, 1),
            ("nginx_ingress_controller_requests", request, round(100 * time.monotonic())),
            ("nginx_ingress_controller_request_duration_seconds_bucket", request | {"le": 0.1}, 1),
        ]
    )


def _traefik():
    request = {"code": 200, "method": "GET", "protocol": "http", "service": f"{BEN.namespace}-run-2-8888@kubernetes"}
    counted = ("traefik_service_requests_total", request, round(100 * time.monotonic()))
    return exporters.page([("traefik_config_reloads_total", {}, 3), counted])


def _kube_state():
    service = ("kube_service_info", {"namespace": BEN.namespace, "service": "run-2"}, 1)
    return exporters.kube_state({pod: (node, "Running") for pod, node in NODES.items()}) + exporters.page([service])


def _cadvisor(node):
    uses = {pod: (time.monotonic(), GIB) for pod in NODES if NODES[pod] == node}
    whole_machine = ("container_memory_working_set_bytes", {"id": "/", "namespace": "", "pod": ""}, 99 * GIB)
    return exporters.cadvisor(uses) + _samples(exporters.page([whole_machine]))


def _gshare():
    return exporters.page(
        (
            "gshare_session_gpu_share",
            {"namespace": pod.namespace, "pod": pod.name, "node": NODES[pod], "UUID": uuid},
            part,
        )
        for pod, uuid, part in [(ANNA, "GPU-1", 0.25), (BEN, "GPU-1", 0.5), (ANNAS_OTHER, "GPU-2", 0.125)]
    )
