from apps.signin.models import Attempt, AuthenticatorApp, ClaimedRole, ClaimMapping, Identity, MappedMembership

TABLE = """
route                                method  about           anon owner peer guest stranger group org  super
account_login                        GET     -               200  302   302  302   302      302   302  302
account_logout                       GET     -               in   200   200  200   200      200   200  200
account_inactive                     GET     -               200  200   200  200   200      200   200  200
account_signup                       GET     -               200  302   302  302   302      302   302  302
account_confirm_email                GET     key             200  200   200  200   200      200   200  200
account_email_verification_sent      GET     -               200  200   200  200   200      200   200  200
account_change_password              GET     -               in   200   200  200   200      200   200  200
account_set_password                 GET     -               in   302   302  302   302      302   302  302
account_reset_password               GET     -               200  200   200  200   200      200   200  200
account_reset_password_done          GET     -               200  200   200  200   200      200   200  200
account_reset_password_from_key      GET     reset           200  200   200  200   200      200   200  200
account_reset_password_from_key_done GET     -               200  200   200  200   200      200   200  200
sso_start                            POST    -               404  404   404  404   404      404   404  404
sso_callback                         GET     -               404  404   404  404   404      404   404  404
sso_offers                           GET     -               in   200   200  200   200      200   200  200
join_sso_offer                       POST    claimedrole     in   302   404  404   404      404   404  404
mfa_authenticate                     GET     -               in   in    in   in    in       in    in   in
two_factor                           GET     -               in   200   200  200   200      200   200  200
enrol_totp                           GET     -               in   200   200  200   200      200   200  200
remove_totp                          GET     -               in   200   200  200   200      200   200  200
recovery_codes                       GET     -               in   200   200  200   200      200   200  200
renew_recovery_codes                 GET     -               in   200   200  200   200      200   200  200
manage_sso                           GET     group           in   403   403  403   404      200   200  200
manage_sso                           POST    group           in   403   403  403   404      403   302  302
manage_sso                           GET     organization    in   403   403  403   404      403   200  200
delete_claim_mapping                 POST    claimmapping    in   404   404  404   404      403   302  302

api:claimmapping-list                GET     -               401  200   200  200   200      200   200  200
api:claimmapping-list                POST    -               401  403   403  403   400      403   201  201
api:claimmapping-detail              GET     claimmapping    401  404   404  404   404      200   200  200
api:claimmapping-detail              PATCH   claimmapping    401  404   404  404   404      403   200  200
api:claimmapping-detail              DELETE  claimmapping    401  404   404  404   404      403   204  204
"""
ADMIN_MODELS = {
    "signin_attempt": "",
    "signin_authenticatorapp": "",
    "signin_claimedrole": "",
    "signin_claimmapping": "add change delete",
    "signin_identity": "delete",
    "signin_mappedmembership": "delete",
}


def add_to(scene):
    group = scene.world.group
    federated = scene.world.person("federated", balance=0)
    scene.add(
        Attempt.objects.create(kind="password", network="192.0.2.1"),
        AuthenticatorApp.objects.create(user=federated, type="totp", data={}),
        ClaimMapping.objects.create(value="staff", group=group),
        ClaimedRole.objects.create(user=scene.people["owner"], group=group, value="staff", role="member"),
        Identity.objects.create(user=federated, issuer="https://id.example.org", subject="1"),
        MappedMembership.objects.create(membership=federated.memberships.get(), role="member"),
    )
    scene.bodies["manage_sso"] = {"value": "students", "role": "member"}
    scene.bodies["api:claimmapping-list"] = {"value": "students", "group": group.pk}
