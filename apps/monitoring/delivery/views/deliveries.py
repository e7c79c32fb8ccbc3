from typing import Any

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_safe

from apps.accounts.models import Group
from apps.audit.access import get_visible_or_404
from apps.core.edit_forms import keep_changes_of_others
from apps.core.views.guards import SignedInRequest, require_safe_or_post, signed_in
from apps.core.views.refusals import refusal_as_form_error, refusal_as_message
from apps.core.views.submissions import create_once
from apps.metrics.errors import QueryError
from apps.monitoring.delivery import documents, tenancy
from apps.monitoring.delivery.models import AllowedHost, MetricAccess, State
from apps.monitoring.delivery.services import accesses
from apps.monitoring.delivery.status import NOT_LIFTED
from apps.monitoring.delivery.views.forms import DeliveryForm, SimpleForm, YamlForm
from apps.monitoring.tenants.series import DEFAULT_GPU_SET

_EXAMPLE = {
    "metrics": list(DEFAULT_GPU_SET),
    "remoteWrite": {"interval": "30s", "prometheus": {"serviceName": "team-prometheus", "servicePort": 9090}},
}


@signed_in
@require_safe
def deliveries(request: SignedInRequest, pk: str) -> HttpResponse:
    group = _group(request, pk)
    rows = list(group.metric_accesses.select_related("cluster").prefetch_related("cursors"))
    context = {
        "deliveries": rows,
        "may_manage": request.user.administers(group),
        "not_lifted": NOT_LIFTED,
        "refresh_seconds": 3 if any(row.state == State.PENDING for row in rows) else 15,
    }
    return _render(request, "list", group, context)


@signed_in
@require_safe
def metric_names(request: SignedInRequest, pk: str) -> HttpResponse:
    group, clusters = _group(request, pk), tenancy.measured_clusters(request.user)
    chosen = [cluster for cluster in clusters if cluster.pk == request.GET.get("cluster")] or clusters
    context: dict[str, Any] = {"clusters": clusters, "default_set": DEFAULT_GPU_SET}
    if chosen:
        context["cluster"] = chosen[0]
        try:
            context["names"] = tenancy.source_of_group(group, chosen[0]).names()
        except QueryError as error:
            context["problem"] = str(error)
    return _render(request, "names", group, context)


@signed_in
@require_safe_or_post
def new_delivery(request: SignedInRequest, pk: str) -> HttpResponse:
    accesses.require_manager(request.user, group := _group(request, pk))
    clusters, is_yaml = tenancy.measured_clusters(request.user), "yaml" in request.GET
    kind = YamlForm if is_yaml else SimpleForm
    form = kind(*_submitted(request), clusters=clusters, initial={"yaml": documents.write(_EXAMPLE)})

    def create() -> str:
        answers = form.cleaned_data
        return accesses.create(
            group, answers.get("cluster"), name=answers["name"], document=answers["document"], actor=request.user
        ).pk

    if form.is_valid():
        with refusal_as_form_error(form):
            create_once(request, create)
            return redirect("team_deliveries", group.pk)
    return _form_page(request, group, form, is_yaml=is_yaml, is_unmeasured=not clusters)


@signed_in
@require_safe_or_post
def edit_delivery(request: SignedInRequest, pk: str) -> HttpResponse:
    access = _delivery_to_change(request, pk)
    form = YamlForm(
        *_submitted(request), clusters=[], initial={"name": access.name, "yaml": documents.write(access.spec)}
    )
    keep_changes_of_others(form, replaced=["yaml"] if form["file"].data else [])
    if form.is_valid():
        with refusal_as_form_error(form):
            answers = form.cleaned_data
            accesses.change(access, name=answers["name"], document=answers["document"], actor=request.user)
            return redirect("team_deliveries", access.group_id)
    return _form_page(request, access.group, form, delivery=access)


@signed_in
@require_safe_or_post
def delete_delivery(request: SignedInRequest, pk: str) -> HttpResponse:
    access = _delivery_to_change(request, pk)
    if request.method != "POST":
        return render(request, "teams/deliveries/delete.html", {"delivery": access})
    with refusal_as_message(request):
        accesses.delete(access, actor=request.user)
        messages.success(request, f"“{access}” is deleted.")
    return redirect("team_deliveries", access.group_id)


def _group(request: SignedInRequest, pk: str) -> Group:
    return get_visible_or_404(request, Group.objects.visible_to(request.user), pk)


def _delivery_to_change(request: SignedInRequest, pk: str) -> MetricAccess:
    access = get_visible_or_404(request, MetricAccess.objects.visible_to(request.user), pk)
    accesses.require_manager(request.user, access.group)
    return access


def _submitted(request: SignedInRequest) -> tuple[Any, ...]:
    return (request.POST, request.FILES) if request.method == "POST" else ()


def _form_page(request: SignedInRequest, group: Group, form: DeliveryForm, **context: object) -> HttpResponse:
    return _render(request, "form", group, {"form": form, "hosts": AllowedHost.objects.open_to(group), **context})


def _render(request: SignedInRequest, page: str, group: Group, context: dict[str, Any]) -> HttpResponse:
    return render(request, f"teams/deliveries/{page}.html", {"group": group, "tab": "team_deliveries", **context})
