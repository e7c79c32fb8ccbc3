"""What the pages under People share."""

from django.forms import BaseForm
from django.http import HttpResponse, QueryDict
from django.shortcuts import render
from django.views.decorators.http import require_http_methods

from apps.accounts.scopes import Scope
from apps.core.views.guards import SignedInRequest

shows_and_posts = require_http_methods(["GET", "HEAD", "POST"])


def posted(request: SignedInRequest) -> QueryDict | None:
    return request.POST if request.method == "POST" else None


def form_page(
    request: SignedInRequest, scope: Scope, form: BaseForm, *, title: str, button: str, hint: str = "", **more: object
) -> HttpResponse:
    context = {"scope": scope, "tab": "manage_people", "form": form, "title": title, "button": button, "hint": hint}
    return render(request, "people/form.html", context | more)


def confirm(
    request: SignedInRequest, scope: Scope, question: str, effect: str, button: str, **more: object
) -> HttpResponse:
    context = {"scope": scope, "question": question, "effect": effect, "button": button}
    return render(request, "people/confirm.html", context | more)
