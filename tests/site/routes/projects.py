import zlib

from apps.sessions.projects.models import Piece
from apps.sessions.projects.services import projects

TABLE = """
route               method  about    anon owner peer guest stranger group org  super
api:project-list    GET     -        401  200   200  200   200      200   200  200
api:project-list    POST    -        401  201   201  403   201      201   201  201
api:project-pieces  POST    -        401  204   204  403   204      204   204  204
api:project-detail  GET     project  401  200   404  404   404      404   404  404
"""
ADMIN_MODELS = {"projects_project": "", "projects_piece": ""}


def add_to(scene):
    project = projects.save(scene.session.owner, {"empty": {}}, contents=[zlib.compress(b"text")])
    scene.add(project, Piece.objects.get())
    scene.bodies |= {"api:project-list": {"files": {"empty": {}}}, "api:project-pieces": {"contents": []}}
