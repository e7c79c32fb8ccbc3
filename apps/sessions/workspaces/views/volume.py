"""The lists of a person's volumes and of what an admin runs, and one volume's page with its buttons."""

from functools import partial

from django.contrib import messages
from django.db.models import F, Q
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST, require_safe

from apps.accounts.models import Group, GroupQuerySet, User
from apps.audit.access import get_administered, get_visible_or_404
from apps.core.errors import Forbidden
from apps.core.plans import obstacle
from apps.core.views.guards import SignedInRequest, posted, require_safe_or_post, signed_in
from apps.core.views.paging import Listing, paginate
from apps.core.views.refusals import refusal_as_form_error, refusal_as_message
from apps.core.views.submissions import create_once
from apps.sessions.models import Mount, Session
from apps.sessions.workspaces import volume_paths, volume_plans
from apps.sessions.workspaces.views.forms import GrowForm, ShareForm, VolumeForm
from apps.storage import access, quotas
from apps.storage.models import PosixIdentity, Volume, VolumeShare
from apps.storage.services import sharing, volumes


@signed_in
@require_safe_or_post
def mine(request: SignedInRequest) -> HttpResponse:
    user, groups = request.user, request.user.working_groups()
    form = VolumeForm(posted(request), groups, user=user, personal=True)
    if created := _create(request, form, personal=True):
        return created
    writable: dict[str, bool] = {}
    for group in groups:
        writable |= {pk: may_write or writable.get(pk, False) for pk, may_write in access.rights(user, group).items()}
    rows = Volume.objects.with_related()
    own = paginate(request, rows.kept().filter(owner=user))
    context = {
        "form": form,
        "own": own,
        "restorable": _restorable(user, own),
        "shared": paginate(request, rows.filter(pk__in=writable).exclude(owner=user), "shared"),
        "writable": writable,
        "use": quotas.use_of_person(user),
        "identity": PosixIdentity.objects.filter(user=user).first(),
        "may_create": bool(groups) or not user.memberships.filter(group__isnull=False).exists(),
    }
    return render(request, "volumes/mine.html", context)


@signed_in
@require_safe_or_post
def manage(request: SignedInRequest, pk: str) -> HttpResponse:
    scope = get_administered(request, request.user, pk)
    groups = scope.all_groups()
    form = VolumeForm(posted(request), groups.unarchived(), user=request.user, personal=False)
    if created := _create(request, form, personal=False):
        return created
    organization_id = scope.organization_id if isinstance(scope, Group) else scope.pk
    is_granted = Q(grants__group__in=groups) | Q(grants__organization__in=[organization_id])
    rows = Volume.objects.with_related()
    granted = Volume.objects.live().filter(is_granted)
    common = paginate(request, rows.kept().filter(Q(group__in=groups, owner=None) | Q(pk__in=granted)))
    personal = paginate(request, rows.kept().filter(group__in=groups).exclude(owner=None), "personal")
    context = {
        "scope": scope,
        "form": form,
        "common": common,
        "personal": personal,
        "restorable": _restorable(request.user, common, personal),
        "use": quotas.use_of_group(scope) if isinstance(scope, Group) else None,
        "may_create": bool(form.first_groups),
    }
    return render(request, "volumes/manage.html", context)


def _restorable(user: User, *listings: Listing[Volume]) -> set[str]:
    """Those of one holder and size are asked about once."""
    alike: dict[object, list[Volume]] = {}
    for volume in (volume for listing in listings for volume in listing.page if volume.can_restore):
        alike.setdefault((volume.group_id, volume.owner_id, volume.size_gib or volume.pk), []).append(volume)
    allowed = (rows for rows in alike.values() if not obstacle(partial(volumes.check_restorable, rows[0], user)))
    return {volume.pk for rows in allowed for volume in rows}


def _create(request: SignedInRequest, form: VolumeForm, *, personal: bool) -> HttpResponse | None:
    def create() -> str:
        return volumes.create(**form.answers(), personal=personal, actor=request.user).pk

    if form.is_valid():
        with refusal_as_form_error(form):
            volume_id = create_once(request, create)
            messages.success(request, f"Created “{form.cleaned_data['name']}”.")
            return redirect("volume", volume_id)
    return None


@signed_in
@require_safe
def detail(request: SignedInRequest, pk: str) -> HttpResponse:
    return _show(request, _find(request, pk))


@signed_in
@require_POST
def share(request: SignedInRequest, pk: str) -> HttpResponse:
    volume = _find(request, pk)
    form = ShareForm(request.POST, _groups_to_share_in(volume, request.user))
    if not form.first_groups:
        raise Forbidden(f"You cannot share “{volume}”.")
    if form.is_valid():
        with refusal_as_form_error(form):
            sharing.share(volume, **form.answers(), actor=request.user)
            messages.success(request, f"Shared “{volume}”.")
            return redirect(volume)
    return _show(request, volume, share_form=form)


