from typing import Any

from django import forms
from django.conf import settings
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse

from apps.accounts.models import GROUP_ROLES, Group, Role
from apps.accounts.scopes import Scope, within
from apps.audit.access import get_administered, get_visible_or_404
from apps.core.views.guards import SignedInRequest, posted, require_safe_or_post, signed_in
from apps.core.views.paging import paginate
from apps.core.views.refusals import refusal_as_form_error
from apps.core.views.submissions import create_once
from apps.signin.models import MAX_CLAIM_LENGTH, ClaimMapping
from apps.signin.services import mappings as services


class MappingForm(forms.Form):
    value = forms.CharField(
        label="Group at the provider",
        max_length=MAX_CLAIM_LENGTH,
        help_text=ClaimMapping._meta.get_field("value").help_text,
    )

    def __init__(self, data: Any, scope: Scope) -> None:
        super().__init__(data)
        self.scope = scope
        roles = GROUP_ROLES if isinstance(scope, Group) else [Role.ORG_ADMIN, *GROUP_ROLES]
        self.fields["role"] = forms.ChoiceField(choices=[(role, role.label) for role in roles], initial=Role.MEMBER)
        if not isinstance(scope, Group):
            self.fields["group"] = forms.ModelChoiceField(
                scope.all_groups().unarchived(),
                label="Group here",
                required=False,
                help_text="Leave it out for an org admin.",
            )

    def mapping(self) -> ClaimMapping:
        if isinstance(self.scope, Group):
            return ClaimMapping(**self.cleaned_data, group=self.scope)
        if (self.cleaned_data["role"] == Role.ORG_ADMIN) == bool(self.cleaned_data["group"]):
            raise forms.ValidationError("An org admin takes no group, and every other role takes one.")
        return ClaimMapping(**self.cleaned_data, organization=None if self.cleaned_data["group"] else self.scope)


@signed_in
@require_safe_or_post
def mappings(request: SignedInRequest, pk: str) -> HttpResponse:
    scope = get_administered(request, request.user, pk)
    if request.method == "POST":
        services.check_may_map(request.user, scope)
    form = MappingForm(posted(request), scope)
    if form.is_valid():
        with refusal_as_form_error(form):
            create_once(request, lambda: services.create(form.mapping(), actor=request.user).pk)
            messages.success(request, "The mapping is added. It applies to each person when they next sign in.")
            return redirect("manage_sso", pk)
    rows = ClaimMapping.objects.visible_to(request.user).filter(within(scope)).select_related("group", "organization")
    context = {
        "scope": scope,
        "form": form if services.may_map(request.user, scope) else None,
        "mappings": paginate(request, rows),
        "groups_claim": settings.OIDC_GROUPS_CLAIM,
    }
    return render(request, "signin/mappings.html", context)


@signed_in
@require_safe_or_post
def delete(request: SignedInRequest, pk: str) -> HttpResponse:
    mapping = get_visible_or_404(request, ClaimMapping.objects.visible_to(request.user), pk)
    services.check_may_map(request.user, mapping.scope)
    above = mapping.group and mapping.group.organization
    way_back = reverse("manage_sso", args=[above.pk if above and "from_above" in request.GET else mapping.scope.pk])
    if request.method != "POST":
        return render(request, "signin/delete_mapping.html", {"mapping": mapping, "way_back": way_back})
    services.delete(mapping, actor=request.user)
    messages.success(request, "The mapping is deleted.")
    return redirect(way_back)
