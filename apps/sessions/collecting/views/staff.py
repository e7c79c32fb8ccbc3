"""A group's collections, and one of them with each student's outcome."""

from django.conf import settings
from django.contrib import messages
from django.db.models import Case, When
from django.http import HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render
from django.views.decorators.http import require_GET, require_POST, require_safe

from apps.accounts.models import Group
from apps.audit.access import get_visible_or_404
from apps.core.disk_room import MIB
from apps.core.views.guards import SignedInRequest, posted, require_safe_or_post, signed_in
from apps.core.views.paging import paginate
from apps.core.views.refusals import refusal_as_form_error, refusal_as_message
from apps.core.views.submissions import create_once
from apps.sessions.collecting import roll
from apps.sessions.collecting.models import Collection, Outcome
from apps.sessions.collecting.services import collections, downloads
from apps.sessions.collecting.views.forms import CollectForm, TimeForm

PEOPLE_ON_A_PAGE = 200


@signed_in
@require_safe_or_post
def collected_work(request: SignedInRequest, pk: str) -> HttpResponse:
    group = get_visible_or_404(request, Group.objects.visible_to(request.user), pk)
    request.user.check_administers(group)
    if request.method != "POST" and not collections.is_staff(request.user, group):
        return render(request, "collecting/for_leads.html", {"scope": group})
    collections.check_is_staff(request.user, group)
    if (form := CollectForm(group, posted(request))).is_valid():
        with refusal_as_form_error(form):
            made = create_once(request, lambda: collections.collect(**form.cleaned_data, actor=request.user).pk)
            return redirect("collection", made)
    rows = Collection.objects.kept().filter(group=group).with_counts().order_by("-due_at", "-pk")
    context = {
        "scope": group,
        "form": form,
        "collections": paginate(request, rows),
        "stored_bytes": collections.stored_bytes(group),
        "group_bytes": settings.COLLECTED_MIB_PER_GROUP * MIB,
        "person_bytes": settings.COLLECTED_MIB_PER_PERSON * MIB,
        "days": settings.COLLECTED_WORK_DAYS,
    }
    return render(request, "collecting/list.html", context)


@signed_in
@require_safe_or_post
def detail(request: SignedInRequest, pk: str) -> HttpResponse:
    """Until it begins, its time can be changed here."""
    collection = _managed(request, pk)
    if (form := TimeForm(collection.group, posted(request), due_at=collection.due_at)).is_valid():
        with refusal_as_message(request):
            collections.move(collection, form.cleaned_data["due_at"], actor=request.user)
        return redirect(collection)
    context = {"scope": collection.group, "tab": "manage_collections", "collection": collection, "form": form}
    context |= _result(request, collection) if collection.began_at else _outlook(request, collection)
    return render(request, "collecting/detail.html", context)


@signed_in
@require_GET
def download(request: SignedInRequest, pk: str) -> HttpResponseBase:
    collection = _managed(request, pk)
    with refusal_as_message(request):
        return downloads.archive_of_all(collection, actor=request.user)
    return redirect(collection)


@signed_in
@require_safe
def download_list(request: SignedInRequest, pk: str) -> HttpResponseBase:
    collection = _managed(request, pk)
    with refusal_as_message(request):
        return downloads.list_of(collection)
    return redirect(collection)


@signed_in
@require_POST
def retry(request: SignedInRequest, pk: str) -> HttpResponse:
    collection = _managed(request, pk)
    with refusal_as_message(request):
        collections.try_again(collection, actor=request.user)
    return redirect(collection)


@signed_in
@require_safe_or_post
def delete(request: SignedInRequest, pk: str) -> HttpResponse:
    collection = _managed(request, pk)
    if request.method != "POST":
        return render(request, "collecting/delete.html", {"collection": collection})
    collections.delete(collection, actor=request.user)
    messages.success(request, f"{'Deleted' if collection.began_at else 'Called off'} the collection of “{collection}”.")
    return redirect("manage_collections", collection.group_id)


def _managed(request: SignedInRequest, pk: str) -> Collection:
    return get_visible_or_404(request, Collection.objects.managed_by(request.user).with_counts(), pk)


def _result(request: SignedInRequest, collection: Collection) -> dict[str, object]:
    """Whoever needs the lead's attention comes first."""
    counts, is_fine = collection.outcomes(), Case(When(outcome=Outcome.COLLECTED, then=1), default=0)
    rows = collection.submissions.for_lists().order_by(is_fine, "user__name", "user__email")
    return {
        "tally": [(outcome.label, counts[outcome]) for outcome in Outcome if counts[outcome]],
        "may_retry": bool(counts[Outcome.UNREADABLE]),
        "submissions": paginate(request, rows, size=PEOPLE_ON_A_PAGE),
    }


def _outlook(request: SignedInRequest, collection: Collection) -> dict[str, object]:
    """Whose session could not be read, were it collected now."""
    sources = roll.sources(collection)
    lacking = [(user, source) for user, source in sources.items() if isinstance(source, roll.NoSource)]
    lacking.sort(key=lambda pair: (pair[0].name, pair[0].email))
    ready = len(sources) - len(lacking)
    return {"lacking": paginate(request, lacking, size=PEOPLE_ON_A_PAGE), "ready": ready, "everyone": len(sources)}
