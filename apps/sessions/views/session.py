"""One session's page, and its buttons."""

from collections.abc import Callable

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.http import require_http_methods, require_POST, require_safe
from django_htmx.http import HttpResponseClientRedirect

from apps.audit.access import get_visible_or_404
from apps.catalog.models import App
from apps.core.views.guards import SignedInRequest, signed_in
from apps.core.views.paging import paginate
from apps.core.views.refusals import refusal_as_message
from apps.sessions.idle.outlook import outlook_of
from apps.sessions.models import Mount, Session, VolumePath
from apps.sessions.orders import Size
from apps.sessions.prospects import prospects_of
from apps.sessions.services import access, lifecycle
from apps.sessions.states import State
from apps.sessions.views import usage
from apps.sessions.views.order_form import hidden_form
from apps.sessions.workspaces import overview
from apps.sessions.workspaces.services import growth
from apps.storage.access import rights


@signed_in
@require_safe
def detail(request: SignedInRequest, pk: str) -> HttpResponse:
    session = _find(request, pk)
    context: dict[str, object] = {
        "session": session,
        "runs": paginate(request, session.runs.select_related("node", "offering"), "runs"),
        "timeline": paginate(request, session.timeline.all(), "timeline"),
        "volumes": _volumes_of(session),
        "outlook": outlook_of(session) if session.state == State.RUNNING else None,
        "full_volumes": [] if session.is_ended else overview.full_volumes_of(session, viewer=request.user),
        **usage.live_context(session),
    }
    if not request.htmx:  # The charts change only with each sweep, and have a slower timer of their own.
        context |= usage.charts_context(session)
    if session.state != State.TERMINATED:
        may_grow = session.owner_id == request.user.pk and growth.obstacle(session) is None
        context |= {"disk": overview.workspace_of(session), "may_grow": may_grow}
    if session.state == State.QUEUED:
        prospects = prospects_of(session, viewer=request.user)
        alternatives = [(other, hidden_form(Size.of(other))) for other in prospects.alternatives]
        context |= {"prospects": prospects, "alternatives": alternatives}
    return render(request, "sessions/detail.html", context)


@signed_in
@require_safe
def log(request: SignedInRequest, pk: str) -> HttpResponse:
    session = _find(request, pk)
    try:
        outcome = {"text": access.read_log(session, actor=request.user)}
    except access.ClusterUnavailable as refusal:
        outcome = {"problem": refusal.message}
    return render(request, "sessions/log.html", {"session": session, **outcome})


@signed_in
@require_POST
def connect(request: SignedInRequest, pk: str) -> HttpResponse:
    session = _find(request, pk)
    app = App(name) if (name := request.POST.get("app")) in App.values else None
    with refusal_as_message(request):
        return redirect(access.connect(session, actor=request.user, console=request.get_host(), app=app))
    return redirect(session)


@signed_in
@require_POST
def resume(request: SignedInRequest, pk: str) -> HttpResponse:
    return _ask(request, _find(request, pk), lifecycle.resume)


@signed_in
@require_http_methods(["GET", "HEAD", "POST"])
def pause(request: SignedInRequest, pk: str) -> HttpResponse:
    session = _find(request, pk)
    return _confirm_and_ask(request, session, lifecycle.pause, "sessions/pause.html", is_possible=session.can_pause)


@signed_in
@require_http_methods(["GET", "HEAD", "POST"])
def restart(request: SignedInRequest, pk: str) -> HttpResponse:
    session = _find(request, pk)
    lifecycle.require_owner(session, request.user, "restart")  # Before asking, not only after.
    is_running = session.state == State.RUNNING
    return _confirm_and_ask(request, session, lifecycle.restart, "sessions/restart.html", is_possible=is_running)


@signed_in
@require_http_methods(["GET", "HEAD", "POST"])
def terminate(request: SignedInRequest, pk: str) -> HttpResponse:
    session = _find(request, pk)
    template = "sessions/terminate.html"
    return _confirm_and_ask(request, session, lifecycle.terminate, template, is_possible=not session.is_ended)


def _volumes_of(session: Session) -> list[tuple[VolumePath, str]]:
    """The path of each, and what is there."""
    if not session.chosen_volumes:
        return []
    read_only = dict(Mount.objects.live().filter(run__session=session).values_list("volume", "read_only"))
    statuses = dict.fromkeys(rights(session.owner, session.group), "At its next start")
    statuses |= {volume.pk: "Deleted" for volume in session.chosen_volumes if volume.deleted_at}
    statuses |= {pk: "Read-only" if is_read_only else "Read-write" for pk, is_read_only in read_only.items()}
    return [(path, statuses.get(str(path.volume_id), "No longer shared")) for path in session.listed_paths]


def _find(request: SignedInRequest, pk: str) -> Session:
    return get_visible_or_404(request, Session.objects.visible_to(request.user).with_runs(), pk)


def _confirm_and_ask(
    request: SignedInRequest, session: Session, service: Callable[..., None], template: str, *, is_possible: bool
) -> HttpResponse:
    if request.method == "POST":
        return _ask(request, session, service)
    if not is_possible:  # The link was on a page that has gone stale.
        messages.info(request, f"“{session}” is {session.state} now.")
        url = session.get_absolute_url()
        return HttpResponseClientRedirect(url) if request.htmx else redirect(url)
    return render(request, template, {"session": session, "way_back": _way_back(request, session)})


def _ask(request: SignedInRequest, session: Session, service: Callable[..., None]) -> HttpResponse:
    with refusal_as_message(request):
        service(session, actor=request.user)
    return redirect(_way_back(request, session))


def _way_back(request: SignedInRequest, session: Session) -> str:
    path = request.GET.get("next", "")
    is_ours = path.startswith("/") and url_has_allowed_host_and_scheme(path, allowed_hosts=None)
    return path if is_ours else session.get_absolute_url()
