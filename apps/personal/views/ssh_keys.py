from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_http_methods

from apps.audit.access import get_visible_or_404
from apps.core.limits import MAX_NAME_LENGTH
from apps.core.text import decode
from apps.core.views.guards import SignedInRequest, signed_in
from apps.personal import public_keys
from apps.personal.models import SshKey
from apps.personal.services import ssh_keys as services
from apps.personal.views.forms import VERBATIM, ForgetfulTextarea, refusals_beside_fields


class NameInput(forms.TextInput):
    def format_value(self, value: Any) -> str | None:
        return value if value and not public_keys.is_private(value) else None


class SshKeyForm(forms.Form):
    public_key = forms.CharField(
        required=False,
        widget=ForgetfulTextarea({**VERBATIM, "rows": 4, "placeholder": "ssh-ed25519 AAAA…"}),
        help_text="Paste what ~/.ssh/id_ed25519.pub holds. If you have none, ssh-keygen makes one.",
    )
    file = forms.FileField(label="Or upload the .pub file", required=False)
    name = forms.CharField(
        required=False, widget=NameInput({"maxlength": MAX_NAME_LENGTH}), help_text="By default, the key's comment."
    )

    def clean(self) -> None:
        pasted, file = self.cleaned_data.get("public_key"), self.cleaned_data.get("file")
        if not self.errors and bool(pasted) == bool(file):
            self.add_error("public_key", "Give only one of the two." if file else "Paste a key, or choose its file.")

    def key_text(self) -> str:
        file = self.cleaned_data["file"]
        return decode(file.read()) if file else str(self.cleaned_data["public_key"])


@sensitive_post_parameters()
@signed_in
@require_http_methods(["GET", "HEAD", "POST"])
def ssh_keys(request: SignedInRequest) -> HttpResponse:
    form = SshKeyForm(request.POST, request.FILES) if request.method == "POST" else SshKeyForm()
    if form.is_valid():
        with refusals_beside_fields(form):
            key = services.add_key(request.user, public_key=form.key_text(), name=form.cleaned_data["name"])
            messages.success(request, f"“{key}” is added.")
            return redirect("ssh_keys")
    return render(request, "personal/ssh_keys.html", {"form": form, "keys": request.user.ssh_keys.all()})


@signed_in
@require_http_methods(["GET", "HEAD", "POST"])
def delete_ssh_key(request: SignedInRequest, pk: str) -> HttpResponse:
    key = get_visible_or_404(request, SshKey.objects.visible_to(request.user), pk)
    if request.method != "POST":
        return render(request, "personal/delete_ssh_key.html", {"key": key})
    services.delete_key(key, actor=request.user)
    messages.success(request, f"“{key}” is deleted.")
    return redirect("ssh_keys")
