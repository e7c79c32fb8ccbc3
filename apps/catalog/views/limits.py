"""The limits of a group or an organization: what applies, who set it, and the reader's own."""

from datetime import timedelta
from typing import Any, NamedTuple

from django.contrib import messages
from django.core.exceptions import ValidationError
from django.http import HttpResponse
from django.shortcuts import redirect, render

from apps.accounts.models import Organization, Role
from apps.audit.access import get_administered
from apps.catalog.measures import MEASURES
from apps.catalog.models import RESTRICTABLE, Restriction
from apps.catalog.policies import Layer, layers_over, strictest
from apps.catalog.services import restrictions
from apps.catalog.views.forms import LimitsForm
from apps.core.edit_forms import keep_changes_of_others
from apps.core.views.guards import SignedInRequest, posted, require_safe_or_post, signed_in
from apps.core.views.paging import paginate
from apps.core.wording import format_duration


class InForce(NamedTuple):
    label: str
    limit: str
    who: str
    note: str


@signed_in
@require_safe_or_post
def limits(request: SignedInRequest, pk: str) -> HttpResponse:
    scope = get_administered(request, request.user, pk)
    roles = restrictions.roles_of(request.user, scope)
    set_by = request.GET["as"] if request.GET.get("as") in (Role.ORG_ADMIN, Role.GROUP_ADMIN) else roles[0]
    restrictions.check_may_set(request.user, scope, set_by)
    own = scope.restrictions.filter(set_by=set_by).values(*RESTRICTABLE).first() or {}
    form = LimitsForm(posted(request), initial=dict(own), above=restrictions.layers_above(scope, set_by))
    if keep_changes_of_others(form).is_valid():
        try:
            if form.changes:
                restrictions.restrict(scope, set_by, form.changes, actor=request.user)
                messages.success(request, "Saved the limits.")
            else:
                messages.info(request, "Nothing was changed.")
            return redirect(request.get_full_path())
        except ValidationError as error:
            form.add_error(None, error)
    layers = layers_over(scope)
    context = {
        "scope": scope,
        "form": form,
        "as_leads": set_by == Role.GROUP_ADMIN,
        "other_role": next((role for role in roles if role != set_by), None),
        "in_force": [row for name in MEASURES if (row := _in_force(name, layers))],
    }
    if isinstance(scope, Organization):
        context |= _groups(request, scope, layers[-1].limits.max_organization_storage_gib)
    return render(request, "limits/page.html", context)


def _in_force(name: str, layers: list[Layer]) -> InForce | None:
    layer, measure = strictest(layers, name), MEASURES[name]
    if (bound := layer.bound(name)) is None:
        return None
    park_after, note = layers[-1].limits.park_after, ""
    if name == "idle_timeout_seconds" and timedelta() < park_after < timedelta(seconds=bound):
        note = (
            f"Where parking works, an idle GPU session is usually parked sooner, after {format_duration(park_after)}."
        )
    return InForce(measure.label, measure.spell(bound), layer.who, note)


def _groups(request: SignedInRequest, organization: Organization, quota_gib: int | None) -> dict[str, Any]:
    shares, groups = Restriction.objects.storage_shares(organization.pk), paginate(request, organization.all_groups())
    return {"groups": groups, "shares": shares, "shared_gib": sum(shares.values()), "quota_gib": quota_gib}