@signed_in
@require_safe_or_post
def unshare(request: SignedInRequest, pk: str) -> HttpResponse:
    row = get_visible_or_404(request, VolumeShare.objects.visible_to(request.user), pk)
    access.check_unshares(request.user, row.volume, row.group)
    if request.method != "POST":
        context = {"share": row, "plan": volume_plans.plan_unsharing(row), "way_back": row.volume.get_absolute_url()}
        return render(request, "volumes/unshare.html", context)
    sharing.unshare(row, actor=request.user)
    return redirect(row.volume)


@signed_in
@require_POST
def grow(request: SignedInRequest, pk: str) -> HttpResponse:
    volume, form = _find(request, pk), GrowForm(request.POST)
    access.check_manages(request.user, volume)
    if form.is_valid():
        with refusal_as_form_error(form):
            volumes.expand(volume, form.cleaned_data["size_gib"], actor=request.user)
            return redirect(volume)
    return _show(request, volume, grow_form=form)


@signed_in
@require_safe_or_post
def delete(request: SignedInRequest, pk: str) -> HttpResponse:
    volume = _find(request, pk)
    access.check_deletes(request.user, volume)
    with refusal_as_message(request):
        if request.method != "POST":
            context = {"volume": volume, "plan": volume_plans.plan_deletion(volume)}
            return render(request, "volumes/delete.html", context | {"way_back": volume.get_absolute_url()})
        volumes.delete(volume, actor=request.user)
        return redirect(_list_of(volume, request.user))
    return redirect(volume)


@signed_in
@require_POST
def restore(request: SignedInRequest, pk: str) -> HttpResponse:
    volume = _find(request, pk)
    with refusal_as_message(request):
        volumes.restore(volume, actor=request.user)
    return redirect(volume)


@signed_in
@require_safe_or_post
def erase(request: SignedInRequest, pk: str) -> HttpResponse:
    volume = _find(request, pk)
    access.check_erases(request.user, volume)
    if request.method != "POST":
        return render(request, "volumes/erase.html", {"volume": volume, "way_back": volume.get_absolute_url()})
    with refusal_as_message(request):
        volumes.erase(volume, actor=request.user)
        return redirect(_list_of(volume, request.user))
    return redirect(volume)


def _find(request: SignedInRequest, pk: str) -> Volume:
    return get_visible_or_404(request, Volume.objects.visible_to(request.user).with_related(), pk)


def _show(
    request: SignedInRequest, volume: Volume, share_form: ShareForm | None = None, grow_form: GrowForm | None = None
) -> HttpResponse:
    user = request.user
    shares = VolumeShare.objects.visible_to(user).filter(volume=volume).select_related("group", "user")
    everywhere, may_delete = Mount.objects.live().filter(volume=volume), access.may_delete(user, volume)
    mounts = everywhere.filter(run__session__in=Session.objects.visible_to(user))
    context = {
        "volume": volume,
        "folders": volume_paths.of_person(user).get(volume, {}),
        "way_back": _list_of(volume, user),
        "may_read": access.may_only_read(user, volume),
        "may_manage": access.may_manage(user, volume),
        "may_delete": may_delete,
        "why_not_delete": may_delete and obstacle(lambda: volumes.check_unmounted(volume)),
        "unseen_mounts": may_delete and everywhere.exclude(pk__in=mounts).count(),
        "may_erase": access.may_erase(user, volume),
        "why_not_restore": volume.can_restore and obstacle(lambda: volumes.check_restorable(volume, user)),
        "shares": paginate(request, shares.order_by("group__name", F("user__email").asc(nulls_first=True)), "shares"),
        "mounts": paginate(request, mounts.select_related("run__session__owner"), "mounts"),
        "share_form": share_form or ShareForm(None, _groups_to_share_in(volume, user)),
        "grow_form": grow_form or GrowForm(initial={"size_gib": volume.size_gib}),
    }
    return render(request, "volumes/detail.html", context)


def _groups_to_share_in(volume: Volume, user: User) -> GroupQuerySet:
    if not volume.is_registered:
        return Group.objects.filter(pk__in=[volume.group_id] if access.may_manage(user, volume) else [])
    groups = Group.objects.all() if user.is_super_admin else user.administered_groups()
    return groups.filter(
        Q(pk__in=volume.grants.values("group")) | Q(organization__in=volume.grants.values("organization"))
    )


def _list_of(volume: Volume, user: User) -> str:
    is_as_admin = volume.group_id and volume.owner_id != user.pk and access.may_delete(user, volume)
    return reverse("manage_volumes", args=[volume.group_id]) if is_as_admin else reverse("volumes")
