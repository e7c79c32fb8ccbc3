TABLE = """
route                                method  about           anon owner peer guest stranger group org  super
api:session-address                  GET     session         401  200   404  404   404      403   403  403
api:session-share                    POST    session         401  200   404  404   404      403   403  403
api:session-visits                   GET     session         401  200   404  404   404      200   200  200
api:session-visitors                 GET     session         401  200   404  404   404      200   200  200
api:sessionshare-list                GET     -               401  200   200  200   200      200   200  200
api:sessionshare-detail              GET     sessionshare    401  200   404  404   404      200   200  200
api:sessionshare-detail              DELETE  sessionshare    401  204   404  404   404      204   204  204

share_session                        GET     session         in   200   404  404   404      403   403  403
share_session                        POST    session         in   302   404  404   404      403   403  403
unshare_session                      POST    sessionshare    in   302   404  404   404      302   302  302
open_shared_port                     POST    sessionshare    in   404   404  404   404      404   404  404
"""
ADMIN_MODELS = {}


def add_to(scene):
    scene.bodies |= {
        "api:session-share": {"port": 7860, "whole_group": True},
        "share_session": {"share": "session", "session-whole_group": "on", "session-hours": 24},
    }
