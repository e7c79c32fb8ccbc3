from typing import Any

from django.db.models import QuerySet
from django.http import HttpResponseBase
from drf_spectacular.utils import extend_schema
from rest_framework import serializers, status
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from apps.audit.api.base import ReadViewSet, idempotent
from apps.core.api.downloads import CSV_RENDERERS, CSV_RESPONSES, ZIP_RENDERERS, ZIP_RESPONSES
from apps.core.api.serializers import ModelSerializer, Moment, Strict, VisibleRelation
from apps.sessions.bookings.api.serializers import ClockTime
from apps.sessions.collecting.limits import MAX_FOLDER_LENGTH
from apps.sessions.collecting.models import Collection, CollectionState, Submission
from apps.sessions.collecting.services import collections, downloads
from apps.sessions.session_templates.models import SessionTemplate


class CollectionSerializer(ModelSerializer[Collection]):
    state = serializers.ChoiceField(CollectionState.choices, read_only=True)

    class Meta:
        model = Collection
        fields = [
            *("id", "group", "template", "template_name", "folder", "state"),
            *("due_at", "began_at", "finished_at", "kept_until"),
        ]


class CollectionTimeSerializer(Strict):
    due_at = ClockTime(allow_null=True, help_text="Null is now. Without an offset, it is on the group's clock.")


class NewCollectionSerializer(Strict):
    template = VisibleRelation(queryset=SessionTemplate.objects.filter(owner=None), alias="name")
    folder = serializers.CharField(max_length=MAX_FOLDER_LENGTH, help_text="Below the home folder.")
    due_at = ClockTime(
        required=False, allow_null=True, help_text="Left out, it is now. Without an offset, it is on the group's clock."
    )


class SubmissionSerializer(ModelSerializer[Submission]):
    email = serializers.EmailField(source="user.email", read_only=True)
    name = serializers.CharField(source="user.name", read_only=True)

    class Meta:
        model = Submission
        fields = [
            *("id", "collection", "user", "email", "name", "outcome", "note", "taken_at"),
            *("file_count", "size_bytes", "left_out_count", "changed_late_count"),
        ]


class CollectedFileSerializer(serializers.Serializer[Any]):
    path = serializers.CharField()
    size_bytes = serializers.IntegerField()
    modified_at = Moment()


class LeftOutSerializer(serializers.Serializer[Any]):
    path = serializers.CharField()
    reason = serializers.CharField()


class SubmissionContentsSerializer(serializers.Serializer[Any]):
    files = CollectedFileSerializer(many=True)
    left_out = LeftOutSerializer(many=True)


class CollectionViewSet(ReadViewSet[Collection]):
    """A group's members can read what is collected and when. Everything else is for its own leads."""

    queryset = Collection.objects.all()
    serializer_class = CollectionSerializer
    filterset_fields = ["group", "template"]

    @extend_schema(request=NewCollectionSerializer, responses={201: CollectionSerializer})
    @idempotent
    def create(self, request: Request) -> Response:
        """Copy a folder from each session of a template, now or at a set time."""
        collection = collections.collect(**self.parse(NewCollectionSerializer), actor=self.caller)
        return self.show(collection, status.HTTP_201_CREATED)

    @extend_schema(request=CollectionTimeSerializer, responses=CollectionSerializer)
    def partial_update(self, request: Request, pk: str) -> Response:
        """Change the time of one that has not begun."""
        collection = self._managed()
        collections.move(collection, **self.parse(CollectionTimeSerializer), actor=self.caller)
        return self.show(collection)

    def destroy(self, request: Request, pk: str) -> Response:
        """Erase what was collected, or call off one that has not begun."""
        collections.delete(self._managed(), actor=self.caller)
        return Response(status=status.HTTP_204_NO_CONTENT)

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    def retry(self, request: Request, pk: str) -> Response:
        """Try again for those whose outcome is `unreadable`."""
        collections.try_again(collection := self._managed(), actor=self.caller)
        return self.show(collection)

    @extend_schema(responses=ZIP_RESPONSES)
    @action(detail=True, renderer_classes=ZIP_RENDERERS)
    def archive(self, request: Request, pk: str) -> HttpResponseBase:
        """A zip file with a folder for each student, and the list."""
        return downloads.archive_of_all(self._managed(), actor=self.caller)

    @extend_schema(responses=CSV_RESPONSES)
    @action(detail=True, renderer_classes=CSV_RENDERERS)
    def students(self, request: Request, pk: str) -> HttpResponseBase:
        """Each student's outcome, as CSV."""
        return downloads.list_of(self._managed())

    def _managed(self) -> Collection:
        collections.check_is_staff(self.caller, (collection := self.get_object()).group)
        return collection


class SubmissionViewSet(ReadViewSet[Submission]):
    """What a collection got from one person. They and the group's own leads can read it."""

    queryset: QuerySet[Submission] = Submission.objects.for_lists()
    serializer_class = SubmissionSerializer
    filterset_fields = ["collection", "user", "outcome"]

    @extend_schema(responses=SubmissionContentsSerializer)
    @action(detail=True)
    def files(self, request: Request, pk: str) -> Response:
        """The files that were taken, and what was left out."""
        return Response(SubmissionContentsSerializer(self.get_object()).data)

    @extend_schema(responses=ZIP_RESPONSES)
    @action(detail=True, renderer_classes=ZIP_RENDERERS)
    def archive(self, request: Request, pk: str) -> HttpResponseBase:
        """A zip file of what was taken from this person."""
        return downloads.archive_of_one(self.get_object(), actor=self.caller)
