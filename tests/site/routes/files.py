TABLE = """
route                method  about    anon owner peer guest stranger group org  super
api:session-files    POST    session  401  200   404  404   404      403   403  403
api:volume-files     POST    volume   401  200   200  404   404      403   403  403
gateway_files:check  POST    cluster  401  401   401  401   401      401   401  401
gateway_files:open   POST    cluster  401  401   401  401   401      401   401  401
"""
ADMIN_MODELS = {}


def add_to(scene):
    """The session and the volume are there already."""
