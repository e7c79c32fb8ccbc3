from django.http import HttpResponse
from django.shortcuts import redirect, render

from apps.catalog.policies import limits_for
from apps.core.views.guards import SignedInRequest, require_safe_or_post, signed_in
from apps.core.views.paging import paginate
from apps.core.views.refusals import refusal_as_form_error
from apps.core.views.submissions import create_once
from apps.scheduling.placement import Place
from apps.scheduling.snapshot import WHOLE_CARD
from apps.sessions import admission
from apps.sessions.capacity import Fleet
from apps.sessions.models import Session
from apps.sessions.orders import NotOffered
from apps.sessions.services import jobs, lifecycle
from apps.sessions.session_templates import holding
from apps.sessions.session_templates.models import SessionTemplate
from apps.sessions.views.jobs import OptionalJobForm
from apps.sessions.views.order_form import OrderForm, options_over, suggested_answers


@signed_in
@require_safe_or_post
def new_session(request: SignedInRequest) -> HttpResponse:
    """A POST with `preview` only asks for the price."""
    try:
        if request.method != "POST":
            return _show(request)
        form, job_form = OrderForm(request.POST, user=request.user), OptionalJobForm(request.POST)
        if "preview" not in request.POST and form.is_valid() and job_form.is_valid():
            with refusal_as_form_error(form):
                page = "job" if job_form.is_wanted else "session"
                return redirect(page, create_once(request, lambda: _create(form.draft(), job_form)))
        return _show(request, form)
    except NotOffered as refusal:
        return render(request, "sessions/new.html", {"empty_catalog": refusal.message})


def _create(draft: Session, job_form: OptionalJobForm) -> str:
    if job_form.is_wanted:
        return jobs.submit_in_new_workspace(job_form.job(draft.name), draft).pk
    return lifecycle.create(draft).pk


def _show(request: SignedInRequest, form: OrderForm | None = None) -> HttpResponse:
    user, fleet = request.user, Fleet.load()
    capacity = fleet.availability_for(user)
    form = form or OrderForm(suggested_answers(user, capacity), user=user)
    context = {
        "form": form,
        "job_form": OptionalJobForm(request.POST),
        "capacity": capacity,
        "has_cluster": any(cluster.is_open_to(user) for cluster in fleet.clusters.values()),
    }
    if not request.htmx:
        context["templates"] = paginate(request, SessionTemplate.objects.offered_to(user).with_related(), size=5)
        context["is_held"] = holding.is_held_everywhere(user)
    if form.can_be_priced():
        context |= preview(form.draft(), fleet)
    return render(request, "sessions/new.html", context)


def preview(draft: Session, fleet: Fleet) -> dict[str, object]:
    card_memory_mib = min((offering.memory_mib for offering in draft.offerings), default=0)
    limits = limits_for(draft.owner, draft.group)
    return {
        "draft": draft,
        "quote": admission.quote(draft, fleet),
        "limits": limits,
        "over_limit": options_over(limits.max_gpu_milli),
        "gpu_memory_mib": card_memory_mib * draft.gpu_count * draft.gpu_memory_milli // WHOLE_CARD,
        "runs_locally": _runs_locally(draft, fleet),
    }


def _runs_locally(draft: Session, fleet: Fleet) -> bool:
    if draft.cluster:
        return draft.cluster.is_local
    if isinstance(place := fleet.decide(draft), Place):
        return fleet.clusters[fleet.machines[place.machine_id].cluster].is_local
    return all(cluster.is_local for cluster in fleet.clusters.values())
