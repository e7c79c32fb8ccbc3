from typing import Any

from rest_framework import serializers

from apps.core.api.serializers import Credits, ModelSerializer, Moment, Strict, VisibleRelation
from apps.sessions.lessons import rules
from apps.sessions.lessons.limits import INVITATION_HOURS, MAX_MESSAGE_LENGTH, MAX_QUESTION_LENGTH, MAX_STUDENTS_NAMED
from apps.sessions.lessons.models import Lesson, PlannedPause, Result
from apps.sessions.lessons.roster import Presence
from apps.sessions.services.sharing import MOST_HOURS
from apps.sessions.session_templates.models import SessionTemplate
from apps.sessions.states import State


class AudienceSerializer(Strict):
    students = serializers.ListField(
        child=serializers.CharField(max_length=254),
        min_length=1,
        max_length=MAX_STUDENTS_NAMED,
        required=False,
        help_text="Their ids or email addresses.",
    )
    everyone = serializers.BooleanField(default=False, help_text="In place of `students`.")

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        # A list that a script leaves out by mistake must not come to mean everyone.
        if ("students" in attrs) == attrs.pop("everyone"):
            raise serializers.ValidationError('Give either `students` or `"everyone": true`.')
        return {"students": None} | attrs


class NewClassStartSerializer(AudienceSerializer):
    template = VisibleRelation(queryset=SessionTemplate.objects.filter(owner=None), alias="name")


class NewClassMessageSerializer(AudienceSerializer):
    text = serializers.CharField(max_length=MAX_MESSAGE_LENGTH)


class QuestionSerializer(Strict):
    question = serializers.CharField(max_length=MAX_QUESTION_LENGTH, allow_blank=True, required=False)


class ClassChoiceSerializer(Strict):
    start_for_me = serializers.BooleanField(help_text="Whether the staff and lessons may start your session.")


class StaffInvitationSerializer(Strict):
    hours = serializers.IntegerField(min_value=1, max_value=MOST_HOURS, default=INVITATION_HOURS)


class HandSerializer(serializers.Serializer[Any]):
    question = serializers.CharField()
    raised_at = Moment(source="created_at")


class ClassMessageSerializer(serializers.Serializer[Any]):
    id = serializers.IntegerField()
    sender = serializers.SerializerMethodField()
    text = serializers.CharField()
    sent_at = Moment(source="created_at")

    def get_sender(self, message: Any) -> str:
        return str(message.sender.name or message.sender)


class PlannedPauseSerializer(serializers.Serializer[Any]):
    session = serializers.CharField(source="session_id")
    session_name = serializers.CharField(source="session.name")
    at = Moment()
    cause = serializers.CharField(help_text=f"One of: {', '.join(PlannedPause.Cause.values)}.")


class DeskSerializer(serializers.Serializer[Any]):
    hand = HandSerializer(allow_null=True)
    hands_ahead = serializers.IntegerField()
    messages = ClassMessageSerializer(many=True, help_text="The latest, newest first.")
    pause = PlannedPauseSerializer(allow_null=True)


class ComingLessonSerializer(ModelSerializer[Lesson]):
    starts_at = Moment(source="booking.starts_at")
    ends_at = Moment(source="booking.ends_at")

    class Meta:
        model = Lesson
        fields = ["booking", "template", "starts_at", "ends_at", "starts_sessions", "pauses_sessions"]


class ClassSerializer(DeskSerializer):
    """The class as the caller sees it."""

    next_lesson = ComingLessonSerializer(allow_null=True)
    start_for_me = serializers.BooleanField()
    who_pays = serializers.CharField(default=rules.WHO_PAYS)


class StudentWorkSerializer(serializers.Serializer[Any]):
    id = serializers.CharField(source="session.pk")
    name = serializers.CharField(source="session.name")
    state = serializers.ChoiceField(State.choices, source="session.state")
    reason = serializers.CharField(source="session.reason")
    gpu_percent = serializers.FloatField(allow_null=True, help_text="Null is no data, which is not idleness.")
    may_enter = serializers.BooleanField(help_text="Whether the caller can connect to it.")


class StudentSerializer(serializers.Serializer[Any]):
    id = serializers.CharField(source="user.pk")
    email = serializers.EmailField(source="user.email")
    name = serializers.CharField(source="user.name")
    presence = serializers.CharField(help_text=f"One of: {', '.join(Presence)}.")
    signed_in_at = Moment(source="user.last_login", allow_null=True)
    credit = Credits(source="credit_micros", read_only=True, help_text="What is left of the group's own grants.")
    hand = HandSerializer(allow_null=True)
    sessions = StudentWorkSerializer(source="work", many=True, help_text="Those under way, or else the latest.")


class WhyNotSerializer(serializers.Serializer[Any]):
    reason = serializers.CharField(source="text")
    students = serializers.ListField(child=serializers.EmailField())


class ClassStartSerializer(serializers.Serializer[Any]):
    id = serializers.CharField(source="start.pk")
    template = serializers.CharField(source="start.template_id")
    booking = serializers.CharField(source="start.lesson_id", allow_null=True, help_text="Null for a start by hand.")
    created_at = Moment(source="start.created_at")
    come_by = Moment(source="start.come_by")
    counts = serializers.DictField(child=serializers.IntegerField(), help_text=f"Of: {', '.join(Result.values)}.")
    refusals = WhyNotSerializer(many=True)


class ClassPauseSerializer(serializers.Serializer[Any]):
    paused = serializers.IntegerField(source="sessions", help_text="Sessions.")
    not_paused = WhyNotSerializer(source="left", many=True)


class ClassPutOffSerializer(serializers.Serializer[Any]):
    put_off = serializers.IntegerField(source="sessions", help_text="Sessions.")
    until = Moment()
    not_put_off = WhyNotSerializer(source="left", many=True)


class StudentCountSerializer(serializers.Serializer[Any]):
    students = serializers.IntegerField()
