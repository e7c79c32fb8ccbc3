"""From a spec's target to the replicas that may be written to. It is worked out afresh for every pass."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from apps.core import http
from apps.core.addresses import origin_of
from apps.core.http import Reply
from apps.fleet import runtimes
from apps.fleet.models import Cluster
from apps.fleet.prometheus_credentials import Credentials
from apps.monitoring.delivery import remote_write
from apps.monitoring.delivery.targets import MAX_REPLICAS, WRITE_PATH, Replicas, Target, Url
from apps.runtimes.kubernetes import metric_access, tenant_pods
from apps.runtimes.kubernetes.addresses import ServiceUrl
from apps.runtimes.kubernetes.tenant_pods import TenantPod
from apps.runtimes.protocol import Rejected

MAX_REPLY_BYTES = 2**20


@dataclass(frozen=True)
class Receiver:
    name: str
    post: Callable[[bytes], Reply] | None = None  # None while it has a problem.
    problem: str = ""
    disk: str = ""  # Empty if unknown.
    secrets: Sequence[str] = field(default=(), repr=False)  # To be kept out of what it answers.


@dataclass(frozen=True)
class Reach:
    """Where one delivery may go. Its methods raise `RuntimeFailure`, and use no database."""

    cluster: Cluster
    home: str
    namespaces: Collection[str]
    origins: Collection[str]  # That an admin allows.

    def check(self, target: Target) -> None:
        """As far as can be told without asking the cluster."""
        if isinstance(target, Replicas):
            if (target.namespace or self.home) not in self.namespaces:
                raise Rejected(f"The Service must be in {' or '.join(sorted(self.namespaces)[:5])}.")
            return
        is_own = target.service and target.service.namespace in self.namespaces
        if not is_own and (origin := origin_of(target.url)) not in self.origins:
            raise Rejected(f"{origin} is not allowed. Name a Service of your own, or ask an admin to allow the host.")
        has_login = target.username or "authorization" in map(str.lower, target.headers)
        if has_login and target.service and not self.cluster.prometheus_direct:
            raise Rejected("gShare reaches Services through the API server's proxy, which passes on no login.")

    def receivers(self, target: Target) -> list[Receiver]:
        self.check(target)
        return self._replicas(target) if isinstance(target, Replicas) else [self._single(target)]

    def _replicas(self, target: Replicas) -> list[Receiver]:
        service = ServiceUrl("http", target.namespace or self.home, target.service, target.port, WRITE_PATH)
        pods, expected = self._pods(service), []
        if target.stateful_set:
            pods = [pod for pod in pods if re.fullmatch(f"{re.escape(target.stateful_set)}-[0-9]+", pod.name)]
            expected = [f"{target.stateful_set}-{number}" for number in range(target.count)]
        elif len(pods) < target.count:
            expected = [f"Replica {number + 1}" for number in range(len(pods), target.count)]
        if len(pods) > MAX_REPLICAS:
            raise Rejected(f"The Service {service.name} has more than {MAX_REPLICAS} pods.")
        if not (pods or expected):
            raise Rejected(f"The Service {service.name} has no pods.")
        missing = {name: Receiver(name, problem="The Service has no such pod.") for name in expected}
        return list((missing | {pod.name: self._pod(pod, service, {}) for pod in pods}).values())

    def _single(self, target: Url) -> Receiver:
        password = target.password
        if target.password_secret:
            password = metric_access.password(runtimes.client_for(self.cluster), self.home, *target.password_secret)
        credentials = Credentials(username=target.username, password=password, headers=target.headers)
        headers = credentials.request_headers()
        if service := target.service:  # One store behind it, such as Mimir, so any of its pods will do.
            if not (pods := self._pods(service)):
                raise Rejected(f"The Service {service.name} has no pods.")
            receiver = self._pod(min(pods, key=lambda pod: pod.problem), service, headers)
        else:
            sent = headers | remote_write.HEADERS
            receiver = Receiver("", partial(http.request, target.url, headers=sent, max_bytes=MAX_REPLY_BYTES))
        return replace(receiver, name=target.url, disk="", secrets=credentials.secrets())

    def _pods(self, service: ServiceUrl) -> list[TenantPod]:
        client = runtimes.client_for(self.cluster)
        return tenant_pods.behind_service(client, service.namespace, service.name, service.port)

    def _pod(self, pod: TenantPod, service: ServiceUrl, headers: Mapping[str, str]) -> Receiver:
        if pod.problem:
            return Receiver(pod.name, problem=pod.problem)
        post: Callable[..., Reply]
        if self.cluster.prometheus_direct:
            host = f"{service.name}.{service.namespace}.svc"
            post = partial(http.request, pod.origin(service.scheme) + service.target, server_name=host)
        else:
            post = partial(
                runtimes.client_for(self.cluster).relay_post, pod.proxy_path(service.scheme) + service.target
            )
        post = partial(post, headers={**headers, **remote_write.HEADERS}, max_bytes=MAX_REPLY_BYTES)
        return Receiver(pod.name, post, disk=f"{pod.namespace}/{pod.disk}")
