from apps.people.models import Departure, Import, ImportedCredit, ImportHabit, Invitation
from apps.people.services.invitations import invite

TABLE = """
route                                method  about           anon owner peer guest stranger group org  super
api:user-list                        GET     -               401  200   200  200   200      200   200  200
api:user-list                        POST    -               401  403   403  403   403      403   403  201
api:user-me                          GET     -               401  200   200  200   200      200   200  200
api:user-detail                      GET     user            401  200   404  404   404      200   200  200
api:user-detail                      PATCH   user            401  403   404  404   404      403   403  200
api:organization-list                GET     -               401  200   200  200   200      200   200  200
api:organization-list                POST    -               401  403   403  403   403      403   403  201
api:organization-detail              GET     organization    401  200   200  200   404      200   200  200
api:organization-detail              PATCH   organization    401  403   403  403   404      403   200  200
api:organization-detail              DELETE  organization    401  403   403  403   404      403   403  409
api:group-list                       GET     -               401  200   200  200   200      200   200  200
api:group-list                       POST    -               401  403   403  403   400      403   201  201
api:group-detail                     GET     group           401  200   200  200   404      200   200  200
api:group-detail                     PATCH   group           401  403   403  403   404      403   200  200
api:group-detail                     DELETE  group           401  403   403  403   404      403   409  409
api:membership-list                  GET     -               401  200   200  200   200      200   200  200
api:membership-list                  POST    -               401  403   403  403   400      201   201  201
api:membership-detail                GET     membership      401  200   404  404   404      200   200  200
api:membership-detail                PATCH   membership      401  403   404  404   404      200   200  200
api:membership-detail                DELETE  membership      401  204   404  404   404      204   204  204
api:membership-leave                 POST    membership      401  204   404  404   404      404   404  404
api:invitation-list                  GET     -               401  200   200  200   200      200   200  200
api:invitation-list                  POST    -               401  403   403  403   400      201   201  201
api:invitation-detail                GET     invitation      401  404   404  404   404      200   200  200
api:invitation-detail                DELETE  invitation      401  404   404  404   404      204   204  204
api:invitation-resend                POST    invitation      401  404   404  404   404      200   200  200
api:invitation-link                  POST    invitation      401  404   404  404   404      200   200  200
api:invitation-received              GET     -               401  200   200  200   200      200   200  200
api:invitation-accept                POST    invitation      401  404   404  404   404      404   404  404
api:invitation-decline               POST    invitation      401  404   404  404   404      404   404  404
api:import-list                      GET     -               401  200   200  200   200      200   200  200
api:import-list                      POST    -               401  403   403  403   415      415   415  415
api:import-detail                    GET     import          401  404   404  404   404      200   200  200
api:import-apply                     POST    import          401  404   404  404   404      200   200  200
invitation                           GET     invitation      404  404   404  404   404      404   404  404
accept_invitation                    POST    invitation      in   404   404  404   404      404   404  404
decline_invitation                   POST    invitation      in   404   404  404   404      404   404  404
invitation_link                      POST    invitation      in   404   404  404   404      200   200  200
my_groups                            GET     -               in   200   200  200   200      200   200  200
leave_group                          GET     membership      in   200   404  404   404      404   404  404
leave_group                          POST    membership      in   302   404  404   404      404   404  404
stay_in_group                        POST    membership      in   302   404  404   404      404   404  404
manage                               GET     -               in   200   200  200   200      302   302  200
manage_people                        GET     group           in   403   403  403   404      200   200  200
manage_people                        GET     organization    in   403   403  403   404      403   200  200
manage_sessions                      GET     group           in   403   403  403   404      200   200  200
manage_sessions                      GET     organization    in   403   403  403   404      403   200  200
add_person                           GET     group           in   403   403  403   404      200   200  200
add_person                           GET     organization    in   403   403  403   404      403   200  200
import_people                        GET     group           in   403   403  403   404      200   200  200
import                               GET     import          in   404   404  404   404      200   200  200
import                               POST    import          in   404   404  404   404      302   302  302
remove_people                        POST    group           in   403   403  403   404      302   302  302
edit_membership                      GET     membership      in   403   404  404   404      200   200  200
resend_invitation                    POST    invitation      in   404   404  404   404      302   302  302
revoke_invitation                    POST    invitation      in   404   404  404   404      302   302  302
disable_person                       GET     user            in   403   404  404   404      403   200  403
enable_person                        GET     user            in   403   404  404   404      403   200  403
new_group                            GET     organization    in   403   403  403   404      403   200  200
set_time_zone                        GET     organization    in   403   403  403   404      403   200  200
rename_group                         GET     group           in   403   403  403   404      403   200  200
delete_group                         POST    group           in   403   403  403   404      403   302  302
"""
ADMIN_MODELS = {
    "accounts_user": "add change",
    "accounts_organization": "add change delete",
    "accounts_group": "add change delete",
    "accounts_membership": "add change delete",
    "onboarding_invitation": "",
    "onboarding_departure": "",
    "onboarding_import": "",
    "onboarding_importedcredit": "",
    "onboarding_importhabit": "",
}


def add_to(scene):
    group, lead = scene.world.group, scene.people["group"]
    scene.add(
        invite(Invitation(email="invited@example.org", group=group), actor=lead),
        Import.objects.create(group=group, file_name="a.csv", rows=[{"number": 2, "email": "imported@example.org"}]),
        ImportHabit.objects.create(user=lead, shape="a", columns={}, roles={}),
        Departure.objects.create(user=scene.world.admin, group=group),
        ImportedCredit.objects.create(user=scene.owner, group=group, total_micros=1),
    )
    newcomer = {"email": "new@example.org", "group": group.pk}
    scene.bodies |= {
        "api:group-list": {"name": "new", "organization": group.organization_id},
        "api:membership-list": newcomer,
        "api:invitation-list": newcomer,
    }
