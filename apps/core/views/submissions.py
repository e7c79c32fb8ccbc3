"""Making a double click or a reload harmless. The form holds a `{% submission_key %}`."""

from collections.abc import Callable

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
