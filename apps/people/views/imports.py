from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render

from apps.audit.access import get_administered, get_visible_or_404
from apps.core.views.guards import SignedInRequest, posted, require_safe_or_post, signed_in
from apps.core.views.paging import paginate
from apps.core.views.refusals import refusal_as_form_error, refusal_as_message
from apps.core.views.ticks import ticked
from apps.people.imports.absent import find_absent
from apps.people.imports.plan import Target
from apps.people.models import Import
from apps.people.services import uploads
from apps.people.views.forms import form_page
from apps.people.views.import_forms import ReadingForm, UploadForm

ROWS_PER_PAGE = 250
_SHOWN_FIRST = {"error": 0, "removed": 1, "skipped": 2}


@signed_in
@require_safe_or_post
def upload(request: SignedInRequest, pk: str) -> HttpResponse:
    scope = get_administered(request, request.user, pk)
    form = UploadForm(scope, posted(request), request.FILES or None)
    if form.is_valid():
        file, target = form.cleaned_data["file"], Target(scope, request.user, form.expires_at)
        with refusal_as_form_error(form):
            return redirect(
                "import", uploads.keep(file.name, uploads.read(file.read(), form.choices, target), target).pk
            )
    hint = (
        "Take the list as your course system exports it. It needs only a column of email addresses. "
        "You see a preview, and can say what each column means, before anything changes."
    )
    return form_page(request, scope, form, title="Import people", button="Preview", hint=hint)


@signed_in
@require_safe_or_post
def review(request: SignedInRequest, pk: str) -> HttpResponse:
    kept = get_visible_or_404(request, Import.objects.visible_to(request.user), pk)
    form = ReadingForm(kept, request.POST if "reading" in request.POST else None)
    if request.method == "POST" and _act(request, kept, form):
        return redirect("import", kept.pk)
    report = uploads.report_of(kept, request.user)
    absent = find_absent(report.listed)
    results = sorted(report.results, key=lambda result: _SHOWN_FIRST.get(result.outcome, len(_SHOWN_FIRST)))
    context = {
        "scope": kept.scope,
        "tab": "manage_people",
        "upload": kept,
        "form": form,
        "report": report,
        "absent": absent,
        "can_apply": not report.problems and (report.changes_something or absent),
        "listing": paginate(request, results, size=ROWS_PER_PAGE),
    }
    return render(request, "people/import.html", context)


def _act(request: SignedInRequest, kept: Import, form: ReadingForm) -> bool:
    """Nothing is imported under choices whose preview has not been seen."""
    if "update" not in request.POST and not (form.is_bound and form.has_changed()):
        with refusal_as_message(request):
            uploads.apply(kept, remove=ticked(request, "remove"), actor=request.user)
        return True
    if form.is_valid():
        with refusal_as_form_error(form):
            uploads.read_again(kept, form.choices, actor=request.user)
            if "update" not in request.POST:
                messages.info(request, "You changed how the file is read, so nothing is imported yet. Check it again.")
            return True
    return False
