import zlib

from apps.sessions.models import Job
from apps.sessions.projects.models import Holding, JobFiles, Piece, RunFolders, Setup
from apps.sessions.projects.services import projects
from tests.pages.reading import MARKUP

TABLE = """
route               method  about    anon owner peer guest stranger group org  super
api:project-list    GET     -        401  200   200  200   200      200   200  200
api:project-list    POST    -        401  201   201  403   201      201   201  201
api:project-pieces  POST    -        401  204   204  403   204      204   204  204
api:project-detail  GET     project  401  200   404  404   404      404   404  404
"""
ADMIN_MODELS = {f"projects_{name}": "" for name in ("project", "piece", "setup", "jobfiles", "holding", "runfolders")}


def add_to(scene):
    project = projects.save(scene.session.owner, {"empty": {}}, contents=[zlib.compress(b"text")])
    job = Job.objects.get(pk=scene.arguments["job"][0])
    setup = Setup.objects.create(owner=scene.session.owner, job=job, state="failed", reason=MARKUP)
    volume_id = scene.arguments["volume"][0]
    files = JobFiles.objects.create(
        job=job, project=project, has_project=True, setup=setup, setup_command=MARKUP, volume_id=volume_id
    )
    holding = Holding.objects.create(cache_id=volume_id, path=setup.path, problem=MARKUP)
    planned = RunFolders.objects.create(run=scene.session.runs.first(), paths={})
    scene.add(project, Piece.objects.get(), setup, files, holding, planned)
    scene.bodies |= {"api:project-list": {"files": {"empty": {}}}, "api:project-pieces": {"contents": []}}
