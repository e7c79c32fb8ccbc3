from django.core.paginator import Paginator
from django.http import HttpResponse
from django.shortcuts import redirect, render

from apps.audit.access import get_administered, get_visible_or_404
from apps.core.views.guards import SignedInRequest, posted, require_safe_or_post, signed_in
from apps.core.views.refusals import refusal_as_form_error, refusal_as_message
from apps.people.imports.plan import Target
from apps.people.imports.rows import read_roster
from apps.people.models import Import
from apps.people.services import imports
from apps.people.views.forms import UploadForm, form_page

ROWS_PER_PAGE = 250


@signed_in
@require_safe_or_post
def upload(request: SignedInRequest, pk: str) -> HttpResponse:
    scope = get_administered(request, request.user, pk)
    form = UploadForm(scope, posted(request), request.FILES or None)
    if form.is_valid():
        answers = form.cleaned_data
        with refusal_as_form_error(form):
            roster = read_roster(answers["file"].read(), encoding=answers["encoding"], sheet=answers["sheet"])
            kept = imports.keep_upload(answers["file"].name, roster, Target(scope, request.user, form.expires_at))
            return redirect("import", kept.pk)
    hint = (
        "It needs a column headed email, and can have name, group, role and credits. "
        "Credits come from the group's wallet. You see a preview before anything changes."
    )
    return form_page(request, scope, form, title="Import people", button="Preview", hint=hint)


@signed_in
@require_safe_or_post
def review(request: SignedInRequest, pk: str) -> HttpResponse:
    kept = get_visible_or_404(request, Import.objects.visible_to(request.user), pk)
    if request.method == "POST":
        with refusal_as_message(request):
            if "encoding" in request.POST:
                imports.read_again(kept, request.POST["encoding"], actor=request.user)
            else:
                imports.apply_upload(kept, actor=request.user)
        return redirect("import", kept.pk)
    report = imports.report_of(kept, request.user)
    errors_first = sorted(report.results, key=lambda result: result.outcome != "error")
    page = Paginator(errors_first, ROWS_PER_PAGE).get_page(request.GET.get("page"))
    listing = {
        "page": page,
        "previous_url": page.has_previous() and f"?page={page.number - 1}",
        "next_url": page.has_next() and f"?page={page.number + 1}",
    }
    context = {"scope": kept.scope, "tab": "manage_people", "upload": kept, "report": report, "listing": listing}
    return render(request, "people/import.html", context | {"encodings": imports.encodings_of(kept)})
