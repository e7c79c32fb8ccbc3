"""An organization's pools, for its admins."""

from django.contrib import messages
from django.db.models import Count, Q
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_safe

from apps.accounts.models import Organization
from apps.audit.access import get_visible_or_404
from apps.clusters.services import passing_on
from apps.core.views.guards import SignedInRequest, require_safe_or_post, signed_in
from apps.core.views.paging import paginate
from apps.core.views.refusals import refusal_as_message
from apps.fleet.models import NodePool


@signed_in
@require_safe
def pools(request: SignedInRequest, pk: str) -> HttpResponse:
    organization = get_visible_or_404(request, Organization.objects.visible_to(request.user), pk)
    request.user.check_administers(organization)
    rows = NodePool.objects.filter(organization=organization).select_related("passed_to").order_by("name")
    rows = rows.annotate(
        node_count=Count("nodes", distinct=True),
        card_count=Count("nodes__devices", filter=Q(nodes__devices__present=True)),
    )
    context = {"scope": organization, "tab": "manage_limits", "groups": organization.all_groups().unarchived()}
    return render(request, "limits/pools.html", context | {"pools": paginate(request, rows)})


@signed_in
@require_safe_or_post
def pass_on(request: SignedInRequest, pk: str) -> HttpResponse:
    pool = get_visible_or_404(request, NodePool.objects.visible_to(request.user), pk)
    organization, group_id = passing_on.check_may_pass_on(request.user, pool), request.GET.get("group")
    group = get_visible_or_404(request, organization.all_groups().unarchived(), group_id) if group_id else None
    with refusal_as_message(request):
        if request.method != "POST":
            context = {"pool": pool, "group": group, "plan": passing_on.plan(pool, group)}
            return render(request, "limits/pass_on.html", context)
        passing_on.pass_on(pool, group, confirm=True, actor=request.user)
        messages.success(request, f"“{pool}” is for {group or 'all groups'}.")
    return redirect("manage_pools", organization.pk)
