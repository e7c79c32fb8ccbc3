"""What will be collected from a person, and what was. Staff see the same page about each submission."""

from django.http import HttpResponse, HttpResponseBase
from django.shortcuts import render
from django.views.decorators.http import require_GET, require_safe

from apps.audit.access import get_visible_or_404
from apps.core.views.guards import SignedInRequest, signed_in
from apps.core.views.paging import paginate
from apps.sessions.collecting.models import Collection, Submission
from apps.sessions.collecting.services import downloads

FILES_ON_A_PAGE = 100


@signed_in
@require_safe
def mine(request: SignedInRequest) -> HttpResponse:
    user = request.user
    upcoming = Collection.objects.visible_to(user).scheduled().select_related("group").order_by("due_at", "pk")
    own = Submission.objects.visible_to(user).filter(user=user).for_lists().order_by("-pk")
    context = {"upcoming": paginate(request, upcoming, "upcoming"), "submissions": paginate(request, own)}
    return render(request, "collecting/mine.html", context)


@signed_in
@require_safe
def submission(request: SignedInRequest, pk: str) -> HttpResponse:
    row = _visible(request, pk)
    context = {"submission": row, "files": paginate(request, sorted(row.files), size=FILES_ON_A_PAGE)}
    return render(request, "collecting/submission.html", context | {"collection": row.collection})


@signed_in
@require_GET
def download(request: SignedInRequest, pk: str) -> HttpResponseBase:
    return downloads.archive_of_one(_visible(request, pk), actor=request.user)


def _visible(request: SignedInRequest, pk: str) -> Submission:
    rows = Submission.objects.visible_to(request.user).select_related("user", "collection__group__organization")
    return get_visible_or_404(request, rows, pk)
