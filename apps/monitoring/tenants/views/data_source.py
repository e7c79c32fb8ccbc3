"""How to query a team's metrics from elsewhere, and the read-only tokens for that."""

from django import forms
from django.conf import settings
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render

from apps.accounts.models import Group
from apps.audit.access import get_visible_or_404
from apps.core.limits import MAX_NAME_LENGTH
from apps.core.views.guards import SignedInRequest, require_safe_or_post, signed_in
from apps.core.views.paging import paginate
from apps.core.views.refusals import refusal_as_form_error
from apps.core.views.submissions import issue_once
from apps.monitoring.tenants.api.gateway import PREFIX
from apps.monitoring.tenants.models import MetricsToken
from apps.monitoring.tenants.scopes import scope_of_group
from apps.monitoring.tenants.services import tokens


class TokenForm(forms.Form):
    name = forms.CharField(max_length=MAX_NAME_LENGTH, help_text="What will use it, such as “Grafana”.")
    days = forms.TypedChoiceField(
        label="Lifetime",
        coerce=int,
        choices=[(7, "7 days"), (30, "30 days"), (90, "90 days"), (365, "1 year")],
        initial=tokens.DEFAULT_DAYS,
    )


@signed_in
@require_safe_or_post
def data_source(request: SignedInRequest, pk: str) -> HttpResponse:
    """The secret goes out in the answer to the POST, because a redirect would need it kept somewhere."""
    group = get_visible_or_404(request, Group.objects.visible_to(request.user), pk)
    form, secret = TokenForm(), None
    if request.method == "POST":
        tokens.require_admin(request.user, group)
        form = TokenForm(request.POST)
    if form.is_valid():
        with refusal_as_form_error(form):
            secret = issue_once(request, lambda: tokens.issue(group, **form.cleaned_data, actor=request.user))
            if secret is None:
                return redirect("team_data_source", group.pk)
    context = {
        "group": group,
        "url": settings.PUBLIC_URL + PREFIX.rstrip("/"),
        "clusters": [(each.cluster, sorted(each.namespaces.items())) for each in scope_of_group(group).measured],
        "may_manage": request.user.administers(group),
        "tokens": paginate(request, MetricsToken.objects.visible_to(request.user).filter(group=group)),
        "form": TokenForm() if secret else form,
        "secret": secret,
    }
    return render(request, "teams/data_source.html", context)


@signed_in
@require_safe_or_post
def revoke_token(request: SignedInRequest, pk: str) -> HttpResponse:
    token = get_visible_or_404(request, MetricsToken.objects.visible_to(request.user), pk)
    if request.method != "POST":
        return render(request, "teams/revoke_token.html", {"token": token})
    tokens.revoke(token, actor=request.user)
    messages.success(request, f"“{token}” is revoked.")
    return redirect("team_data_source", token.group_id)
