from django import forms
from django.conf import settings
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render

from apps.accounts import services, token_rules
from apps.accounts.models import ApiToken
from apps.audit.access import get_visible_or_404
from apps.core.limits import MAX_NAME_LENGTH
from apps.core.views.guards import SignedInRequest, posted, require_safe_or_post, signed_in
from apps.core.views.paging import paginate
from apps.core.views.refusals import refusal_as_form_error
from apps.core.views.submissions import issue_once


class TokenForm(forms.Form):
    name = forms.CharField(max_length=MAX_NAME_LENGTH, help_text="What will use it, such as “laptop”.")
    days = forms.TypedChoiceField(
        label="Lifetime",
        coerce=int,
        choices=[(1, "1 day"), (7, "7 days"), (30, "30 days"), (90, "90 days"), (365, "1 year")],
        initial=services.DEFAULT_TOKEN_DAYS,
    )


@signed_in
@require_safe_or_post
def tokens(request: SignedInRequest) -> HttpResponse:
    """The secret goes out in the answer to the POST, because a redirect would need it kept somewhere."""
    form, secret = TokenForm(posted(request)), None
    if form.is_valid():
        with refusal_as_form_error(form):
            secret = issue_once(request, lambda: services.issue_token_to_browser(request.user, **form.cleaned_data))
            if secret is None:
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
@require_safe_or_post
def revoke_token(request: SignedInRequest, pk: str) -> HttpResponse:
    token = get_visible_or_404(request, ApiToken.objects.visible_to(request.user), pk)
    if request.method != "POST":
        return render(request, "tokens/revoke.html", {"token": token})
    services.revoke_token(token, actor=request.user)
    messages.success(request, f"“{token}” no longer works.")
    return redirect("tokens")
