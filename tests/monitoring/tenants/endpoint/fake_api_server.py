"""Stands in for `Client` in what tenants' metrics ask of an API server. test_lab.py asks a real one."""

import base64
import json
from collections import defaultdict

import requests
from django.utils import timezone

from apps.core.http import Reply
from apps.runtimes.protocol import Unavailable


def jwt(name, **claims):
    return f"e30.{base64.urlsafe_b64encode(json.dumps({'sub': name, **claims}).encode()).decode().rstrip('=')}.c2ln"


class FakeApiServer:
    def __init__(self):
        self.users, self.rights, self.reviewed = {}, set(), []
        self.objects = defaultdict(list)  # By plural.
        self.proxied = {}  # The URL behind each path of the proxy.
        self.is_down = False

    def service_account(self, namespace, *readable):
        username = f"system:serviceaccount:{namespace}:reader"
        self.users[token := jwt(username, issuer=id(self))] = username
        self.rights |= {(username, name) for name in readable}
        return token

    def add(self, plural, name, namespace="", labels=None, metadata=None, **rest):
        born = {"uid": "first", "creationTimestamp": timezone.now().isoformat()}
        named = {"name": name, "namespace": namespace, "labels": labels or {}}
        self.objects[plural].append({"metadata": named | born | (metadata or {}), **rest})

    def add_service(self, namespace, name, labels, pods):
        self.add(
            "services",
            name,
            namespace,
            labels,
            spec={"ports": [{"name": "x", "port": 1}, {"name": "web", "port": 9090}]},
        )
        endpoints = [{"addresses": ["127.0.0.1"], "targetRef": {"kind": "Pod", "name": pod}} for pod in pods]
        ports = [{"name": "x", "port": 1}, {"name": "web", "port": 9091}]
        self.add(
            "endpointslices", name, namespace, {"kubernetes.io/service-name": name}, ports=ports, endpoints=endpoints
        )
        self.proxied |= {f"/api/v1/namespaces/{namespace}/pods/http:{pod}:9091/proxy": url for pod, url in pods.items()}

    def create(self, resource, manifest):
        self._answer()
        if token := manifest["spec"].get("token"):
            self.reviewed.append(token)
            is_known = token in self.users
            return {"status": {"authenticated": True, "user": {"username": self.users[token]}} if is_known else {}}
        return {
            "status": {
                "allowed": (manifest["spec"]["user"], manifest["spec"]["resourceAttributes"]["namespace"])
                in self.rights
            }
        }

    def items(self, resource, *, namespace="", labels=""):
        self._answer()
        wanted = dict(term.split("=") for term in labels.split(",") if term).items()
        within = (each for each in self.objects[resource.plural] if each["metadata"]["namespace"] == namespace)
        return [each for each in within if wanted <= each["metadata"]["labels"].items()]

    def find(self, resource, name, *, namespace=""):
        return next(
            (each for each in self.items(resource, namespace=namespace) if each["metadata"]["name"] == name), None
        )

    def relay(self, path, headers, **_):
        self._answer()
        prefix, proxy, rest = path.partition("/proxy")
        try:
            reply = requests.get(self.proxied[prefix + proxy] + rest, headers=headers, timeout=30)
        except (KeyError, requests.ConnectionError):
            raise Unavailable("The API server answered 503: error trying to reach service.") from None
        return Reply(reply.status_code, reply.content)

    def _answer(self):
        if self.is_down:
            raise Unavailable("The API server did not answer.")
