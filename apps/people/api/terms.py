"""The routes of a group that are about its term."""

from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers, status
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from apps.accounts.models import Group
from apps.audit.api.base import ReadViewSet, idempotent
from apps.core.api.serializers import Credits, Moment, Strict
from apps.core.limits import MAX_NAME_LENGTH
from apps.people.services import next_term, terms


class LastDaySerializer(Strict):
    last_day = serializers.DateField(help_text="The term ends with this day, on the group's clock. Tomorrow or later.")


class TermEndSerializer(serializers.Serializer[Any]):
    """What the end would end and return, as things stand."""

    ends_at = Moment()
    files_kept_until = Moment()
    memberships = serializers.IntegerField(source="memberships.count")
    sessions = serializers.IntegerField(source="sessions.count")
    volumes = serializers.IntegerField(source="volumes.count")
    bookings = serializers.IntegerField(source="bookings.count")
    refills = serializers.IntegerField(source="refills.count")
    members_credit = Credits(source="members_credit_micros", read_only=True)
    wallet_credit = Credits(source="wallet_micros", read_only=True)
    consequences = serializers.ListField(child=serializers.CharField())


class NewTermSerializer(Strict):
    name = serializers.CharField(max_length=MAX_NAME_LENGTH)


class NextTermSerializer(serializers.Serializer[Any]):
    group = serializers.CharField(source="group.pk")
    notes = serializers.ListField(child=serializers.CharField(), help_text="What did not come along.")


class TermActions(ReadViewSet[Group]):
    @extend_schema(request=LastDaySerializer, responses=TermEndSerializer)
    @action(detail=True, methods=["post"], url_path="end-of-term/preview")
    def preview_end_of_term(self, request: Request, pk: str) -> Response:
        """What ending the term on that day would do, or the same refusal. Nothing changes."""
        plan = terms.plan_end(self._administered(), **self.parse(LastDaySerializer), actor=self.caller)
        return Response(TermEndSerializer(plan).data)

    @extend_schema(request=LastDaySerializer)
    @action(detail=True, methods=["post"], url_path="end-of-term")
    def end_term(self, request: Request, pk: str) -> Response:
        """Warn everyone now, and archive the group after its last day. Asking again moves the day."""
        group = self._administered()
        terms.end_on(group, **self.parse(LastDaySerializer), actor=self.caller)
        return self.show(group)

    @extend_schema(responses={204: None})
    @end_term.mapping.delete
    def call_off_end_of_term(self, request: Request, pk: str) -> Response:
        """Call the end of the term off, until it has come."""
        terms.call_off(self._administered(), actor=self.caller)
        return Response(status=status.HTTP_204_NO_CONTENT)

    @extend_schema(request=NewTermSerializer, responses={201: NextTermSerializer})
    @action(detail=True, methods=["post"], url_path="next-term")
    @idempotent
    def start_next_term(self, request: Request, pk: str) -> Response:
        """Make the one group that follows an archived one, with its leads, templates, limits, budgets and refills."""
        started = next_term.start(self._administered(), **self.parse(NewTermSerializer), actor=self.caller)
        return Response(NextTermSerializer(started).data, status=status.HTTP_201_CREATED)

    def _administered(self) -> Group:
        self.caller.check_administers(group := self.get_object())
        return group
