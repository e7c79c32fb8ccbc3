from datetime import timedelta

from django.utils import timezone

from apps.sessions.bookings.models import Booking
from apps.sessions.lessons.models import ClassMessage, ClassStart, Hand, Lesson, OptOut, PlannedPause
from apps.sessions.session_templates.models import SessionTemplate
from tests.pages.reading import MARKUP

TABLE = """
route                   method  about    anon owner peer guest stranger group org  super
api:class-me            GET     group    401  200   200  403   404      200   403  403
api:class-me            PUT     group    401  400   400  403   404      400   403  403
api:class-hand          PUT     group    401  200   200  403   404      200   403  403
api:class-hand          DELETE  group    401  204   204  403   404      204   403  403
api:class-keep-running  POST    group    401  200   200  403   404      200   403  403
api:class-students      GET     group    401  403   403  403   404      200   200  200
api:class-start         GET     group    401  403   403  403   404      200   200  200
api:class-start         POST    group    401  403   403  403   404      202   202  202
api:class-pause         POST    group    401  403   403  403   404      200   200  200
api:class-put-off-pause POST    group    401  403   403  403   404      200   200  200
api:class-message       POST    group    401  403   403  403   404      200   200  200
api:class-lower-hands   POST    group    401  403   403  403   404      200   200  200
api:staff-invitation    POST    session  401  200   404  404   404      403   403  403
api:staff-invitation    DELETE  session  401  204   404  404   404      403   403  403
gateway_class:desks     POST    cluster  401  401   401  401   401      401   401  401
gateway_class:act       POST    cluster  401  401   401  401   401      401   401  401

manage_lesson           GET     group    in   403   403  403   404      200   200  200
manage_lesson           POST    group    in   403   403  403   404      302   302  302
lower_students_hand     POST    group    in   403   403  403   404      302   302  302
put_off_class_pause     POST    group    in   403   403  403   404      302   302  302
class                   GET     group    in   200   200  403   404      200   403  403
class_hand              POST    group    in   302   302  403   404      302   403  403
class_keep_running      POST    group    in   302   302  403   404      302   403  403
class_start_for_me      POST    group    in   302   302  403   404      302   403  403
invite_staff            GET     session  in   200   404  404   404      403   403  403
invite_staff            POST    session  in   302   404  404   404      403   403  403
uninvite_staff          POST    session  in   302   404  404   404      403   403  403
"""
_MODELS = ("lesson", "classstart", "startoutcome", "plannedpause", "optout", "hand", "classmessage")
ADMIN_MODELS = {f"lessons_{model}": "" for model in _MODELS}


def add_to(scene):
    world, owner, lead = scene.world, scene.owner, scene.people["group"]
    theirs, soon = {"group": world.group, "user": owner}, timezone.now() + timedelta(minutes=15)
    template = SessionTemplate.objects.create(
        name=f"Lesson {MARKUP}", group=world.group, image=world.image, preset=world.preset
    )
    start = ClassStart.objects.create(group=world.group, template=template, actor=lead, come_by=soon)
    scene.add(
        Lesson.objects.create(booking=Booking.objects.get(pk=scene.arguments["booking"][0]), template=template),
        start,
        start.outcomes.create(user=owner, result="refused", reason=MARKUP),
        PlannedPause.objects.create(session=scene.session, at=soon, cause="lesson_over"),
        OptOut.objects.create(**theirs),
        Hand.objects.create(**theirs, question=MARKUP),
        ClassMessage.objects.create(**theirs, sender=lead, text=MARKUP),
    )
    peer = {"students": [scene.people["peer"].pk]}
    scene.bodies |= {
        "api:class-start": peer | {"template": template.pk},
        "api:class-pause": peer,
        "api:class-message": peer | {"text": "Hello"},
        "api:class-lower-hands": peer,
        "manage_lesson": {"action": "message all", "text": "Hello"},
        "lower_students_hand": {"student": owner.pk},
    }
