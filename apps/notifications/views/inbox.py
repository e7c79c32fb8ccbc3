from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST, require_safe

from apps.core.views.guards import SignedInRequest, signed_in
from apps.core.views.paging import paginate
from apps.notifications import services


@signed_in
@require_safe
def inbox(request: SignedInRequest) -> HttpResponse:
    return render(request, "inbox.html", {"notifications": paginate(request, request.user.notifications.all())})


@signed_in
@require_POST
def mark_all_read(request: SignedInRequest) -> HttpResponse:
    services.mark_all_read(request.user)
    return redirect("inbox")
