"""The page that each of an admin's forms is shown on."""

from collections.abc import Callable
from typing import Any

from django.contrib import messages
from django.forms import Form
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods

from apps.accounts.scopes import Scope
from apps.core.views.guards import SignedInRequest
from apps.core.views.refusals import refusal_as_form_error
from apps.core.views.submissions import create_once

shows_a_form = require_http_methods(["GET", "HEAD", "POST"])


def submitted(request: SignedInRequest) -> Any:
    return request.POST if request.method == "POST" else None


def form_page(
    request: SignedInRequest, scope: Scope, template: str, form: Form, act: Callable[..., str], **context: object
) -> HttpResponse:
    """`act` takes the form's answers and says what it did. A form that is sent twice acts once."""
    if form.is_valid():
        with refusal_as_form_error(form):
            messages.success(request, create_once(request, lambda: act(**form.cleaned_data)))
            return redirect("manage_credits", scope.pk)
    return render(
        request, f"credits/{template}.html", {"scope": scope, "tab": "manage_credits", "form": form, **context}
    )
