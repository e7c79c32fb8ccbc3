from http import HTTPStatus

from allauth.account.utils import perform_login
from django import forms
from django.conf import settings
from django.contrib import messages
from django.contrib.auth.password_validation import validate_password
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from apps.accounts.models import User
from apps.accounts.services import token_digest
from apps.audit.access import get_visible_or_404
from apps.core.limits import MAX_NAME_LENGTH, MAX_PASSWORD_LENGTH
from apps.core.mail import has_mail_server
from apps.core.views.guards import SignedInRequest, posted, require_safe_or_post, signed_in
from apps.core.views.refusals import refusal_as_form_error, refusal_as_message
from apps.people import authority
from apps.people.models import Invitation
from apps.people.services import invitations

_DIGEST = "invitation_digest"
_NEW_PASSWORD = forms.PasswordInput(attrs={"autocomplete": "new-password"})


class AccountForm(forms.Form):
    name = forms.CharField(label="Your name", required=False, max_length=MAX_NAME_LENGTH)
    password = forms.CharField(strip=False, max_length=MAX_PASSWORD_LENGTH, widget=_NEW_PASSWORD)
    again = forms.CharField(label="Password again", strip=False, max_length=MAX_PASSWORD_LENGTH, widget=_NEW_PASSWORD)

    def clean_password(self) -> str:
        password: str = self.cleaned_data["password"]
        validate_password(password, User(email=self.initial["email"]))
        return password

    def clean(self) -> None:
        again = self.cleaned_data.pop("again", None)
        if not self.errors and again != self.cleaned_data["password"]:
            self.add_error("again", "The two passwords differ.")


@never_cache
@require_safe_or_post
def accept(request: HttpRequest, pk: str) -> HttpResponse:
    if key := request.GET.get("key"):
        # Out of the address at once, or it would travel in referrers and in the sign-in's way back.
        request.session[_DIGEST] = token_digest(key)
        return redirect("invitation", pk)
    invitation = Invitation.objects.usable().filter(pk=pk, digest=request.session.get(_DIGEST, "none")).first()
    if invitation is None:
        return render(request, "people/invitation.html", status=HTTPStatus.NOT_FOUND)
    account = User.objects.filter(email=invitation.email).first()
    visitor = request.user if isinstance(request.user, User) else None
    is_new = account is None or invitations.is_unclaimed(account)
    sets_password = is_new and not settings.SSO_ONLY
    data = posted(request)
    known = {"name": account.name if account else "", "email": invitation.email}
    form = (AccountForm if sets_password else forms.Form)(data, initial=known)
    may_accept = visitor == account if visitor else is_new
    if may_accept and form.is_valid():
        with refusal_as_form_error(form):
            user = invitations.accept(invitation, signed_in=visitor, **form.cleaned_data)
            messages.success(request, f"Welcome to {invitation.scope or 'gShare'}.")
            if not sets_password:
                return redirect("home" if visitor else "account_login")
            response: HttpResponse = perform_login(request, user)  # With every step that any sign-in has.
            return response
    return render(request, "people/invitation.html", {"invitation": invitation, "form": form, "may_accept": may_accept})


@signed_in
@require_POST
def resend(request: SignedInRequest, pk: str) -> HttpResponse:
    invitation = get_visible_or_404(request, Invitation.objects.visible_to(request.user), pk)
    with refusal_as_message(request):
        authority.check_may_grant(request.user, invitation.scope, invitation.role, invitation.membership_expires_at)
        invitations.resend(invitation, actor=request.user)
        if has_mail_server():
            messages.success(request, f"A new link is on its way to {invitation}.")
        else:
            messages.info(request, f"The invitation of {invitation} is renewed, but no mail was sent.")
    return _back(invitation)


@signed_in
@never_cache
@require_POST
def link(request: SignedInRequest, pk: str) -> HttpResponse:
    """The secret goes out in the answer to the POST, because a redirect would need it kept somewhere."""
    invitation = get_visible_or_404(request, Invitation.objects.visible_to(request.user), pk)
    back = _back(invitation)
    with refusal_as_message(request):
        context = {"invitation": invitation, "link": invitations.hand_over(invitation, actor=request.user)}
        return render(request, "people/link.html", context | {"way_back": back["Location"]})
    return back


@signed_in
@require_POST
def revoke(request: SignedInRequest, pk: str) -> HttpResponse:
    invitation = get_visible_or_404(request, Invitation.objects.visible_to(request.user), pk)
    invitations.revoke(invitation, actor=request.user)
    messages.success(request, f"The invitation of {invitation} no longer works.")
    return _back(invitation)


def _back(invitation: Invitation) -> HttpResponse:
    return redirect("manage_people", invitation.scope.pk) if invitation.scope else redirect("manage")
