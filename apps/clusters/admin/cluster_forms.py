from typing import Any

from django import forms
from django.core.exceptions import ValidationError

from apps.audit.admin.base import Fields
from apps.fleet.models import Cluster
from apps.fleet.prometheus_credentials import Credentials
from apps.fleet.services import probing
from apps.runtimes.kubernetes.kubeconfig import MAX_KUBECONFIG_BYTES


def _secret_text(rows: int) -> forms.Textarea:
    return forms.Textarea(attrs={"cols": 80, "rows": rows, "spellcheck": "false", "autocomplete": "off"})


def _password(label: str, **options: Any) -> forms.CharField:
    widget = forms.PasswordInput(attrs={"autocomplete": "new-password"})
    return forms.CharField(label=label, required=False, widget=widget, **options)


class AccessForm(forms.Form):
    kubeconfig_file = forms.FileField(required=False)
    kubeconfig = forms.CharField(
        label="Or paste it",
        required=False,
        strip=False,
        widget=_secret_text(rows=6),
        help_text="The output of: kubectl config view --minify --flatten",
    )
    context = forms.CharField(required=False, max_length=253, help_text="If not the kubeconfig's current one.")
    server = forms.CharField(label="API server", required=False, max_length=500, help_text="If not the kubeconfig's.")

    def access(self) -> probing.Access:
        upload, pasted = self.cleaned_data["kubeconfig_file"], self.cleaned_data["kubeconfig"]
        if upload and pasted.strip():
            raise ValidationError("Upload a kubeconfig or paste one, not both.")
        kubeconfig = upload.read(MAX_KUBECONFIG_BYTES + 1) if upload else pasted
        return probing.Access(kubeconfig, self.cleaned_data["context"], self.cleaned_data["server"])


class CredentialsForm(forms.Form):
    prometheus_token = _password("Prometheus token", help_text="A bearer token. Or else a username and a password.")
    prometheus_username = forms.CharField(required=False, widget=forms.TextInput(attrs={"autocomplete": "off"}))
    prometheus_password = _password("Prometheus password", strip=False)
    prometheus_ca = forms.CharField(
        label="Prometheus CA", required=False, widget=_secret_text(rows=2), help_text="PEM, if it is a private one."
    )
    prometheus_headers = forms.CharField(
        required=False, widget=_secret_text(rows=2), help_text="One on each line, as in X-Scope-OrgID: campus"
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
