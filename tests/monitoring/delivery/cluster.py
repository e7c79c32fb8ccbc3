"""An API server on loopback that holds a few objects, and whose pod proxy leads to servers on loopback."""

import json
import re
import uuid
from contextlib import contextmanager
from urllib.parse import parse_qs, urlsplit

import requests

from tests.runtimes.kubernetes.api_server import Handler, Reply, failure, listing, serving

_PATH = re.compile(
    r"/(api|apis/[^/]+)/v1\w*(/namespaces/(?P<namespace>[^/]+))?(/(?P<plural>\w+))?(/(?P<name>[^/]+))?(?P<rest>/.*)?"
)


class _Handler(Handler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True  # A handshake costs more than a request.

    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.send(self.server.cluster.answer(self.command, self.path, self.headers, body))

    do_GET = do_POST = do_PUT = answer  # noqa: N815


class TenantCluster:
    def __init__(self, server):
        server.RequestHandlerClass, server.cluster = _Handler, self
        self.kubeconfig = server.kubeconfig()
        self.objects = {}  # By plural, namespace and name.
        self.behind = {}  # For each pod, the URL that it stands for, or a function from a request's body to a `Reply`.
        self.posts, self.status_writes = [], 0
        self.has_definition, self.answer_to_all = True, None

    def put(self, plural, namespace, name, *, labels=None, **fields):
        old = self.objects.get((plural, namespace, name), {"metadata": {"uid": str(uuid.uuid4()), "generation": 0}})
        metadata = old["metadata"] | {"namespace": namespace, "name": name, "labels": labels or {}}
        metadata |= {"generation": metadata["generation"] + 1, "resourceVersion": "1", "creationTimestamp": "2030"}
        self.objects[plural, namespace, name] = old | {"kind": "Object", "metadata": metadata, **fields}

    def put_service(self, namespace, name="prometheus", **spec):
        usual = {"selector": {"app": name}, "ports": [{"port": 9090, "targetPort": "web"}]}
        self.put("services", namespace, name, spec=usual | spec)

    def put_pod(self, namespace, name, behind, *, is_ready=True, labels=None, **spec):
        containers = [{"ports": [{"name": "web", "containerPort": spec.pop("port", 9091)}]}]
        ready = [{"type": "Ready", "status": str(is_ready)}]
        status = {"phase": "Running", "podIP": "127.0.0.1", "conditions": ready}
        labels = {"app": name.rpartition("-")[0], **(labels or {})}
        self.put("pods", namespace, name, labels=labels, spec={"containers": containers, **spec}, status=status)
        self.behind[name] = behind

    def answer(self, method, target, headers, body):
        if self.answer_to_all:
            return self.answer_to_all
        url = urlsplit(target)
        plural, namespace, name, rest = _PATH.fullmatch(url.path).group("plural", "namespace", "name", "rest")
        if not plural:
            served = Reply(200, {"kind": "APIResourceList", "resources": [{"name": "metricaccesses"}]})
            return served if self.has_definition else Reply(404, b"404 page not found")
        if method == "POST":
            return self._relay(name.split(":")[1], rest.removeprefix("/proxy"), headers, body)
        if not name:
            labels = parse_qs(url.query).get("labelSelector", [])
            return listing(*(item for key, item in self.objects.items() if _fits(key, item, plural, namespace, labels)))
        if not (item := self.objects.get((plural, namespace, name))):
            return failure(404, name=name)
        if method == "PUT":
            item["status"] = json.loads(body)["status"]
            self.status_writes += 1
        return Reply(200, item)

    def _relay(self, pod, path, headers, body):
        self.posts.append((pod, body))
        if callable(behind := self.behind[pod]):
            return behind(body)
        passed = {name: value for name, value in headers.items() if name not in ("Authorization", "Host")}
        reply = requests.post(behind + path, body, headers=passed, timeout=30)
        return Reply(reply.status_code, reply.content)


def _fits(key, item, plural, namespace, selectors):
    labels = {f"{name}={value}" for name, value in item["metadata"]["labels"].items()}
    return key[0] == plural and namespace in (None, key[1]) and set(selectors) <= labels


@contextmanager
def tenant_cluster(folder):
    with serving(folder) as server:
        yield TenantCluster(server)
