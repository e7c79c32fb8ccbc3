from collections.abc import Collection
from datetime import timedelta
from typing import Self

from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.db.models import Q
from django.db.models.functions import Coalesce
from django.utils import timezone

from apps.accounts.models import NAMESPACE_PREFIX, Group, User
from apps.core.fields import id_field
from apps.core.ids import ID_LENGTH
from apps.core.limits import MAX_NAME_LENGTH
from apps.core.names import check_name_is_distinct
from apps.core.wording import format_age
from apps.fleet import local_sandbox, validators
from apps.runtimes.kubernetes.addresses import ServiceUrl
from apps.runtimes.kubernetes.config import SCRATCH_GIB
from apps.runtimes.origins import SessionDomain
from apps.runtimes.protocol import Check, Verdict

# Clusters report every 15 seconds, so anything shorter would mistake the gaps for silence.
SHORTEST_SILENCE = timedelta(seconds=20)
# After an outage, Kubernetes' controllers and then its kubelets each back off for up to a minute.
RECONNECTION = timedelta(minutes=3)
GATEWAY_SILENCE = timedelta(seconds=90)

_SHARED_ORIGIN = (
    "Under {domain}, one person's page can act as another person. Use a *.domain or ports on a second hostname, "
    "or accept that with allow_shared_origin."
)
_NO_DOMAIN = (
    "Sessions have no address. Set GSHARE_SESSION_DOMAIN to a wildcard such as *.gpu.example.org, or to ports on a "
    "second hostname of this server, such as sessions.example.org:20000-20999."
)


def stale_after() -> timedelta:
    return max(SHORTEST_SILENCE, timedelta(seconds=settings.NODE_STALE_SECONDS))


def _object_name(help_text: str) -> "models.CharField[str, str]":
    return models.CharField(max_length=253, blank=True, validators=[validators.object_name], help_text=help_text)


def _warnings_among(checks: list[dict[str, str]]) -> list[str]:
    return [f"{check['name']}: {check['message']}" for check in checks if check["verdict"] == Verdict.WARNING]


class MetricSource(models.TextChoices):
    """What measures a cluster's cards."""

    UNKNOWN = "unknown", "Not known yet"
    PROMETHEUS = "prometheus", "Prometheus"
    HAMI = "hami", "HAMi's monitor"
    NVML = "nvml", "This machine"
    NONE = "none", "None"


class ClusterQuerySet(models.QuerySet["Cluster"]):
    def visible_to(self, user: User) -> Self:
        clusters = self.registered()
        return clusters if user.is_super_admin else self.filter(pk__in=[c.pk for c in clusters if c.is_open_to(user)])

    def registered(self) -> Self:
        return self.filter(retired_at=None)

    def with_counts(self) -> Self:
        """Subqueries, because joins would multiply nodes by cards by runs."""

        def count(path: str, **conditions: object) -> Coalesce:
            rows = Cluster.objects.filter(pk=models.OuterRef("pk"), **conditions).order_by()
            return Coalesce(models.Subquery(rows.annotate(n=models.Count(path)).values("n")), 0)

        return self.annotate(
            node_count=count("nodes", nodes__present=True),
            gpu_count=count("nodes__devices", nodes__devices__present=True),
            running_count=count("sessions", sessions__state="running"),
        )


