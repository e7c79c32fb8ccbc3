TABLE = """
route                                method  about           anon owner peer guest stranger group org  super
inbox                                GET     -               in   200   200  200   200      200   200  200
mark_all_read                        POST    -               in   302   302  302   302      302   302  302
api:notification-list                GET     -               401  200   200  200   200      200   200  200
api:notification-detail              GET     notification    401  200   404  404   404      404   404  200
"""
ADMIN_MODELS = {
    "notifications_notification": "",
}


def add_to(scene):
    pass
