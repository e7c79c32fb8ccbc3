"""Examining a cluster over the network, before any transaction registers it."""

from dataclasses import asdict, dataclass, field
from http import HTTPStatus

from django.core.exceptions import ValidationError
from django.utils import timezone

from apps.core.errors import Refusal
from apps.fleet import runtimes
from apps.fleet.models import Cluster
from apps.fleet.prometheus_credentials import Credentials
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
