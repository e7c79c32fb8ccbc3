from apps.sessions.orders import Size
from apps.sessions.session_templates.models import HeldGroup, TemplateSession
from apps.sessions.session_templates.services import handouts, templates
from tests.pages.reading import MARKUP

TABLE = """
route                       method  about            anon owner peer guest stranger group org  super
api:template-list           GET     -                401  200   200  200   200      200   200  200
api:template-list           POST    -                401  201   201  403   201      201   201  201
api:template-detail         GET     sessiontemplate  401  200   200  404   404      200   200  200
api:template-detail         PATCH   sessiontemplate  401  403   403  404   404      200   200  200
api:template-detail         DELETE  sessiontemplate  401  403   403  404   404      204   204  204
api:template-open           POST    sessiontemplate  401  200   200  404   404      200   403  403
api:template-sessions       GET     sessiontemplate  401  200   200  404   404      200   200  200
api:template-files          GET     sessiontemplate  401  403   403  404   404      200   200  200
api:template-files          POST    sessiontemplate  401  403   403  404   404      200   200  200
api:template-files          PUT     sessiontemplate  401  403   403  404   404      400   400  400
api:template-fetch          POST    sessiontemplate  401  403   403  404   404      409   409  409
api:template-missing-files  POST    sessiontemplate  401  202   409  404   404      409   409  409
api:group-template-rule     GET     group            401  200   200  200   404      200   200  200
api:group-template-rule     PUT     group            401  403   403  403   404      400   400  400

templates                   GET     -                in   200   200  200   200      200   200  200
new_template                GET     -                in   200   200  403   200      200   200  200
new_template                POST    -                in   200   200  403   200      200   200  200
template_link               GET     sessiontemplate  in   200   200  403   404      200   403  403
template_link               POST    sessiontemplate  in   302   302  403   404      302   403  403
template                    GET     sessiontemplate  in   200   200  404   404      200   200  200
edit_template               GET     sessiontemplate  in   403   403  404   404      200   200  200
edit_template               POST    sessiontemplate  in   403   403  404   404      200   200  200
delete_template             GET     sessiontemplate  in   403   403  404   404      200   200  200
delete_template             POST    sessiontemplate  in   403   403  404   404      302   302  302
template_files              GET     sessiontemplate  in   403   403  404   404      200   200  200
template_files              POST    sessiontemplate  in   403   403  404   404      200   200  200
fetch_template_files        POST    sessiontemplate  in   403   403  404   404      302   302  302
missing_template_files      POST    sessiontemplate  in   302   302  404   404      302   302  302
remove_template_file        GET     sessiontemplate  in   403   403  404   404      200   200  200
remove_template_file        POST    sessiontemplate  in   403   403  404   404      302   302  302
manage_templates            GET     group            in   403   403  403   404      200   200  200
manage_templates            POST    group            in   403   403  403   404      302   302  302
manage_templates            GET     organization     in   403   403  403   404      403   200  200
new_group_template          GET     group            in   403   403  403   404      200   200  200
new_group_template          POST    group            in   403   403  403   404      200   200  200
"""
ADMIN_MODELS = {
    f"session_templates_{name}": "" for name in ("sessiontemplate", "starterfiles", "templatesession", "heldgroup")
}


def add_to(scene):
    world, lead = scene.world, scene.people["group"]
    texts = {"name": MARKUP, "description": MARKUP, "setup_command": MARKUP}
    template = templates.create(world.group, Size(None, world.preset, world.image), actor=lead, **texts)
    handouts.upload(template, lambda bundle: bundle.add(MARKUP, b"text"), actor=lead)
    trouble = {"delivery_problem": MARKUP, "setup_state": "failed", "setup_output": MARKUP}
    link = TemplateSession.objects.create(template=template, session=scene.session, user=scene.owner, **trouble)
    scene.add(template, template.starter_files, link, HeldGroup.objects.create(group=world.new_group("Held")))
    scene.bodies |= {"api:template-list": {"name": "new"}, "api:template-files": {"files": {"notes.txt": ""}}}
