"""A person's own volumes, and those of what an admin runs."""

from django.contrib import messages
from django.db.models import Q
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods

from apps.accounts.models import Group
from apps.audit.access import get_administered
from apps.core.views.guards import SignedInRequest, signed_in
from apps.core.views.paging import paginate
from apps.core.views.refusals import refusal_as_form_error
from apps.core.views.submissions import create_once
from apps.sessions.workspaces.views.forms import VolumeForm
from apps.storage import access, quotas
from apps.storage.models import PosixIdentity, Volume
from apps.storage.services import volumes


@signed_in
@require_http_methods(["GET", "HEAD", "POST"])
def mine(request: SignedInRequest) -> HttpResponse:
    user, groups = request.user, request.user.working_groups()
    form = VolumeForm(request.POST if request.method == "POST" else None, groups, user=user, personal=True)
    if created := _create(request, form, personal=True):
        return created
    writable: dict[str, bool] = {}
    for group in groups:
        writable |= {pk: may_write or writable.get(pk, False) for pk, may_write in access.rights(user, group).items()}
    rows = Volume.objects.with_related()
    context = {
        "form": form,
        "own": paginate(request, rows.kept().filter(owner=user)),
        "shared": paginate(request, rows.filter(pk__in=writable).exclude(owner=user), "shared"),
        "writable": writable,
        "use": quotas.use_of_person(user),
        "identity": PosixIdentity.objects.filter(user=user).first(),
        "may_create": bool(groups) or not user.memberships.filter(group__isnull=False).exists(),
    }
    return render(request, "volumes/mine.html", context)


@signed_in
@require_http_methods(["GET", "HEAD", "POST"])
def manage(request: SignedInRequest, pk: str) -> HttpResponse:
    scope = get_administered(request, request.user, pk)
    groups = scope.all_groups()
    form = VolumeForm(request.POST if request.method == "POST" else None, groups, user=request.user, personal=False)
    if created := _create(request, form, personal=False):
        return created
    organization_id = scope.organization_id if isinstance(scope, Group) else scope.pk
    is_granted = Q(grants__group__in=groups) | Q(grants__organization__in=[organization_id])
    rows = Volume.objects.with_related()
    granted = Volume.objects.live().filter(is_granted)
    context = {
        "scope": scope,
        "form": form,
        "common": paginate(request, rows.kept().filter(Q(group__in=groups, owner=None) | Q(pk__in=granted))),
        "personal": paginate(request, rows.kept().filter(group__in=groups).exclude(owner=None), "personal"),
        "use": quotas.use_of_group(scope) if isinstance(scope, Group) else None,
        "may_create": bool(form.first_groups),
    }
    return render(request, "volumes/manage.html", context)


def _create(request: SignedInRequest, form: VolumeForm, *, personal: bool) -> HttpResponse | None:
    def create() -> str:
        return volumes.create(**form.answers(), personal=personal, actor=request.user).pk

    if form.is_valid():
        with refusal_as_form_error(form):
            volume_id = create_once(request, create)
            messages.success(request, f"Created “{form.cleaned_data['name']}”.")
            return redirect("volume", volume_id)
    return None
