"""The log of a group, of an organization or, without a `pk`, of the whole site."""

from datetime import date, datetime, time, timedelta, tzinfo
from typing import TYPE_CHECKING, Any

from django import forms
from django.core.exceptions import BadRequest
from django.core.validators import MaxValueValidator, MinValueValidator
from django.http import HttpResponse, HttpResponseBase
from django.shortcuts import render
from django.utils import timezone
from django.views.decorators.http import require_GET, require_safe

from apps.audit import export
from apps.audit.access import get_administered
from apps.audit.models import MAX_LABEL_LENGTH, AuditEntry, AuditEntryQuerySet
from apps.audit.reading import read
from apps.audit.reading.search import matching
from apps.core.errors import Forbidden
from apps.core.views.guards import SignedInRequest, signed_in
from apps.core.views.paging import paginate

if TYPE_CHECKING:
    from apps.accounts.scopes import Scope


def _day_field(label: str) -> forms.DateField:
    bounds = [MinValueValidator(date(2000, 1, 1)), MaxValueValidator(date(2999, 12, 31))]
    return forms.DateField(label=label, required=False, validators=bounds, widget=forms.DateInput({"type": "date"}))


def _text_field(hint: str, label: str | None = None) -> forms.CharField:
    return forms.CharField(label=label, required=False, max_length=MAX_LABEL_LENGTH, help_text=hint)


class FilterForm(forms.Form):
    q = _text_field("A name, an id, or words such as password.", label="Search")
    action = _text_field("Such as session.create, or just session.")
    actor = _text_field("Part of an email address, or an id.")
    target = _text_field("Part of a name, or an id.")
    first_day = _day_field("From")
    last_day = _day_field("To")

    def clean(self) -> None:
        first, last = self.cleaned_data.get("first_day"), self.cleaned_data.get("last_day")
        if first and last and last < first:
            self.add_error("last_day", "This is before the first day.")

    def filters(self, zone: tzinfo) -> dict[str, Any]:
        filters = dict(self.cleaned_data)
        first, last = filters.pop("first_day"), filters.pop("last_day")
        return filters | {
            "since": first and datetime.combine(first, time.min, zone),
            "until": last and datetime.combine(last + timedelta(days=1), time.min, zone),
        }


@signed_in
@require_safe
def audit_log(request: SignedInRequest, pk: str | None = None) -> HttpResponse:
    scope, entries, zone = _open(request, pk)
    form = FilterForm(request.GET)
    found = matching(entries, request.user, **form.filters(zone)) if form.is_valid() else entries.none()
    listing = paginate(request, found)
    with timezone.override(zone):
        readings = read(list(listing.page), request.user)
        context = {"scope": scope, "zone": zone, "form": form, "listing": listing, "readings": readings}
        return render(request, "audit/scope.html" if scope else "audit/site.html", context)


@signed_in
@require_GET
def download(request: SignedInRequest, pk: str | None = None) -> HttpResponseBase:
    scope, entries, zone = _open(request, pk)
    if not (form := FilterForm(request.GET)).is_valid():
        raise BadRequest
    filters = form.filters(zone)
    of, found = scope or request.user, matching(entries, request.user, **filters)
    return export.as_csv(found, of=of, filters=filters, zone=zone, actor=request.user)


def _open(request: SignedInRequest, pk: str | None) -> tuple["Scope | None", AuditEntryQuerySet, tzinfo]:
    visible = AuditEntry.objects.visible_to(request.user)
    if pk:
        scope = get_administered(request, request.user, pk)
        return scope, visible.within(scope), scope.zone
    if not request.user.is_super_admin:
        raise Forbidden("Only a super_admin can read the whole site's log.")
    return None, visible, timezone.get_default_timezone()
