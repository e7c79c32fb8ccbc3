from datetime import timedelta

from django.utils import timezone

from apps.people.models import TermEnd
from apps.sessions.collecting.models import Collection, File, Outcome
from apps.sessions.session_templates.models import SessionTemplate
from tests.pages.reading import MARKUP

TABLE = """
route                     method  about       anon owner peer guest stranger group org  super
api:collection-list       GET     -           401  200   200  200   200      200   200  200
api:collection-list       POST    -           401  403   403  400   400      201   403  403
api:collection-detail     GET     collection  401  200   200  200   404      200   404  404
api:collection-detail     PATCH   collection  401  403   403  403   404      400   404  404
api:collection-detail     DELETE  collection  401  403   403  403   404      204   404  404
api:collection-retry      POST    collection  401  403   403  403   404      409   404  404
api:collection-archive    GET     collection  401  403   403  403   404      200   404  404
api:collection-students   GET     collection  401  403   403  403   404      200   404  404
api:submission-list       GET     -           401  200   200  200   200      200   200  200
api:submission-detail     GET     submission  401  200   404  404   404      200   404  404
api:submission-files      GET     submission  401  200   404  404   404      200   404  404
api:submission-archive    GET     submission  401  200   404  404   404      200   404  404

my_collected_work         GET     -           in   200   200  200   200      200   200  200
submission                GET     submission  in   200   404  404   404      200   404  404
download_submission       GET     submission  in   200   404  404   404      200   404  404
manage_collections        GET     group       in   403   403  403   404      200   200  200
manage_collections        POST    group       in   403   403  403   404      200   403  403
collection                GET     collection  in   404   404  404   404      200   404  404
collection                POST    collection  in   404   404  404   404      302   404  404
delete_collection         GET     collection  in   404   404  404   404      200   404  404
delete_collection         POST    collection  in   404   404  404   404      302   404  404
retry_collection          POST    collection  in   404   404  404   404      302   404  404
download_collection       GET     collection  in   404   404  404   404      200   404  404
download_collection_list  GET     collection  in   404   404  404   404      200   404  404

api:group-preview-end-of-term  POST    group  401  403   403  403   404      200   200  200
api:group-end-term        POST    group       401  403   403  403   404      200   200  200
api:group-end-term        DELETE  group       401  403   403  403   404      204   204  204
api:group-start-next-term POST    group       401  403   403  403   404      409   409  409
term_files                GET     -           in   200   200  200   200      200   200  200
manage_term               GET     group       in   403   403  403   404      200   200  200
manage_term               POST    group       in   403   403  403   404      200   200  200
call_off_term_end         POST    group       in   403   403  403   404      302   302  302
start_next_term           POST    group       in   403   403  403   404      302   302  302
"""
ADMIN_MODELS = dict.fromkeys(
    ["collecting_collection", "collecting_submission", "collecting_submissionpiece", "onboarding_termend"], ""
)


def add_to(scene):
    world, now = scene.world, timezone.now()
    template = SessionTemplate.objects.create(
        name=f"Homework{MARKUP}", group=world.group, image=world.image, preset=world.preset, staff_may_collect=True
    )
    collection = Collection.objects.create(
        group=world.group,
        template=template,
        template_name=template.name,
        folder=MARKUP,
        due_at=now,
        began_at=now,
        kept_until=now + timedelta(days=1),
        created_by=scene.people["group"],
    )
    submission = collection.submissions.create(
        user=scene.owner,
        outcome=Outcome.PARTIAL,
        note=MARKUP,
        file_count=1,
        left_out_count=1,
        listing=[File(MARKUP, 0, False, 0, 0)],
        omissions=[(MARKUP, MARKUP)],
    )
    scene.add(collection, submission, submission.pieces.create(number=0, content=b""))
    scene.bodies["api:collection-list"] = {"template": template.pk, "folder": "homework"}
    last_day = {"last_day": (now + timedelta(days=30)).date().isoformat()}
    scene.bodies |= {"api:group-end-term": last_day, "api:group-preview-end-of-term": last_day}
    scene.bodies["api:group-start-next-term"] = {"name": "Next"}
    scene.add(TermEnd.objects.create(group=world.group, ordered_by=scene.people["group"]))