class Cluster(models.Model):
    class Kind(models.TextChoices):
        KUBERNETES = "kubernetes"
        LOCAL = "local"

    class Role(models.TextChoices):
        PRIMARY = "primary"
        STANDBY = "standby"

    class Scheme(models.TextChoices):
        HTTPS = "https", "https"
        HTTP = "http", "http"

    METRIC_SETTINGS = (
        *("hami_monitor_url", "prometheus_url", "prometheus_replicas", "prometheus_services"),
        *("prometheus_direct", "prometheus_matcher"),
    )
    # What `metric_checks` rest on.
    METRIC_INPUTS = (*METRIC_SETTINGS, "prometheus_credentials_reference", "kubeconfig_reference")
    # What an admin may set, besides the name.
    SETTINGS = (
        *("role", "node_selector", "namespace_prefix", "storage_class", "runtime_class"),
        *("allow_compute_bursts", "scratch_gib"),
        *("session_domain", "allow_shared_origin", "session_scheme", "tls_secret", "tls_issuer"),
        *("ingress_class", "ingress_namespace", "ingress_annotations"),
        *METRIC_SETTINGS,
    )
    LOCAL_SETTINGS = ("role", "allow_shared_origin", "prometheus_url", "prometheus_replicas", "prometheus_matcher")

    id = id_field("clu")
    name = models.CharField(max_length=MAX_NAME_LENGTH)
    kind = models.CharField(max_length=20, choices=Kind, default=Kind.KUBERNETES, editable=False)
    uid = models.CharField("UID", max_length=64, editable=False)
    simulated = models.BooleanField(default=False, editable=False)
    api_server = models.CharField("API server", max_length=500, blank=True, editable=False)
    kubeconfig_reference = models.CharField(max_length=ID_LENGTH, blank=True, editable=False)

    role = models.CharField(
        max_length=10, choices=Role, default=Role.PRIMARY, help_text="A standby takes what no primary can."
    )
    node_selector = models.CharField(
        max_length=1000,
        blank=True,
        validators=[validators.label_selector],
        help_text="Use only the nodes that have these labels, as in pilot=yes,zone=a.",
    )
    namespace_prefix = models.CharField(
        max_length=20,
        default=NAMESPACE_PREFIX,
        validators=[validators.namespace_prefix],
        help_text="For the namespaces of new workspaces.",
    )
    storage_class = _object_name("For new workspaces. Empty is the cluster's default.")
    runtime_class = _object_name("For GPU sessions. Set at registration if the cluster has one named nvidia.")
    allow_compute_bursts = models.BooleanField(
        default=False,
        db_default=False,
        help_text="Let a share use compute that its neighbours leave unused. Some HAMi releases then never limit it.",
    )
    scratch_gib = models.PositiveIntegerField(
        "scratch space (GiB)",
        default=SCRATCH_GIB,
        db_default=SCRATCH_GIB,
        validators=[MinValueValidator(1), MaxValueValidator(100_000)],
        help_text="How many GiB a session may write to its node's own disk, as in /tmp, before it is stopped.",
    )

    session_domain = models.CharField(
        max_length=200,
        blank=True,
        validators=[validators.session_domain],
        help_text="Leads to this cluster's gateway. *.domain gives each session its own host; a plain hostname puts "
        "sessions under paths. Empty has gShare's own gateway serve them, through the API server.",
    )
    allow_shared_origin = models.BooleanField(
        default=False,
        help_text="Accept that under paths, or on the console's hostname, one person's page can act as another person.",
    )
    session_scheme = models.CharField(max_length=5, choices=Scheme, default=Scheme.HTTPS)
    tls_secret = models.CharField(
        "TLS secret",
        max_length=320,
        blank=True,
        validators=[validators.namespaced_name],
        help_text="namespace/name of a certificate for the session domain. It is copied beside the gateway.",
    )
    tls_issuer = models.CharField(
        "TLS issuer",
        max_length=253,
        blank=True,
        validators=[validators.object_name],
        help_text="Or else a cert-manager ClusterIssuer.",
    )
    ingress_class = _object_name("Empty is the cluster's default.")
    ingress_namespace = _object_name("Where the ingress controller runs. Narrows who can reach the gateway.")
    ingress_annotations = models.JSONField(
        default=dict,
        blank=True,
        validators=[validators.annotations],
        help_text="A JSON object, added to the gateway's Ingress.",
    )

    hami_monitor_url = models.CharField(
        "HAMi monitor URL",
        max_length=500,
        blank=True,
        validators=[validators.url_for_each_node],
        help_text="Empty finds the monitor that HAMi's chart installs. Or give its Service, as in "
        "http://name.namespace.svc:31992, or an address with {node} for each node's name.",
    )
    prometheus_url = models.CharField(
        "Prometheus URL",
        max_length=500,
        blank=True,
        validators=[validators.url],
        help_text="Used in place of HAMi's monitor. A Service, as in http://prometheus.monitoring.svc:9090, is reached "
        "through the API server.",
    )
    prometheus_replicas = models.CharField(
        max_length=2000,
        blank=True,
        validators=[validators.urls],
        help_text="The URLs of other servers with the same series, with commas between. They stand in when it is down.",
    )
    prometheus_services = models.CharField(
        max_length=500,
        blank=True,
        validators=[validators.labelled_services],
        help_text="Where to discover replicas for teams’ queries: a namespace and its Services’ labels, as in "
        "monitoring/app=prometheus.",
    )
    prometheus_direct = models.BooleanField(
        default=False, help_text="Reach that Service without the API server, because gShare runs in this cluster."
    )
    prometheus_matcher = models.CharField(
        max_length=500,
        blank=True,
        validators=[validators.label_matchers],
        help_text='The labels of this cluster’s series, as in cluster="lab", if Prometheus has other clusters’ too.',
    )
    prometheus_credentials_reference = models.CharField(max_length=ID_LENGTH, blank=True, editable=False)
    metric_source = models.CharField(max_length=20, choices=MetricSource, default=MetricSource.UNKNOWN, editable=False)
    metric_checks = models.JSONField(default=list, blank=True, editable=False)
    metrics_checked_at = models.DateTimeField(null=True, blank=True, editable=False)

    created_at = models.DateTimeField(default=timezone.now, editable=False)
    retired_at = models.DateTimeField(null=True, blank=True, editable=False)
    reported_at = models.DateTimeField(null=True, blank=True, editable=False)
    reached_at = models.DateTimeField(null=True, blank=True, editable=False)  # By gShare, not by an operator.
    last_error = models.TextField(blank=True, editable=False)
    is_silent = models.BooleanField(default=False, editable=False)  # And the admins have been told.
    recovered_at = models.DateTimeField(null=True, blank=True, editable=False)
    checks = models.JSONField(default=list, blank=True, editable=False)  # Of the latest probe.
    probed_at = models.DateTimeField(null=True, blank=True, editable=False)
    route_verified = models.BooleanField(default=False, editable=False)
    route_problem = models.TextField(blank=True, editable=False)
    operator_token_digest = models.CharField(max_length=64, blank=True, editable=False)
    operator_seen_at = models.DateTimeField(null=True, blank=True, editable=False)
    agent_token_digest = models.CharField(max_length=64, blank=True, editable=False)
    gateway_token_digest = models.CharField(max_length=64, blank=True, db_default="", editable=False)
    gateway_seen_at = models.DateTimeField(null=True, blank=True, editable=False)

    objects = ClusterQuerySet.as_manager()

    class Meta:
        ordering = ["name"]
        constraints = [
            models.UniqueConstraint(fields=["uid"], condition=Q(retired_at=None), name="cluster_registered_once"),
            models.UniqueConstraint(
                fields=["name"],
                condition=Q(retired_at=None),
                name="cluster_name_unique",
                violation_error_message="Another cluster has this name.",
            ),
        ]

    def __str__(self) -> str:
        return self.name

    def validate_constraints(self, exclude: Collection[str] | None = None) -> None:
        """Not in `clean`, which a repeated request to register has to pass before it gets its first answer again."""
        if not self.retired_at:
            check_name_is_distinct(self, Cluster.objects.registered())
        super().validate_constraints(exclude)

    def clean(self) -> None:
        self.ingress_annotations = self.ingress_annotations or {}
        if self.tls_secret and self.tls_issuer:
            raise ValidationError("Give a TLS secret or a TLS issuer, not both.")
        if self.session_domain and not (self.session_domain.startswith("*.") or self.allow_shared_origin):
            raise ValidationError({"session_domain": _SHARED_ORIGIN.format(domain=self.session_domain)})
        if self.prometheus_replicas and not self.prometheus_url:
            raise ValidationError("Give the Prometheus URL that the replicas stand in for.")

    @property
    def is_local(self) -> bool:
        return self.kind == self.Kind.LOCAL

    @property
    def is_connected(self) -> bool:
        if self.last_error or self.reported_at is None:
            return False
        return timezone.now() - self.reported_at <= stale_after()

    @property
    def is_settled(self) -> bool:
        """Just after an API server is back, its nodes look dead only because they have not called in yet."""
        return self.recovered_at is None or timezone.now() - self.recovered_at > max(stale_after(), RECONNECTION)

    @property
    def state(self) -> str:
        if self.is_connected:
            failures = [check["message"] for check in self.checks if check["verdict"] == Verdict.FAILED]
            return " ".join(failures) or "connected"
        return self.last_error or "It has not reported lately."

    @property
    def last_report(self) -> str:
        if self.reported_at is None:
            return "It has not reported yet."
        return f"Its last report is {format_age(timezone.now() - self.reported_at)} old."

    @property
    def has_own_gateway(self) -> bool:
        """Otherwise the control plane's gateway serves its sessions."""
        return bool(self.session_domain and self.gateway_token_digest)

    @property
    def is_gateway_silent(self) -> bool:
        seen_at = self.gateway_seen_at
        return self.has_own_gateway and (seen_at is None or timezone.now() - seen_at > GATEWAY_SILENCE)

    @property
    def way_in(self) -> str:
        if self.origin_problem:
            return self.origin_problem
        gateway = "Its own gateway" if self.has_own_gateway else "gShare's own gateway"
        how = "" if self.has_own_gateway or self.is_local else ", through the API server"
        return f"{gateway} serves its sessions under {self.served_domain}{how}."

    @property
    def served_domain(self) -> SessionDomain | None:
        """Where browsers find its sessions."""
        if self.has_own_gateway:
            return SessionDomain.parse(self.session_domain, self.session_scheme)
        return settings.SESSION_DOMAIN

    @property
    def origin_problem(self) -> str:
        """Why it takes no sessions, since none could be opened safely."""
        if (domain := self.served_domain) is None:
            return _NO_DOMAIN
        is_refused = domain.is_weak_beside(settings.PUBLIC_URL) and not self.allow_shared_origin
        return _SHARED_ORIGIN.format(domain=domain) if is_refused else ""

    @property
    def warnings(self) -> list[str]:
        found = _warnings_among(self.checks)
        found += [f"{each.name}: {each.message}" for each in self.sandbox_checks if each.verdict is not Verdict.OK]
        if self.origin_problem:
            found.append(f"Session domain: the cluster takes no sessions yet. {self.origin_problem}")
        if self.session_domain and not self.has_own_gateway:
            found.append(
                "Session domain: it is unused until `gshare attach_cluster` installs a gateway there. "
                "With --no-operator or --no-gateway, it installs none."
            )
        if self.is_gateway_silent and self.gateway_seen_at:
            found.append("Gateway: it has not called lately, so sessions cannot be opened.")
        return [*found, f"Session domain: {self.route_problem}"] if self.route_problem else found

    @property
    def sandbox_checks(self) -> list[Check]:
        is_in_use = self.is_local and (self.simulated or settings.LOCAL_RUNTIME != "off")
        return local_sandbox.checks(is_demo=self.simulated) if is_in_use else []

    @property
    def metric_warnings(self) -> list[str]:
        return _warnings_among(self.metric_checks)

    @property
    def has_prometheus_credentials(self) -> bool:
        return bool(self.prometheus_credentials_reference)

    @property
    def prometheus_urls(self) -> list[str]:
        """In the order in which they are tried."""
        urls = (url.strip().rstrip("/") for url in [self.prometheus_url, *self.prometheus_replicas.split(",")])
        return list(dict.fromkeys(filter(None, urls)))

    @property
    def is_prometheus_proxied(self) -> bool:
        """Whether the API server stands before any of them."""
        is_discovered = bool(self.prometheus_services) and not self.prometheus_direct
        return is_discovered or any(map(self.proxied_service, self.prometheus_urls))

    def proxied_service(self, url: str) -> ServiceUrl | None:
        """The Service that one of `prometheus_urls` names, if that is reached through the API server."""
        return None if self.prometheus_direct else ServiceUrl.parse(url)

    def namespace_for(self, group: Group) -> str:
        return self.namespace_prefix + group.namespace.removeprefix(NAMESPACE_PREFIX)

    def is_open_to(self, user: User) -> bool:
        """Without a sandbox, the local runtime would give people all that the server's own user has."""
        if not self.is_local or self.simulated or local_sandbox.admits_members():
            return True
        return settings.LOCAL_RUNTIME != "off" and user.is_super_admin
