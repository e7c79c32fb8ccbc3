import base64
import time
from functools import partial, wraps

from allauth.account.stages import LoginStageController
from allauth.core import context as allauth_context
from allauth.mfa.adapter import get_adapter
from allauth.mfa.base.forms import AuthenticateForm
from allauth.mfa.models import Authenticator
from allauth.mfa.totp.internal.auth import generate_totp_secret
from django import forms
from django.contrib import messages
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_safe

from apps.accounts.token_rules import needs_second_factor
from apps.core import secret_store
from apps.core.addresses import client_network
from apps.core.views.guards import SignedInRequest, View, posted, require_safe_or_post, signed_in
from apps.core.views.refusals import refusal_as_form_error
from apps.core.wording import counted
from apps.signin.adapter import SIGNED_IN_AT
from apps.signin.models import AuthenticatorApp
from apps.signin.services import attempts, totp
from apps.signin.views.middleware import SHOWN_AUTHENTICATOR, demand_recent_sign_in

PENDING_SECRET = "gshare.pending_totp"  # noqa: S105 (a key in the browser's session)


def code_field(**attrs: object) -> forms.CharField:
    widget = forms.TextInput({"autocomplete": "one-time-code", "inputmode": "numeric", **attrs})
    return forms.CharField(max_length=20, widget=widget)


class EnrolForm(forms.Form):
    code = code_field()


class SignInForm(AuthenticateForm):  # type: ignore[misc]  # allauth has no types.
    """Takes a code of either kind, and limits the attempts."""

    code = code_field(autofocus=True)

    def clean_code(self) -> str:
        code: str = self.cleaned_data["code"]
        spend = partial(totp.spend_code, self.user, code)
        authenticator = attempts.try_code(spend, self.user, network=client_network(allauth_context.request))
        if authenticator is None:
            raise get_adapter().validation_error("incorrect_code")
        self.authenticator: Authenticator = authenticator
        return code


def recently_signed_in(view: View) -> View:
    @wraps(view)
    def guarded(request: SignedInRequest) -> HttpResponseBase:
        return demand_recent_sign_in(request, request.user) or view(request)

    return signed_in(guarded)


@never_cache
@sensitive_post_parameters()
@require_safe_or_post
def ask_for_code(request: HttpRequest) -> HttpResponse:
    """Where allauth pauses a sign-in. Its own view would load WebAuthn's libraries into every process."""
    stage = LoginStageController.enter(request, "mfa_authenticate")
    if stage is None:
        return redirect("account_login")
    user = stage.login.user
    app = AuthenticatorApp.objects.filter(user=user).first()
    if app is None or "cancel" in request.POST:
        stage.abort()  # Or the sign-in page would lead back here.
        return redirect("account_login")
    form = SignInForm(posted(request), user=user)
    with refusal_as_form_error(form):
        if form.is_valid():
            form.save()
            if form.authenticator.type == Authenticator.Type.RECOVERY_CODES:
                totp.note_recovery_code_used(user)
                messages.info(request, f"You have {counted(len(totp.recovery_codes_of(user)), 'recovery code')} left.")
            response: HttpResponse = stage.exit()
            request.session[SHOWN_AUTHENTICATOR] = app.pk
            return response
    return render(request, "signin/code.html", {"form": form})


@signed_in
@require_safe
def overview(request: SignedInRequest) -> HttpResponse:
    context = {
        "app": AuthenticatorApp.objects.filter(user=request.user).first(),
        "codes_left": len(totp.recovery_codes_of(request.user)),
        "is_required": needs_second_factor(request.user),
    }
    return render(request, "signin/two_factor.html", context)


@sensitive_post_parameters()
@recently_signed_in
@require_safe_or_post
def enrol(request: SignedInRequest) -> HttpResponse:
    is_enrolled = SHOWN_AUTHENTICATOR in request.session
    if PENDING_SECRET not in request.session:  # It is kept, so that a reload does not undo the scan.
        if is_enrolled and request.method == "POST":
            return redirect("recovery_codes")  # The form was sent twice.
        request.session[PENDING_SECRET] = secret_store.encrypt(generate_totp_secret())
    secret = secret_store.decrypt(request.session[PENDING_SECRET])
    form = EnrolForm(posted(request))
    if form.is_valid():
        try:
            app = totp.enrol(request.user, secret, form.cleaned_data["code"], sign_in=request.session.session_key or "")
        except ValidationError as error:
            form.add_error("code", error)
        else:
            del request.session[PENDING_SECRET]
            request.session.update({SHOWN_AUTHENTICATOR: app.pk, SIGNED_IN_AT: time.time()})
            messages.success(request, "Your authenticator app is set up.")
            return redirect("recovery_codes")
    picture = get_adapter().build_totp_svg(get_adapter().build_totp_url(request.user, secret))
    context = {
        "form": form,
        "secret": secret,
        "qr_code": base64.b64encode(picture.encode()).decode(),
        "is_enrolled": is_enrolled,
        "is_required": needs_second_factor(request.user),
    }
    return render(request, "signin/enrol.html", context)


@recently_signed_in
@require_safe
def recovery_codes(request: SignedInRequest) -> HttpResponse:
    if SHOWN_AUTHENTICATOR not in request.session:
        return redirect("two_factor")
    return render(request, "signin/recovery_codes.html", {"codes": totp.recovery_codes_of(request.user)})


@recently_signed_in
@require_safe_or_post
def renew_recovery_codes(request: SignedInRequest) -> HttpResponse:
    if request.method != "POST":
        return render(request, "signin/renew_recovery_codes.html")
    totp.renew_recovery_codes(request.user)
    return redirect("recovery_codes")


@recently_signed_in
@require_safe_or_post
def remove(request: SignedInRequest) -> HttpResponse:
    if request.method != "POST":
        return render(request, "signin/remove_totp.html")
    totp.remove(request.user, sign_in=request.session.session_key or "")
    request.session.pop(SHOWN_AUTHENTICATOR, None)
    messages.success(request, "Signing in no longer takes a code.")
    return redirect("two_factor")
