"""Adding a cluster: first `examine` it over the network, then `register` it in a transaction."""

from dataclasses import asdict, dataclass, field
from http import HTTPStatus

from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils import timezone

from apps.accounts.models import User
from apps.audit import services as audit
from apps.core import secret_store
from apps.core.errors import Refusal
from apps.fleet import prometheus_credentials, runtimes, shared_stores
from apps.fleet.models import Cluster
from apps.fleet.prometheus_credentials import Credentials
from apps.fleet.services import inventory, storage_classes
from apps.runtimes.kubernetes import kubeconfig as kubeconfigs
from apps.runtimes.protocol import Check, Rejected, Report, RuntimeFailure, Verdict
from apps.runtimes.volumes import StorageClassReport


class ProbeFailed(Refusal):
    code = "probe_failed"
    status = HTTPStatus.UNPROCESSABLE_ENTITY

    def __init__(self, failures: tuple[Check, ...]) -> None:
        super().__init__(
            " ".join(["The cluster cannot run sessions yet.", *(f"{c.name}: {c.message}" for c in failures)]),
            failed_checks=[{"name": check.name, "message": check.message} for check in failures],
        )


class AlreadyRegistered(Refusal):
    code = "already_registered"


@dataclass(frozen=True)
class Access:
    """How to reach a cluster, as an admin gave it."""

    kubeconfig: str | bytes = field(default="", repr=False)
    context: str = ""
    api_server: str = ""  # Instead of the kubeconfig's own.

    def rebuilt(self) -> kubeconfigs.Kubeconfig:
        try:
            return kubeconfigs.rebuild(self.kubeconfig, context=self.context, server=self.api_server)
        except Rejected as error:
            raise ValidationError({"kubeconfig": str(error)}) from None


@dataclass(frozen=True)
class Candidate:
    cluster: Cluster
    report: Report
    kubeconfig: str = field(repr=False)
    credentials: Credentials  # For its Prometheus.
    storage_classes: tuple[StorageClassReport, ...] = ()


def examine(cluster: Cluster, access: Access, credentials: Credentials | None = None) -> Candidate:
    """Probe the cluster that an unsaved row and a kubeconfig describe."""
    cluster.full_clean(validate_unique=False, validate_constraints=False)
    credentials = credentials or Credentials()
    credentials.validate_for(cluster)
    kubeconfig = access.rebuilt()
    try:
        runtime = runtimes.runtime_for(cluster, kubeconfig=kubeconfig.text)
        probe = runtime.probe()
        if probe.failures:
            raise ProbeFailed(probe.failures)
        report, classes = runtime.observe(), runtime.storage_classes()
    except RuntimeFailure as error:
        raise ProbeFailed((Check("API server", Verdict.FAILED, str(error)),)) from None

    cluster.uid, cluster.api_server = probe.uid, kubeconfig.server
    if probe.has_nvidia_runtime_class:
        cluster.runtime_class = cluster.runtime_class or "nvidia"
    cluster.checks, cluster.probed_at = [asdict(check) for check in probe.checks], timezone.now()
    return Candidate(cluster, report, kubeconfig.text, credentials, classes)


@transaction.atomic
def register(candidate: Candidate, *, actor: User | None) -> Cluster:
    inventory.lock_fleet()
    cluster = candidate.cluster
    if known := Cluster.objects.registered().filter(uid=cluster.uid).first():
        raise AlreadyRegistered(f"This cluster is already registered, as “{known}”.", cluster=known.pk)
    shared_stores.check_told_apart(cluster, has_credentials=bool(candidate.credentials))
    cluster.full_clean()  # Before the secret is written, which no rollback would undo.
    cluster.kubeconfig_reference = secret_store.put(candidate.kubeconfig)
    cluster.prometheus_credentials_reference = prometheus_credentials.store(candidate.credentials)
    audit.create(cluster, actor=actor)
    inventory.take_in(cluster, candidate.report)
    storage_classes.take_in(cluster, candidate.storage_classes)
    return cluster


def register_local_runtime(*, simulated: bool) -> Cluster:
    """Make sure that this machine is a cluster, and take stock of it."""
    cluster = Cluster.objects.filter(kind=Cluster.Kind.LOCAL).first() or audit.create(
        Cluster(
            name="This machine (simulated cards)" if simulated else "This machine",
            kind=Cluster.Kind.LOCAL,
            uid="local",
            simulated=simulated,
            session_scheme=Cluster.Scheme.HTTP,
        ),
        actor=None,
    )
    inventory.take_in(cluster, runtimes.runtime_for(cluster).observe())
    storage_classes.discover(cluster.pk)
    return cluster
