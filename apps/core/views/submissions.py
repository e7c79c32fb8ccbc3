"""Making a double click or a reload harmless. The form holds a `{% submission_key %}`."""

import hashlib
from collections.abc import Callable

from django.contrib import messages
from django.db.models import Model
from django.forms import BaseForm

from apps.core.errors import Refusal
from apps.core.idempotency import KeyReused, run_once
from apps.core.templatetags.ui import KEY_FIELD
from apps.core.views.guards import SignedInRequest


def create_once(request: SignedInRequest, create: Callable[[], str]) -> str:
    """Return the id that `create` returns, or the one it returned when this form was first sent."""
    answers = request.POST.dict()
    answers.pop("csrfmiddlewaretoken", None)
    if not (key := answers.pop(KEY_FIELD, "")):
        return create()
    try:
        return str(run_once(create, caller_id=request.user.pk, key=str(key), request=[request.path, answers]))
    except KeyReused:
        raise Refusal("You have already sent this form, with other answers. Send it again if you want both.") from None


def digest_of(form: BaseForm) -> str:
    """Of a valid form's answers. A button that carries it shows which answers the page's price was for."""
    answers = sorted((name, str(getattr(value, "pk", value))) for name, value in form.cleaned_data.items())
    return hashlib.sha256(repr(answers).encode()).hexdigest()[:16]


def issue_once(request: SignedInRequest, issue: Callable[[], tuple[Model, str]]) -> str | None:
    """Return the new token's secret. Only its id is remembered, so a repeat gets None, and a message that says why."""
    secret = None

    def create() -> str:
        nonlocal secret
        token, secret = issue()
        return str(token.pk)

    create_once(request, create)
    if secret is None:
        messages.info(request, "That token was already created, and is shown only once. If you missed it, revoke it.")
    return secret
