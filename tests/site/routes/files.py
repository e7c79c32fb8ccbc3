TABLE = """
route                method  about    anon owner peer guest stranger group org  super
api:session-files    POST    session  401  200   404  404   404      403   403  403
api:volume-files     POST    volume   401  200   200  404   404      403   403  403
files                GET     session  in   200   404  404   404      403   403  403
files                GET     volume   in   200   200  404   404      403   403  403
download_file        GET     session  in   302   404  404   404      403   403  403
download_file        GET     volume   in   302   302  404   404      403   403  403
file_ticket          POST    session  in   200   404  404   404      403   403  403
file_ticket          POST    volume   in   200   403  404   404      403   403  403
make_folder          POST    session  in   302   404  404   404      403   403  403
make_folder          POST    volume   in   302   403  404   404      403   403  403
delete_file          GET     session  in   302   404  404   404      403   403  403
delete_file          POST    volume   in   302   403  404   404      403   403  403
gateway_files:check  POST    cluster  401  401   401  401   401      401   401  401
gateway_files:open   POST    cluster  401  401   401  401   401      401   401  401
"""
ADMIN_MODELS = {}


def add_to(scene):
    """The session and the volume are there already."""
