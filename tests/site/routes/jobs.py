from apps.sessions.models import Job, SavedSize
from apps.sessions.services import job_output
from tests.pages.reading import MARKUP

TABLE = """
route                                method  about           anon owner peer guest stranger group org  super
api:job-list                         GET     -               401  200   200  200   200      200   200  200
api:job-list                         POST    -               401  201   201  403   201      201   201  201
api:job-detail                       GET     job             401  200   404  404   404      404   404  200
api:job-logs                         GET     job             401  200   404  404   404      404   404  200
api:job-size                         GET     job             401  200   404  404   404      404   404  200
api:job-cancel                       POST    job             401  200   404  404   404      404   404  200
api:job-connect                      POST    job             401  409   404  404   404      404   404  403
api:job-address                      GET     job             401  400   404  404   404      404   404  400
api:job-ssh                          POST    job             401  409   404  404   404      404   404  403
api:session-ssh                      POST    session         401  200   404  404   404      403   403  403

jobs                                 GET     -               in   200   200  200   200      200   200  200
job                                  GET     job             in   200   404  404   404      404   404  200
download_job_log                     GET     job             in   200   404  404   404      404   404  200
cancel_job                           GET     job             in   200   404  404   404      404   404  200
cancel_job                           POST    job             in   302   404  404   404      404   404  302
new_job                              GET     session         in   200   404  404   404      403   403  403
new_job                              POST    session         in   200   404  404   404      403   403  403
ssh_and_ports                        GET     session         in   200   404  404   404      403   403  403
ssh_and_ports                        POST    session         in   302   404  404   404      403   403  403
job_ssh_and_ports                    GET     job             in   200   404  404   404      404   404  403
job_ssh_and_ports                    POST    job             in   200   404  404   404      404   404  403
"""
ADMIN_MODELS = {"gpu_sessions_job": "", "gpu_sessions_outputpiece": "", "gpu_sessions_savedsize": ""}


def add_to(scene):
    size = SavedSize.objects.create(preset=scene.world.preset, image=scene.world.image)
    job = Job.objects.create(session=scene.session, turn=1, name=MARKUP, command=[MARKUP], directory=MARKUP, size=size)
    job_output.append(job.pk, MARKUP)
    scene.add(job, size, job.output.get())
    scene.bodies |= {"api:job-list": {"command": ["true"]}}
    scene.bodies |= {name: {"port": 6006} for name in ("ssh_and_ports", "job_ssh_and_ports", "api:job-connect")}
