from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_http_methods

from apps.audit.access import get_visible_or_404
from apps.catalog.models import AllowedRegistry, App, Image
from apps.catalog.services import RegistryLogin, own_images
from apps.core.edit_forms import keep_changes_of_others
from apps.core.limits import MAX_NAME_LENGTH, MAX_REGISTRY_LOGIN_LENGTH
from apps.core.views.guards import SignedInRequest, signed_in
from apps.core.views.refusals import refusal_as_message
from apps.core.views.submissions import create_once
from apps.personal.views.forms import VERBATIM, refusals_beside_fields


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
@require_http_methods(["GET", "HEAD", "POST"])
def image_list(request: SignedInRequest) -> HttpResponse:
    user, form = request.user, ImageForm(request.POST if request.method == "POST" else None)
    if form.is_valid():
        with refusals_beside_fields(form):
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
@require_http_methods(["GET", "HEAD", "POST"])
def edit_own_image(request: SignedInRequest, pk: str) -> HttpResponse:
    image = _image(request, pk)
    initial = {name: getattr(image, name) for name in own_images.OWNERS_FIELDS}
    form = keep_changes_of_others(ImageForm(request.POST if request.method == "POST" else None, initial=initial))
    if form.is_valid():
        with refusals_beside_fields(form):
            saved = own_images.change(image, form.image_fields(), form.login(), actor=request.user)
            note = " It no longer has a login." if image.has_credentials and not saved.has_credentials else ""
            messages.success(request, f"“{saved}” is saved.{note}")
            return redirect("own_images")
    return render(request, "personal/edit_image.html", {"form": form, "image": image})


@signed_in
@require_http_methods(["GET", "HEAD", "POST"])
def delete_own_image(request: SignedInRequest, pk: str) -> HttpResponse:
    image = _image(request, pk)
    if request.method != "POST":
        return render(request, "personal/delete_image.html", {"image": image})
    with refusal_as_message(request):
        own_images.delete(image, actor=request.user)
        messages.success(request, f"“{image}” is deleted.")
    return redirect("own_images")


def _image(request: SignedInRequest, pk: str) -> Image:
    return get_visible_or_404(request, Image.objects.owned_by(request.user), pk)
