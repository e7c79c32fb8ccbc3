from typing import Any

from django.http import Http404
from drf_spectacular.utils import extend_schema
from rest_framework import status
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from apps.accounts.models import Group
from apps.audit.api.base import NamedViewSet, ReadViewSet, idempotent
from apps.sessions.api import names
from apps.sessions.api.sharing import SessionSharesMadeSerializer
from apps.sessions.lessons import desks, roster
from apps.sessions.lessons.api import serializers
from apps.sessions.lessons.models import Lesson, OptOut, students_of
from apps.sessions.lessons.services import arrivals, invitations, pauses, starts, talking
from apps.sessions.models import Session


class ClassViewSet(ReadViewSet[Group]):
    """The id is a group's. Its members are the students."""

    queryset = Group.objects.all()
    serializer_class = serializers.ClassSerializer

    @action(detail=True)
    def me(self, request: Request, pk: str) -> Response:
        """Your raised hand, your messages, the next lesson, and who pays for a session that is started for you."""
        return self._show(self._get_joined())

    @extend_schema(request=serializers.ClassChoiceSerializer)
    @me.mapping.put
    def choose(self, request: Request, pk: str) -> Response:
        """Say whether your session may be started for you."""
        group, choice = self._get_joined(), self.parse(serializers.ClassChoiceSerializer)
        starts.choose_to_be_started(group, self.caller, is_wanted=choice["start_for_me"])
        return self._show(group)

    @extend_schema(request=serializers.QuestionSerializer)
    @action(detail=True, methods=["put"])
    def hand(self, request: Request, pk: str) -> Response:
        """Raise your hand. Raising it again keeps your turn."""
        talking.raise_hand(group := self._get_joined(), self.caller, **self.parse(serializers.QuestionSerializer))
        return self._show(group)

    @extend_schema(responses={204: None})
    @hand.mapping.delete
    def lower_hand(self, request: Request, pk: str) -> Response:
        """Lower your hand."""
        talking.lower_hand(self._get_joined(), self.caller.pk, actor=self.caller)
        return Response(status=status.HTTP_204_NO_CONTENT)

    @extend_schema(request=None)
    @action(detail=True, methods=["post"], url_path="keep-running")
    @idempotent
    def keep_running(self, request: Request, pk: str) -> Response:
        """Call off the class's pause of your session."""
        arrivals.keep_running(group := self._get_joined(), self.caller)
        return self._show(group)

    @extend_schema(responses=serializers.StudentSerializer(many=True), filters=False)
    @action(detail=True)
    def students(self, request: Request, pk: str) -> Response:
        """Each student, with their sessions, GPU use, the group's credit and a raised hand."""
        group = self._get_led()
        students: Any = students_of(group)  # The view's own rows are groups.
        rows = roster.roster_of(group, self.paginate_queryset(students) or [], viewer=self.caller)
        return self.get_paginated_response(serializers.StudentSerializer(rows, many=True).data)

    @extend_schema(responses=serializers.ClassStartSerializer)
    @action(detail=True)
    def start(self, request: Request, pk: str) -> Response:
        """What has come of the latest start, by hand or by a lesson."""
        if (latest := roster.latest_start(self._get_led())) is None:
            raise Http404("No session has been started for this class.")
        return Response(serializers.ClassStartSerializer(roster.report_on(latest)).data)

    @extend_schema(request=serializers.NewClassStartSerializer, responses={202: serializers.ClassStartSerializer})
    @start.mapping.post
    @idempotent
    def start_sessions(self, request: Request, pk: str) -> Response:
        """Start students' sessions from a template. Ask with GET until nobody is `pending`."""
        begun = starts.start(self._get_led(), **self.parse(serializers.NewClassStartSerializer), actor=self.caller)
        return Response(serializers.ClassStartSerializer(roster.report_on(begun)).data, status.HTTP_202_ACCEPTED)

    @extend_schema(request=serializers.AudienceSerializer, responses=serializers.ClassPauseSerializer)
    @action(detail=True, methods=["post"])
    @idempotent
    def pause(self, request: Request, pk: str) -> Response:
        """Pause students' sessions in the group. Jobs go on."""
        paused = pauses.pause(self._get_led(), **self.parse(serializers.AudienceSerializer), actor=self.caller)
        return Response(serializers.ClassPauseSerializer(paused).data)

    @extend_schema(request=None, responses=serializers.ClassPutOffSerializer)
    @action(detail=True, methods=["post"], url_path="put-off-pause")
    @idempotent
    def put_off_pause(self, request: Request, pk: str) -> Response:
        """Move the pause at the end of a lesson to 30 minutes from now, where the group's credit covers that."""
        return Response(serializers.ClassPutOffSerializer(pauses.put_off(self._get_led(), actor=self.caller)).data)

    @extend_schema(request=serializers.NewClassMessageSerializer, responses=serializers.StudentCountSerializer)
    @action(detail=True, methods=["post"])
    @idempotent
    def message(self, request: Request, pk: str) -> Response:
        """Show students a message, in JupyterLab, on their sessions' pages and in their inboxes."""
        count = talking.send(self._get_led(), **self.parse(serializers.NewClassMessageSerializer), actor=self.caller)
        return Response({"students": count})

    @extend_schema(request=serializers.AudienceSerializer, responses=serializers.StudentCountSerializer)
    @action(detail=True, methods=["post"], url_path="lower-hands")
    @idempotent
    def lower_hands(self, request: Request, pk: str) -> Response:
        """The answer counts those who had one raised."""
        count = talking.lower_hands(self._get_led(), **self.parse(serializers.AudienceSerializer), actor=self.caller)
        return Response({"students": count})

    def _get_led(self) -> Group:
        self.caller.check_administers(group := self.get_object())
        return group

    def _get_joined(self) -> Group:
        desks.check_is_in(group := self.get_object(), self.caller)
        return group

    def _show(self, group: Group) -> Response:
        facts = {
            "next_lesson": Lesson.objects.next_in(group),
            "start_for_me": not OptOut.objects.filter(group=group, user=self.caller).exists(),
        }
        return Response(serializers.ClassSerializer(vars(desks.desk_at(group.pk, self.caller.pk)) | facts).data)


class StaffInvitationViewSet(NamedViewSet[Session]):
    queryset = Session.objects.with_related()
    naming = names.SESSIONS

    @extend_schema(request=serializers.StaffInvitationSerializer, responses=SessionSharesMadeSerializer)
    @action(detail=True, methods=["post"], url_path="staff-invitation")
    @idempotent
    def invitation(self, request: Request, pk: str) -> Response:
        """Let your group's leads in, which gives them this session's files, volumes and variables."""
        hours = self.parse(serializers.StaffInvitationSerializer)["hours"]
        shares = invitations.invite(self.get_object(), hours=hours, actor=self.caller)
        return Response(SessionSharesMadeSerializer({"results": shares}).data)

    @extend_schema(responses={204: None})
    @invitation.mapping.delete
    def take_back(self, request: Request, pk: str) -> Response:
        """Connections that rest on it close within 5 seconds."""
        invitations.take_back(self.get_object(), actor=self.caller)
        return Response(status=status.HTTP_204_NO_CONTENT)
