from allauth.account import urls as allauth
from allauth.account.views import password_reset_from_key
from django.urls import include, path, re_path

from apps.signin.views import mappings, sso, totp

# Named one by one: allauth has more, such as changing an address, which here is an admin's job.
_ALLAUTH_VIEWS = {
    "account_login",
    "account_logout",
    "account_inactive",
    "account_signup",
    "account_email_verification_sent",
    "account_confirm_email",
    "account_change_password",
    "account_set_password",
    "account_reset_password",
    "account_reset_password_done",
    "account_reset_password_from_key_done",
}
_allauth_urls = [
    *(url for url in allauth.urlpatterns if url.name in _ALLAUTH_VIEWS),
    # A reset link holds the person's id, whose underscore allauth's own route does not match.
    re_path(
        r"^password/reset/key/(?P<uidb36>[0-9A-Za-z_]+)-(?P<key>.+)/$",
        password_reset_from_key,
        name="account_reset_password_from_key",
    ),
]

urlpatterns = [
    path("accounts/sso/", sso.start, name="sso_start"),
    path("accounts/sso/callback/", sso.callback, name="sso_callback"),
    path("accounts/sso/groups/", sso.offers, name="sso_offers"),
    path("accounts/sso/groups/<id:pk>/join/", sso.join, name="join_sso_offer"),
    path("accounts/code/", totp.ask_for_code, name="mfa_authenticate"),  # The name is allauth's.
    path("accounts/two-factor/", totp.overview, name="two_factor"),
    path("accounts/two-factor/set-up/", totp.enrol, name="enrol_totp"),
    path("accounts/two-factor/remove/", totp.remove, name="remove_totp"),
    path("accounts/two-factor/recovery-codes/", totp.recovery_codes, name="recovery_codes"),
    path("accounts/two-factor/recovery-codes/renew/", totp.renew_recovery_codes, name="renew_recovery_codes"),
    path("manage/<id:pk>/sso/", mappings.mappings, name="manage_sso"),
    path("manage/claim-mappings/<id:pk>/delete/", mappings.delete, name="delete_claim_mapping"),
    path("accounts/", include(_allauth_urls)),
]
