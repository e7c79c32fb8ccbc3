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
api:organization-detail              PATCH   organization    401  403   403  403   404      403   403  200
api:organization-detail              DELETE  organization    401  403   403  403   404      403   403  409
api:group-list                       GET     -               401  200   200  200   200      200   200  200
api:group-list                       POST    -               401  403   403  403   403      403   403  201
api:group-detail                     GET     group           401  200   200  200   404      200   200  200
api:group-detail                     PATCH   group           401  403   403  403   404      403   403  200
api:group-detail                     DELETE  group           401  403   403  403   404      403   403  409
api:membership-list                  GET     -               401  200   200  200   200      200   200  200
api:membership-list                  POST    -               401  403   403  403   403      403   403  201
api:membership-detail                GET     membership      401  200   404  404   404      200   200  200
api:membership-detail                PATCH   membership      401  403   404  404   404      403   403  200
api:membership-detail                DELETE  membership      401  403   404  404   404      403   403  204
"""
ADMIN_MODELS = {
    "accounts_user": "add change",
    "accounts_organization": "add change delete",
    "accounts_group": "add change delete",
    "accounts_membership": "add change delete",
}


def add_to(scene):
    pass
