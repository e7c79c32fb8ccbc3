"""The pages for a person's own variables, SSH keys and images. Their forms take secrets, and never show one again."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django import forms
from django.contrib import messages
from django.core.exceptions import ValidationError
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.debug import sensitive_post_parameters

from apps.audit.access import get_visible_or_404
from apps.catalog.models import AllowedRegistry, App, Image
from apps.catalog.services import RegistryLogin, own_images
from apps.core.edit_forms import keep_changes_of_others
from apps.core.limits import MAX_NAME_LENGTH, MAX_REGISTRY_LOGIN_LENGTH
from apps.core.text import decode
from apps.core.views.guards import SignedInRequest, posted, require_safe_or_post, signed_in
from apps.core.views.refusals import refusal_as_form_error, refusal_as_message
from apps.core.views.submissions import create_once
from apps.personal import public_keys
from apps.personal.models import SshKey, Variable
from apps.personal.services import ssh_keys, variables
from apps.personal.variable_names import is_well_formed

# A spelling checker may send the text to its maker.
VERBATIM = {"autocomplete": "off", "autocapitalize": "off", "spellcheck": "false"}


class ForgetfulTextarea(forms.Textarea):
    """Comes back empty with a refused form."""

    def format_value(self, value: Any) -> None:
        return None


class VariableNameInput(forms.TextInput):
    def format_value(self, value: Any) -> str | None:
        return value if value and is_well_formed(value) else None  # Or it may be a pasted `NAME=secret`.


class VariableForm(forms.Form):
    name = forms.CharField(
        widget=VariableNameInput({**VERBATIM, "placeholder": "HF_TOKEN"}),
        help_text="A name that you already have is replaced.",
    )
    value = forms.CharField(
        widget=ForgetfulTextarea({**VERBATIM, "rows": 3}),
        help_text=f"Never shown again. Up to {variables.MAX_VALUE_KIB} KiB, on any number of lines.",
    )
    hide_in_logs = forms.BooleanField(label="Hide it in logs", required=False, initial=True)

    def clean_value(self) -> str:
        return str(self.cleaned_data["value"]).replace("\r\n", "\n")  # Browsers send every line break as CRLF.


@sensitive_post_parameters()
@signed_in
@require_safe_or_post
def variable_list(request: SignedInRequest) -> HttpResponse:
    form = VariableForm(posted(request))
    if form.is_valid():
        with _refusals_beside_fields(form):
            variable = variables.set_variable(request.user, **form.cleaned_data)
            messages.success(request, f"{variable} is saved. Each session gets it at its next start.")
            return redirect("variables")
    return render(request, "personal/variables.html", {"form": form, "variables": request.user.variables.all()})


@signed_in
@require_safe_or_post
def delete_variable(request: SignedInRequest, pk: str) -> HttpResponse:
    variable = get_visible_or_404(request, Variable.objects.visible_to(request.user), pk)
    if request.method != "POST":
        return render(request, "personal/delete_variable.html", {"variable": variable})
    variables.delete_variable(variable, actor=request.user)
    messages.success(request, f"{variable} is deleted.")
    return redirect("variables")


class KeyNameInput(forms.TextInput):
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
        required=False, widget=KeyNameInput({"maxlength": MAX_NAME_LENGTH}), help_text="By default, the key's comment."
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
@require_safe_or_post
def ssh_key_list(request: SignedInRequest) -> HttpResponse:
    form = SshKeyForm(request.POST, request.FILES) if request.method == "POST" else SshKeyForm()
    if form.is_valid():
        with _refusals_beside_fields(form):
            key = ssh_keys.add_key(request.user, public_key=form.key_text(), name=form.cleaned_data["name"])
            messages.success(request, f"“{key}” is added.")
            return redirect("ssh_keys")
    return render(request, "personal/ssh_keys.html", {"form": form, "keys": request.user.ssh_keys.all()})


@signed_in
@require_safe_or_post
def delete_ssh_key(request: SignedInRequest, pk: str) -> HttpResponse:
    key = get_visible_or_404(request, SshKey.objects.visible_to(request.user), pk)
    if request.method != "POST":
        return render(request, "personal/delete_ssh_key.html", {"key": key})
    ssh_keys.delete_key(key, actor=request.user)
    messages.success(request, f"“{key}” is deleted.")
    return redirect("ssh_keys")


class ImageForm(forms.Form):
    name = forms.CharField(max_length=MAX_NAME_LENGTH)
    reference = forms.CharField(
        max_length=500, widget=forms.TextInput(VERBATIM), help_text="As you would give it to docker pull."
    )
    cuda_version = forms.CharField(
        label="CUDA version", required=False, help_text="Such as 12.4. It keeps the image off cards that it cannot use."
    )
    apps = forms.MultipleChoiceField(choices=App.choices, required=False, widget=forms.CheckboxSelectMultiple)
    registry_username = forms.CharField(
        required=False,
        max_length=MAX_REGISTRY_LOGIN_LENGTH,
        widget=forms.TextInput(VERBATIM),
        help_text="Only if the image is not public.",
    )
    registry_password = forms.CharField(
        label="Registry password or token",
        required=False,
        max_length=MAX_REGISTRY_LOGIN_LENGTH,
        widget=forms.PasswordInput({"autocomplete": "new-password"}),
        help_text="Never shown again. A token that can only pull is safest.",
    )
    forget_login = forms.BooleanField(required=False, label="Forget the stored login")

    def image_fields(self) -> dict[str, Any]:
        return {name: self.cleaned_data[name] for name in own_images.OWNERS_FIELDS}

    def login(self) -> RegistryLogin | None:
        login = RegistryLogin(self.cleaned_data["registry_username"], self.cleaned_data["registry_password"])
        return login if login.username or login.password or self.cleaned_data["forget_login"] else None


@sensitive_post_parameters()
@signed_in
@require_safe_or_post
def image_list(request: SignedInRequest) -> HttpResponse:
    user, form = request.user, ImageForm(posted(request))
    if form.is_valid():
        with _refusals_beside_fields(form):
            create_once(request, lambda: own_images.add(user, form.image_fields(), form.login()).pk)
            messages.success(request, f"“{form.cleaned_data['name']}” is added.")
            return redirect("own_images")
    context = {
        "form": form,
        "images": Image.objects.owned_by(user),
        "allowance": own_images.allowance_of(user),
        "registries": AllowedRegistry.objects.visible_to(user),
    }
    return render(request, "personal/images.html", context)


@sensitive_post_parameters()
@signed_in
@require_safe_or_post
def edit_own_image(request: SignedInRequest, pk: str) -> HttpResponse:
    image = _image(request, pk)
    initial = {name: getattr(image, name) for name in own_images.OWNERS_FIELDS}
    form = keep_changes_of_others(ImageForm(posted(request), initial=initial))
    if form.is_valid():
        with _refusals_beside_fields(form):
            saved = own_images.change(image, form.image_fields(), form.login(), actor=request.user)
            note = " It no longer has a login." if image.has_credentials and not saved.has_credentials else ""
            messages.success(request, f"“{saved}” is saved.{note}")
            return redirect("own_images")
    return render(request, "personal/edit_image.html", {"form": form, "image": image})


@signed_in
@require_safe_or_post
def delete_own_image(request: SignedInRequest, pk: str) -> HttpResponse:
    image = _image(request, pk)
    if request.method != "POST":
        return render(request, "personal/delete_image.html", {"image": image})
    with refusal_as_message(request):
        own_images.delete(image, actor=request.user)
        messages.success(request, f"“{image}” is deleted.")
    return redirect("own_images")


@contextmanager
def _refusals_beside_fields(form: forms.Form) -> Iterator[None]:
    with refusal_as_form_error(form):
        try:
            yield
        except ValidationError as error:
            if not (hasattr(error, "error_dict") and error.error_dict.keys() <= form.fields.keys()):
                raise
            form.add_error(None, error)


def _image(request: SignedInRequest, pk: str) -> Image:
    return get_visible_or_404(request, Image.objects.owned_by(request.user), pk)
