"""The pass itself. It first finds every reason to refuse that it can, and only then changes anything."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

from django.utils import timezone

from apps.clusters.attach import credential, enrolment, gateway, manifests
from apps.clusters.attach.addons import Addon
from apps.clusters.attach.administrator import Administrator
from apps.clusters.attach.enrolment import Enrolment
from apps.clusters.attach.errors import CannotAttach
from apps.clusters.attach.programs import Installation
from apps.clusters.services import registration
from apps.core import secret_store
from apps.fleet.models import Cluster
from apps.fleet.services import operators, probing
from apps.fleet.services.operators import Program
from apps.fleet.services.probing import Access, ProbeFailed
from apps.runtimes.kubernetes import kubeconfig, objects
from apps.runtimes.kubernetes.client import Client
from apps.runtimes.kubernetes.objects import Json
from apps.runtimes.protocol import Check, Verdict

_PROBE_EVERY_SECONDS = 5


@dataclass(frozen=True)
class Request:
    administrator: Administrator
    enrolment: Enrolment
    api_server: str  # As gShare reaches it, if that is not the administrator's way.
    addons: tuple[Addon, ...]
    programs: tuple[Installation, ...]
    deploy: Path  # The folder of manifests.
    wait_seconds: int
    entrance: str = ""  # The gateway's. Empty keeps the one that it has.
    needs_gateway: bool = False  # Otherwise it is left out of a cluster that has no session domain.


class Attachment:
    def __init__(self, request: Request, say: Callable[[str], None]) -> None:
        self._request, self._say = request, say
        self._sign_in()
        self._known = enrolment.find_registered(self._client)
        self._enrolment = request.enrolment
        if not self._known:
            implied = {name: value for addon in request.addons for name, value in addon.cluster_settings.items()}
            self._enrolment = replace(self._enrolment, settings=implied | self._enrolment.settings)
        self._runtime_class = self._find_runtime_class()
        self._programs = list(filter(None, map(self._fitted, request.programs)))
        self._refuse_what_cannot_work()
        self._missing_addons = [addon for addon in request.addons if not addon.is_installed(request.administrator)]
        for addon in self._missing_addons:
            addon.check_chart(request.administrator)

    def preview(self) -> None:
        """Say what `carry_out` would do, and change nothing."""
        for addon in self._missing_addons:
            self._say(f"Would install {addon}")
        self._preview_manifests(credential.manifests_from(self._request.deploy))
        if known := self._known:
            for name, value in self._enrolment.changes_to(known).items():
                self._say(f"Would set {name} to {value}")
            token = credential.find_token(self._client)
            if not (token and enrolment.has_credential(known, self._access(token))):
                self._say("Would replace the stored credential")
        else:
            self._say(f"Would register {self._enrolment.name}")
        for program in self._programs:
            self._preview_manifests(program.manifests_from(self._request.deploy, known))
            if not (known and program.identity.is_current(self._client, known)):
                self._say(f"Would write Secret {program.identity.namespace}/{program.identity.name}")
            for leftover in program.leftovers(self._client):
                self._say(f"Would delete {manifests.describe(leftover)}")
        if not (known or self._missing_addons):
            self._try_checks()

    def carry_out(self) -> Cluster:
        for addon in self._missing_addons:
            addon.install(self._request.administrator, self._request.deploy, self._runtime_class)
            self._say(f"Installed {addon}")
            self._sign_in()  # A plugin's token may not have outlasted that.
        credential.drop_revoked_account(self._client)
        self._apply(credential.manifests_from(self._request.deploy))
        access = self._access(credential.await_token(self._client))
        cluster = self._update(self._known, access) if self._known else self._register(access)
        for program in self._programs:
            namespace, *_ = program.manifests_from(self._request.deploy, cluster)
            self._apply([namespace])
            if not program.identity.is_current(self._client, cluster):
                program.identity.settle(self._client, cluster)
                self._say(f"Wrote Secret {program.identity.namespace}/{program.identity.name}")
            program.prepare(self._client, cluster)
            self._apply(program.manifests_from(self._request.deploy, cluster))
            for leftover in program.leftovers(self._client):
                manifests.delete(self._client, leftover)
                self._say(f"Deleted {manifests.describe(leftover)}")
        if failures := [check for check in cluster.checks if check["verdict"] == Verdict.FAILED]:
            raise ProbeFailed(tuple(Check(check["name"], Verdict.FAILED, check["message"]) for check in failures))
        return cluster

    def await_programs(self, cluster: Cluster) -> None:
        installed, now = {each.program for each in self._programs}, timezone.now()
        deadline = time.monotonic() + self._request.wait_seconds
        if Program.OPERATOR in installed:
            self._await(cluster, Program.OPERATOR, now, deadline, "is registered and takes sessions")
        if Program.GATEWAY in installed:
            since = now - operators.GATEWAY_SEEN_RESOLUTION
            self._await(cluster, Program.GATEWAY, since, deadline, "is registered and its sessions cannot be opened")

    def _await(self, cluster: Cluster, program: Program, since: datetime, deadline: float, state: str) -> None:
        while not Cluster.objects.filter(pk=cluster.pk, **{f"{program}_seen_at__gte": since}).exists():
            if time.monotonic() > deadline:
                raise CannotAttach(
                    f"{cluster} {state}: its {program} has not reported. Look at `kubectl -n gshare-{program} "
                    "describe pods` and at its log. It must be able to pull its image and to reach --gshare-url."
                )
            time.sleep(0.5)
        self._say(f"The {program} reports")

    def _fitted(self, program: Installation) -> Installation | None:
        if program.program is not Program.GATEWAY:
            return replace(program, runtime_class=self._runtime_class)
        if (settings := self._enrolment.applied_to(self._known)).session_domain:
            entrance = self._request.entrance or gateway.present_entrance(self._client)
            return gateway.GatewayInstallation(**vars(program), entrance=entrance, settings=settings)
        if self._request.needs_gateway:
            raise CannotAttach("Give --session-domain, such as '*.gpu.example.org'. It must lead to this cluster.")
        return None

    def _sign_in(self) -> None:
        self._route = self._request.administrator.sign_in()
        self._client = Client(self._route)

    def _find_runtime_class(self) -> str:
        """The one that sessions will have. The GPU Operator does not make NVIDIA's runtime the nodes' default."""
        if named := self._enrolment.settings.get("runtime_class", self._known.runtime_class if self._known else ""):
            return str(named)
        return "nvidia" if self._client.find(objects.RUNTIME_CLASSES, "nvidia") else ""

    def _access(self, token: str) -> Access:
        # A cluster keeps its address, which an earlier --api-server may have given.
        server = self._request.api_server or (self._known.api_server if self._known else "")
        return Access(credential.with_token(self._route, token), api_server=server)

    def _refuse_what_cannot_work(self) -> None:
        if self._known and self._known.name != self._enrolment.name:
            raise registration.AlreadyRegistered(f"This cluster is already registered, as “{self._known}”.")
        self._enrolment.validate(self._known)
        self._access("unissued").rebuilt()
        # Run with another key than the control plane's, this would store a credential that only it could read.
        if other := Cluster.objects.registered().exclude(kubeconfig_reference="").first():
            secret_store.get(other.kubeconfig_reference)
        wanted = credential.manifests_from(self._request.deploy)
        for program in self._programs:
            program.refuse_what_cannot_work(self._client)
            wanted += program.manifests_from(self._request.deploy, self._known)
        for manifest in wanted:
            manifests.needed_change(self._client, manifest)

    def _register(self, access: Access) -> Cluster:
        # What was just installed takes a while to start, and HAMi longer still to list the cards.
        deadline = time.monotonic() + (self._request.wait_seconds if self._request.addons else 0)
        reported = ""
        while True:
            try:
                cluster = enrolment.register(self._enrolment, access)
            except ProbeFailed as failure:
                if time.monotonic() >= deadline:
                    raise
                if failure.message != reported:
                    self._say(f"Waiting. {failure.message}")
                    reported = failure.message
                time.sleep(_PROBE_EVERY_SECONDS)
            else:
                self._say(f"Registered {cluster} as {cluster.pk}")
                return cluster

    def _update(self, known: Cluster, access: Access) -> Cluster:
        cluster = enrolment.update(known, self._enrolment, access)
        for name, value in self._enrolment.changes_to(known).items():
            self._say(f"Set {name} to {value}")
        if cluster.kubeconfig_reference != known.kubeconfig_reference:
            self._say("Replaced the stored credential")
        return cluster

    def _try_checks(self) -> None:
        """With the administrator's rights, as gShare's own credential is not made yet."""
        access = Access(kubeconfig.write(self._route), api_server=self._request.api_server)
        has_gateway = any(each.program is Program.GATEWAY for each in self._programs)
        for warning in probing.examine(self._enrolment.draft(), access).cluster.warnings:
            if not (has_gateway and warning.startswith("Session domain:")):
                self._say(f"Warning. {warning}")

    def _preview_manifests(self, wanted: list[Json]) -> None:
        for manifest in wanted:
            if change := manifests.needed_change(self._client, manifest):
                self._say(f"Would {change} {manifests.describe(manifest)}")

    def _apply(self, wanted: list[Json]) -> None:
        for manifest in wanted:
            change = manifests.needed_change(self._client, manifest)
            manifests.apply(self._client, manifest)  # Even with no change, as that also drops fields no longer wanted.
            if change:
                self._say(f"{change.capitalize()}d {manifests.describe(manifest)}")
