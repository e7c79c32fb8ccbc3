from django import forms
from django.conf import settings
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods

from apps.accounts import services, token_rules
from apps.accounts.models import ApiToken
from apps.audit.access import get_visible_or_404
from apps.core.limits import MAX_NAME_LENGTH
from apps.core.views.guards import SignedInRequest, signed_in
from apps.core.views.paging import paginate
from apps.core.views.refusals import refusal_as_form_error
from apps.core.views.submissions import create_once


class TokenForm(forms.Form):
    name = forms.CharField(max_length=MAX_NAME_LENGTH, help_text="What will use it, such as “laptop”.")
    days = forms.TypedChoiceField(
        label="Lifetime",
        coerce=int,
        choices=[(1, "1 day"), (7, "7 days"), (30, "30 days"), (90, "90 days"), (365, "1 year")],
        initial=services.DEFAULT_TOKEN_DAYS,
    )


@signed_in
@require_http_methods(["GET", "HEAD", "POST"])
def tokens(request: SignedInRequest) -> HttpResponse:
    """The secret goes out in the answer to the POST, because a redirect would need it kept somewhere."""
    form, secret = TokenForm(request.POST if request.method == "POST" else None), None
    if form.is_valid():
        with refusal_as_form_error(form):
            if (secret := _issue_once(request, form)) is None:
                news = "That token was already created, and is shown only once. If you missed it, revoke it."
                messages.info(request, news)
                return redirect("tokens")
    context = {
        "form": TokenForm() if secret else form,
        "secret": secret,
        "public_url": settings.PUBLIC_URL,
        "refused": token_rules.without_second_factor(request.user),
        "tokens": paginate(request, request.user.tokens.all()),
    }
    return render(request, "tokens/list.html", context)


@signed_in
@require_http_methods(["GET", "HEAD", "POST"])
def revoke_token(request: SignedInRequest, pk: str) -> HttpResponse:
    token = get_visible_or_404(request, ApiToken.objects.visible_to(request.user), pk)
    if request.method != "POST":
        return render(request, "tokens/revoke.html", {"token": token})
    services.revoke_token(token, actor=request.user)
    messages.success(request, f"“{token}” no longer works.")
    return redirect("tokens")


def _issue_once(request: SignedInRequest, form: TokenForm) -> str | None:
    """Return the secret, or None for a repeat: only the token's id is remembered."""
    secret = None

    def issue() -> str:
        nonlocal secret
        token, secret = services.issue_token_to_browser(request.user, **form.cleaned_data)
        return token.pk

    create_once(request, issue)
    return secret
