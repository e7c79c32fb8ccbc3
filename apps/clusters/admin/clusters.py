from collections.abc import Callable
from functools import partial
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.core.exceptions import ValidationError
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import URLPattern, path, reverse
from django.utils import timezone
from django.utils.html import format_html, format_html_join

from apps.accounts.models import User
from apps.audit.admin import Fields, ServiceAdmin, actor_of, answer_of
from apps.clusters.admin import node_summary
from apps.clusters.services import deregistration, registration
from apps.core.errors import Refusal, describe
from apps.core.kept_secrets import KeptFileField, KeptPasswordField, KeptTextarea
from apps.core.plans import obstacle
from apps.core.wording import counted, format_duration
from apps.fleet.models import Cluster, MetricSource
from apps.fleet.prometheus_credentials import Credentials
from apps.fleet.services import clusters, operators, probing
from apps.metrics import services as metrics
from apps.runtimes.kubernetes.kubeconfig import MAX_KUBECONFIG_BYTES
from apps.runtimes.protocol import Verdict

_STATUS_FIELDS = [
    "id",
    "api_server",
    "health",
    "operator_seen_at",
    "gateway",
    "probed_at",
    "probe_results",
]
_METRIC_STATUS_FIELDS = ["metric_source", "metrics_checked_at", "metric_results"]


def _text_box(rows: int, widget: type[forms.Textarea] = forms.Textarea) -> forms.Textarea:
    return widget(attrs={"cols": 80, "rows": rows, "spellcheck": "false", "autocomplete": "off"})


class AccessForm(forms.Form):
    kubeconfig_file = KeptFileField(required=False, max_bytes=MAX_KUBECONFIG_BYTES)
    kubeconfig = KeptPasswordField(
        label="Or paste it",
        required=False,
        strip=False,
        widget=_text_box(6, KeptTextarea),
        help_text="The output of: kubectl config view --minify --flatten",
    )
    context = forms.CharField(required=False, max_length=253, help_text="If not the kubeconfig's current one.")
    server = forms.CharField(label="API server", required=False, max_length=500, help_text="If not the kubeconfig's.")

    def access(self) -> probing.Access:
        upload, pasted = self.cleaned_data["kubeconfig_file"], self.cleaned_data["kubeconfig"]
        if upload and pasted.strip():
            raise ValidationError("Upload a kubeconfig or paste one, not both.")
        kubeconfig = upload.read() if upload else pasted
        return probing.Access(kubeconfig, self.cleaned_data["context"], self.cleaned_data["server"])


class ReconnectionForm(AccessForm):
    def clean(self) -> None:
        answers = self.cleaned_data
        if not (self.errors or answers["kubeconfig_file"] or answers["kubeconfig"].strip() or answers["server"]):
            raise ValidationError("Give a kubeconfig, an API server or both.")


class CredentialsForm(forms.Form):
    prometheus_token = KeptPasswordField(required=False, help_text="A bearer token. Or else a username and a password.")
    prometheus_username = forms.CharField(required=False, widget=forms.TextInput(attrs={"autocomplete": "off"}))
    prometheus_password = KeptPasswordField(required=False, strip=False)
    prometheus_ca = forms.CharField(
        label="Prometheus CA", required=False, widget=_text_box(2), help_text="PEM, if it is a private one."
    )
    prometheus_headers = KeptPasswordField(
        required=False, widget=_text_box(2, KeptTextarea), help_text="One on each line, as in X-Scope-OrgID: campus"
    )


class ChangeForm(CredentialsForm, forms.ModelForm[Cluster]):
    forget_credentials = forms.BooleanField(required=False, label="Forget them")


class RegistrationForm(AccessForm, CredentialsForm, forms.ModelForm[Cluster]):
    field_order = ["name", *AccessForm.base_fields]

    class Meta:
        model = Cluster
        fields = ["name", *Cluster.SETTINGS]
        widgets = {"ingress_annotations": forms.Textarea(attrs={"rows": 2})}


def credentials_in(answers: Fields) -> Credentials | None:
    """Return None to keep those that are stored."""
    lines = [line.partition(":") for line in answers["prometheus_headers"].splitlines() if line.strip()]
    given = Credentials(
        **{name: answers[f"prometheus_{name}"] for name in ("token", "username", "password", "ca")},
        headers={name.strip(): value.strip() for name, _, value in lines},
    )
    return given if given or answers.get("forget_credentials") else None


def _list_of(checks: list[dict[str, str]]) -> str:
    return format_html_join("", "<div><b>{name}</b> ({verdict}): {message}</div>", checks)


