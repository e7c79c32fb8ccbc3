from apps.sessions.models import Dependency, Job, Sweep
from tests.pages.reading import MARKUP

TABLE = """
route                                method  about           anon owner peer guest stranger group org  super
api:sweep-list                       GET     -               401  200   200  200   200      200   200  200
api:sweep-list                       POST    -               401  201   201  403   201      201   201  201
api:sweep-detail                     GET     sweep           401  200   404  404   404      404   404  200
api:sweep-table                      GET     sweep           401  200   404  404   404      404   404  200
api:sweep-cancel                     POST    sweep           401  200   404  404   404      404   404  200
api:sweep-retry                      POST    sweep           401  409   404  404   404      404   404  403
sweep                                GET     sweep           in   200   404  404   404      404   404  200
download_sweep_table                 GET     sweep           in   200   404  404   404      404   404  200
cancel_sweep                         GET     sweep           in   200   404  404   404      404   404  200
cancel_sweep                         POST    sweep           in   302   404  404   404      404   404  302
retry_sweep                          POST    sweep           in   302   404  404   404      404   404  403
"""
ADMIN_MODELS = {"gpu_sessions_sweep": "", "gpu_sessions_dependency": ""}


def add_to(scene):
    sweep = Sweep.objects.create(session=scene.session, name=MARKUP, setting_names=["lr"], reason=MARKUP)
    said = {"name": MARKUP, "command": [MARKUP], "results": [[MARKUP, MARKUP]], "results_problem": MARKUP}
    said |= {"variables": {"lr": MARKUP, "DATA": MARKUP}, "state": "succeeded"}
    Job.objects.create(session=scene.session, turn=2, sweep=sweep, array_index=1, **said)
    earlier = Job.objects.create(session=scene.session, turn=3, **said)
    scene.add(sweep, Dependency.objects.create(waiting_sweep=sweep, job=earlier))
    scene.bodies |= {"api:sweep-list": {"command": ["true"], "array": "1"}}
