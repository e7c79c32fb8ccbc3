from django.urls import path

from apps.signin.views import mappings, offers, sso, totp

urlpatterns = [
    path("accounts/sso/", sso.start, name="sso_start"),
    path("accounts/sso/callback/", sso.callback, name="sso_callback"),
    path("accounts/sso/groups/", offers.offers, name="sso_offers"),
    path("accounts/sso/groups/<id:pk>/join/", offers.join, name="join_sso_offer"),
    path("accounts/code/", totp.ask_for_code, name="mfa_authenticate"),  # The name is allauth's.
    path("accounts/two-factor/", totp.overview, name="two_factor"),
    path("accounts/two-factor/set-up/", totp.enrol, name="enrol_totp"),
    path("accounts/two-factor/remove/", totp.remove, name="remove_totp"),
    path("accounts/two-factor/recovery-codes/", totp.recovery_codes, name="recovery_codes"),
    path("accounts/two-factor/recovery-codes/renew/", totp.renew_recovery_codes, name="renew_recovery_codes"),
    path("manage/<id:pk>/sso/", mappings.mappings, name="manage_sso"),
    path("manage/claim-mappings/<id:pk>/delete/", mappings.delete, name="delete_claim_mapping"),
]
