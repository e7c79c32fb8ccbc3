from typing import Any

from django import forms
from django.core.exceptions import ValidationError

from apps.core.kept_secrets import KeptFileField, KeptPasswordField
from apps.fleet.models import Cluster
from apps.monitoring.delivery import documents
from apps.monitoring.delivery.spec import MAX_PATTERNS
from apps.monitoring.tenants.series import DEFAULT_GPU_SET


def _code(rows: int) -> forms.Textarea:
    return forms.Textarea({"rows": rows, "spellcheck": "false", "autocapitalize": "off"})


class DeliveryForm(forms.Form):
    """Cleans to a `name`, a `document` and, unless there are no `clusters` to choose from, a `cluster`."""

    name = forms.CharField(max_length=253)

    def __init__(self, *args: Any, clusters: list[Cluster], **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if clusters:
            choices = Cluster.objects.filter(pk__in=[cluster.pk for cluster in clusters])
            self.fields["cluster"] = forms.ModelChoiceField(choices, empty_label=None)
            self.order_fields(["name", "cluster"])


class SimpleForm(DeliveryForm):
    metrics = forms.CharField(
        widget=_code(10),
        initial="\n".join(DEFAULT_GPU_SET),
        max_length=documents.MAX_DOCUMENT_BYTES,
        help_text=f"Up to {MAX_PATTERNS} lines, each a name, a regular expression or a selector. "
        "It starts as the default GPU set.",
    )
    destination = forms.CharField(
        label="Deliver to",
        max_length=500,
        help_text="Your Prometheus's Service, as in team-prometheus:9090, or a remote-write URL on an allowed host.",
    )
    username = forms.CharField(required=False, max_length=253, help_text="If the URL needs a login.")
    password = KeptPasswordField(required=False, strip=False)

    def clean(self) -> dict[str, Any]:
        answers = self.cleaned_data
        destination = answers.get("destination", "")
        login = {name: answers[name] for name in ("username", "password") if answers.get(name)}
        target: dict[str, Any]
        if "://" in destination:
            target = {"remoteWrite": {"url": destination, "basicAuth": login or None}}
        elif login:
            raise ValidationError({"username": "A login goes with a URL, not with a Service."})
        else:
            host, _, port = destination.partition(":")
            service, _, domain = host.partition(".")
            namespace = domain.partition(".")[0] or None
            target = {"prometheus": {"serviceName": service, "servicePort": port or None, "targetNamespace": namespace}}
        metrics = [line.strip() for line in answers.get("metrics", "").splitlines() if line.strip()]
        return answers | {"document": {"metrics": metrics, "remoteWrite": target}}


class YamlForm(DeliveryForm):
    name = forms.CharField(max_length=253, required=False, help_text="Empty is the name in the YAML.")
    yaml = forms.CharField(
        label="YAML", required=False, strip=False, widget=_code(16), help_text="A MetricAccess, or just its spec."
    )
    file = KeptFileField(label="Or a file", required=False, max_bytes=documents.MAX_DOCUMENT_BYTES)

    def clean(self) -> dict[str, Any]:
        answers = self.cleaned_data
        if self.errors:
            return answers
        file = answers["file"]
        try:
            name, document = documents.read(file.read() if file else answers["yaml"])
        except ValidationError as error:
            raise ValidationError({"file" if file else "yaml": error}) from None
        if not (name := answers["name"] or name):
            raise ValidationError({"name": "Give a name."})
        return answers | {"name": name, "document": document}