class DeregistrationForm(forms.Form):
    erase_workspaces = forms.BooleanField(
        required=False, help_text="Of terminated sessions that could still be restored. Their owners are told."
    )
    erase_volumes = forms.BooleanField(
        required=False, help_text="Deleted ones that could still be restored. Their owners are told."
    )


@admin.register(Cluster)
class ClusterAdmin(ServiceAdmin[Cluster]):
    form = ChangeForm
    readonly_fields = [*_STATUS_FIELDS, *_METRIC_STATUS_FIELDS, "has_credentials", "its_nodes"]
    list_display = ["name_and_id", "nodes_button", "api_server", "session_domain", "health", "use"]
    search_fields = ["name", "=id"]
    actions = [
        "probe",
        "reconnect",
        "issue_operator_token",
        "issue_agent_token",
        "issue_gateway_token",
        "remove_gateway",
        "deregister",
    ]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Cluster]:
        return Cluster.objects.registered().with_counts()

    def get_urls(self) -> list[URLPattern]:
        view = self.admin_site.admin_view(self.nodes_view)
        return [path("<id:pk>/nodes/", view, name="fleet_cluster_nodes"), *super().get_urls()]

    def nodes_view(self, request: HttpRequest, pk: str) -> HttpResponse:
        return HttpResponse(node_summary.render(get_object_or_404(Cluster.objects.registered(), pk=pk)))

    def get_fieldsets(self, request: HttpRequest, obj: Cluster | None = None) -> list[Any]:
        status = (None, {"fields": ["name", *_STATUS_FIELDS]})
        names = Cluster.LOCAL_SETTINGS if obj and obj.is_local else Cluster.SETTINGS
        credentials = {
            "description": "They are never shown again. Whatever is given here replaces all that are stored.",
            "fields": ["has_credentials", *CredentialsForm.base_fields, "forget_credentials"],
        }
        return [
            status,
            (None, {"fields": ["its_nodes"]}),
            ("Settings", {"fields": [name for name in names if name not in Cluster.METRIC_SETTINGS]}),
            ("Metrics", {"fields": [*_METRIC_STATUS_FIELDS, *(n for n in names if n in Cluster.METRIC_SETTINGS)]}),
            ("Prometheus credentials", credentials),
        ]

    def has_delete_permission(self, request: HttpRequest, obj: Cluster | None = None) -> bool:
        return False  # It is deregistered instead.

    def add_view(self, request: HttpRequest, form_url: str = "", extra_context: object = None) -> HttpResponse:
        """Not the stock view, which would hold a transaction open while the cluster is probed."""
        form = RegistrationForm(answer_of(request), request.FILES or None)
        if form.is_valid():
            try:
                candidate = metrics.examine(form.instance, form.access(), credentials_in(form.cleaned_data))
                cluster = registration.register(candidate, actor=actor_of(request))
            except (Refusal, ValidationError) as error:
                form.add_error(None, describe(error))
            else:
                self.message_user(request, f"Registered {cluster}.", messages.SUCCESS)
                return redirect("admin:fleet_cluster_change", cluster.pk)
        return self.ask(request, "Register cluster", "The cluster is checked before it is accepted.", form)

    def update_row(self, row: Cluster, changes: Fields, form: Fields, actor: User) -> None:
        clusters.edit(row, changes, credentials=credentials_in(form), actor=actor)

    @admin.display(description="Cluster", ordering="name")
    def name_and_id(self, cluster: Cluster) -> str:
        return format_html("{}<br><small>{}</small>", cluster, cluster.pk)

    @admin.display(description="Nodes")
    def nodes_button(self, cluster: Any) -> str:
        part, label = reverse("admin:fleet_cluster_nodes", args=[cluster.pk]), counted(cluster.node_count, "node")
        return format_html('<button type="button" aria-expanded="false" data-opens="{}">{}</button>', part, label)

    @admin.display(description="Nodes")
    def its_nodes(self, cluster: Cluster) -> str:
        return node_summary.render(cluster)

    def use(self, cluster: Any) -> str:
        return f"{counted(cluster.gpu_count, 'card')}, {counted(cluster.running_count, 'running session')}"

    @admin.display(description="State", ordering="reported_at")
    def health(self, cluster: Cluster) -> str:
        notes = cluster.warnings
        if cluster.metric_source == MetricSource.NONE:
            notes.append("Metrics: idle reclamation of GPU sessions is off.")
        elif cluster.metric_warnings:
            notes.append("Metrics: some use cannot be measured.")
        warnings = format_html_join("", '<div class="warning-note">{}</div>', ([each] for each in notes))
        return format_html('{}<div class="quiet">{}</div>{}', cluster.state, cluster.last_report, warnings)

    def gateway(self, cluster: Cluster) -> str:
        if not cluster.has_own_gateway:
            return cluster.way_in
        seen_at = cluster.gateway_seen_at
        seen = f"was last seen {format_duration(timezone.now() - seen_at)} ago" if seen_at else "has not called yet"
        return f"{cluster.way_in} It {seen}."

    def probe_results(self, cluster: Cluster) -> str:
        return _list_of(cluster.checks)

    @admin.display(description="Results")
    def metric_results(self, cluster: Cluster) -> str:
        return _list_of(cluster.metric_checks) or "The sources are about to be checked."

    @admin.display(description="Stored")
    def has_credentials(self, cluster: Cluster) -> str:
        return "Yes" if cluster.has_prometheus_credentials else "No"

    @admin.action(description="Run the checks again")
    def probe(self, request: HttpRequest, rows: QuerySet[Cluster]) -> None:
        for cluster in rows:
            metrics.probe(cluster.pk)
            cluster.refresh_from_db()
            troubles = [each for each in [*cluster.checks, *cluster.metric_checks] if each["verdict"] != Verdict.OK]
            has_failed = any(each["verdict"] == Verdict.FAILED for each in troubles)
            level = messages.ERROR if has_failed else messages.WARNING if troubles else messages.SUCCESS
            found = " ".join(f"{each['name']}: {each['message']}" for each in troubles) or "Every check passed."
            self.message_user(request, f"Checked {cluster}. {found}", level)

    @admin.action(description="Replace the credential or the API server")
    def reconnect(self, request: HttpRequest, rows: QuerySet[Cluster]) -> HttpResponse | None:
        form = ReconnectionForm(answer_of(request), request.FILES or None)
        return self.confirm(
            request,
            rows,
            lambda cluster, actor, **_: clusters.edit(cluster, {}, form.access(), actor=actor),
            warning="Give either or both. They are accepted only if they lead to the same cluster.",
            done="Checked and saved",
            unchanged="That is its API server already.",
            form=form,
        )

    @admin.action(description="Make a token for its operator")
    def issue_operator_token(self, request: HttpRequest, rows: QuerySet[Cluster]) -> HttpResponse | None:
        return self._issue_tokens(request, rows, operators.issue_token)

    @admin.action(description="Make a token for its node agents")
    def issue_agent_token(self, request: HttpRequest, rows: QuerySet[Cluster]) -> HttpResponse | None:
        return self._issue_tokens(request, rows, operators.issue_agent_token)

    @admin.action(description="Make a token for its gateway")
    def issue_gateway_token(self, request: HttpRequest, rows: QuerySet[Cluster]) -> HttpResponse | None:
        also = " Its sessions cannot be opened until a gateway runs with the new one."
        return self._issue_tokens(request, rows, operators.issue_gateway_token, also)

    @admin.action(description="Do without its gateway")
    def remove_gateway(self, request: HttpRequest, rows: QuerySet[Cluster]) -> HttpResponse | None:
        warning = "Its token stops working, open connections close, and gShare's own gateway serves the sessions."
        return self.confirm(
            request,
            rows,
            operators.remove_gateway,
            warning=warning,
            done="Removed the gateway of",
            unchanged="It has none.",
        )

    def _issue_tokens(
        self, request: HttpRequest, rows: QuerySet[Cluster], service: Callable[..., str], also: str = ""
    ) -> HttpResponse | None:
        tokens = []

        def issue(cluster: Cluster, actor: User) -> None:
            tokens.append(f"{cluster} ({cluster.pk}): {service(cluster, actor=actor)}")

        question = self.confirm(
            request, rows, issue, warning=f"The token it has now stops working.{also}", done="Made one for"
        )
        # On a page of its own: a message would be kept in a cookie.
        return self.tell(request, "Copy it now. It is not shown again.", tokens) if tokens else question

    @admin.action(description="Deregister")
    def deregister(self, request: HttpRequest, rows: QuerySet[Cluster]) -> HttpResponse | None:
        lines = []

        def deregister(cluster: Cluster, **choices: Any) -> None:
            remains = deregistration.deregister(cluster, **choices)
            lines.extend([f"{cluster} is deregistered.", *remains.lines])

        warning = "Its nodes are retired, and the credential that attach_cluster made is revoked. History stays."
        for cluster in rows:
            warning += f" {obstacle(partial(deregistration.plan_erasing, cluster, workspaces=False, volumes=False))}"
        form = DeregistrationForm(answer_of(request))
        question = self.confirm(request, rows, deregister, warning=warning, done="Deregistered", form=form)
        return self.tell(request, "What remains", lines) if lines else question
