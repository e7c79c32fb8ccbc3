from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_http_methods

from apps.audit.access import get_visible_or_404
from apps.core.views.guards import SignedInRequest, signed_in
from apps.personal.models import Variable
from apps.personal.services import variables as services
from apps.personal.variable_names import is_well_formed
from apps.personal.views.forms import VERBATIM, ForgetfulTextarea, refusals_beside_fields


class NameInput(forms.TextInput):
    def format_value(self, value: Any) -> str | None:
        return value if value and is_well_formed(value) else None  # Or it may be a pasted `NAME=secret`.


class VariableForm(forms.Form):
    name = forms.CharField(
        widget=NameInput({**VERBATIM, "placeholder": "HF_TOKEN"}), help_text="A name that you already have is replaced."
    )
    value = forms.CharField(
        widget=ForgetfulTextarea({**VERBATIM, "rows": 3}),
        help_text=f"Never shown again. Up to {services.MAX_VALUE_KIB} KiB, on any number of lines.",
    )
    hide_in_logs = forms.BooleanField(label="Hide it in logs", required=False, initial=True)

    def clean_value(self) -> str:
        return str(self.cleaned_data["value"]).replace("\r\n", "\n")  # Browsers send every line break as CRLF.


@sensitive_post_parameters()
@signed_in
@require_http_methods(["GET", "HEAD", "POST"])
def variables(request: SignedInRequest) -> HttpResponse:
    form = VariableForm(request.POST if request.method == "POST" else None)
    if form.is_valid():
        with refusals_beside_fields(form):
            variable = services.set_variable(request.user, **form.cleaned_data)
            messages.success(request, f"{variable} is saved. Each session gets it at its next start.")
            return redirect("variables")
    return render(request, "personal/variables.html", {"form": form, "variables": request.user.variables.all()})


@signed_in
@require_http_methods(["GET", "HEAD", "POST"])
def delete_variable(request: SignedInRequest, pk: str) -> HttpResponse:
    variable = get_visible_or_404(request, Variable.objects.visible_to(request.user), pk)
    if request.method != "POST":
        return render(request, "personal/delete_variable.html", {"variable": variable})
    services.delete_variable(variable, actor=request.user)
    messages.success(request, f"{variable} is deleted.")
    return redirect("variables")
