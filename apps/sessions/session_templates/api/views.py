from dataclasses import replace
from typing import Any, cast

from drf_spectacular.utils import extend_schema
from rest_framework import status
from rest_framework.decorators import action, api_view
from rest_framework.request import Request
from rest_framework.response import Response

from apps.accounts import workplaces
from apps.accounts.models import Group, User
from apps.audit.access import get_visible_or_404
from apps.audit.api.base import Fields, NamedViewSet, idempotent
from apps.core.api.names import Naming
from apps.sessions.orders import Size, draft_session
from apps.sessions.session_templates.api import serializers
from apps.sessions.session_templates.models import HeldGroup, SessionTemplate, StarterFiles, TemplateSession
from apps.sessions.session_templates.services import delivery, handouts, opening, templates
from apps.sessions.session_templates.starter_files import Bundle

_FILES = serializers.StarterFilesSerializer


class TemplateViewSet(NamedViewSet[SessionTemplate]):
    queryset = SessionTemplate.objects.with_related()
    serializer_class = serializers.TemplateSerializer
    filterset_fields = ["group", "owner", "name"]
    naming = Naming(
        tiers=lambda rows, user: [rows.offered_to(user), rows.filter(owner=None)],
        about=lambda template: str(template.owner or template.group),
    )

    @extend_schema(request=serializers.NewTemplateSerializer, responses={201: serializers.TemplateSerializer})
    @idempotent
    def create(self, request: Request) -> Response:
        """Save a template of your own or, with `shared`, one for a group that you administer."""
        fields = self.parse(serializers.NewTemplateSerializer)
        group, is_own = fields.pop("group", None) or workplaces.default_group(self.caller), not fields.pop("shared")
        size = _take_size(fields, Size.of(draft_session(self.caller, group=group)))
        template = templates.create(group, size, actor=self.caller, is_own=is_own, **fields)
        return self.show(template, status.HTTP_201_CREATED)

    @extend_schema(request=serializers.TemplateChangeSerializer)
    def partial_update(self, request: Request, pk: str) -> Response:
        """Sessions that run go on as they are until they next start."""
        template = self._get_own()
        fields = self.parse(serializers.TemplateChangeSerializer, kept_offerings=template.offerings)
        size = _take_size(fields, Size.of(template))
        return self.show(templates.update(template, actor=self.caller, size=size, **fields))

    def destroy(self, request: Request, pk: str) -> Response:
        """Its sessions stay, with their files."""
        templates.delete(self.get_object(), actor=self.caller)
        return Response(status=status.HTTP_204_NO_CONTENT)

    @extend_schema(request=serializers.TemplateOpeningSerializer, responses=serializers.TemplateSessionSerializer)
    @action(detail=True, methods=["post"])
    @idempotent
    def open(self, request: Request, pk: str) -> Response:
        """Make, restore or resume your one session from it. One that is under way is left as it is."""
        template, asked = self.get_object(), self.parse(serializers.TemplateOpeningSerializer)
        terms = opening.Terms(asked.pop("staff_may_enter"), asked.pop("staff_may_collect"))
        opening.open_under(template, self.caller, terms, **asked)
        handouts.look_for_news(template)
        return Response(self._shown_links(template.sessions.get(user=self.caller)))

    @extend_schema(responses=serializers.TemplateSessionSerializer(many=True))
    @action(detail=True, filterset_fields=[])
    def sessions(self, request: Request, pk: str) -> Response:
        """Your session from it or, for the group's admins, everybody's."""
        rows: Any = TemplateSession.objects.visible_to(self.caller).filter(template=self.get_object())
        page = self.paginate_queryset(rows.select_related("session", "template__starter_files"))
        return self.get_paginated_response(self._shown_links(page, many=True))

    @extend_schema(responses=_FILES)
    @action(detail=True)
    def files(self, request: Request, pk: str) -> Response:
        """Its starter files, and where they come from."""
        return self._show_files(self._get_own())

    @extend_schema(request=serializers.StarterSourceSerializer, responses=_FILES)
    @files.mapping.put
    def choose_source(self, request: Request, pk: str) -> Response:
        """Hand these files out in place of its present ones. A volume or a repository is read in the background."""
        template, asked = self._get_own(), self.parse(serializers.StarterSourceSerializer)
        if project := asked.get("project"):
            handouts.upload(template, lambda bundle: bundle.add_project(project), actor=self.caller, replace=True)
        elif volume := asked.get("volume"):
            handouts.take_from_volume(template, volume, asked["folder"], actor=self.caller)
        else:
            handouts.take_from_git(template, asked["git_url"], asked["git_branch"], asked["folder"], actor=self.caller)
        return self._show_files(template)

    @extend_schema(request=serializers.StarterUploadSerializer, responses=_FILES)
    @files.mapping.post
    def upload(self, request: Request, pk: str) -> Response:
        """Add, replace or remove some of its files. From then on they follow no volume or repository."""

        def change(bundle: Bundle) -> None:
            for path, content in files.items():
                if content is None:
                    bundle.remove(path)
                else:
                    bundle.add(path, content)

        template, files = self._get_own(), self.parse(serializers.StarterUploadSerializer)["files"]
        handouts.upload(template, change, actor=self.caller)
        return self._show_files(template)

    @extend_schema(request=None, responses={202: _FILES})
    @action(detail=True, methods=["post"])
    def fetch(self, request: Request, pk: str) -> Response:
        """Read its volume or its repository again, and hand out what has changed."""
        handouts.fetch_again(template := self.get_object(), actor=self.caller)
        return self._show_files(template, status.HTTP_202_ACCEPTED)

    @extend_schema(request=None, responses={202: None})
    @action(detail=True, methods=["post"], url_path="missing-files")
    def missing_files(self, request: Request, pk: str) -> Response:
        """Have the starter files that are missing from your session put back."""
        delivery.ask_for_missing(self.get_object(), self.caller)
        return Response(status=status.HTTP_202_ACCEPTED)

    def _get_own(self) -> SessionTemplate:
        templates.check_changes(self.caller, template := self.get_object())
        return template

    def _show_files(self, template: SessionTemplate, code: int = status.HTTP_200_OK) -> Response:
        return Response(_FILES(StarterFiles.objects.filter(template=template).first() or StarterFiles()).data, code)

    def _shown_links(self, links: Any, *, many: bool = False) -> Any:
        return serializers.TemplateSessionSerializer(links, many=many, context={"caller_id": self.caller.pk}).data


def _take_size(fields: Fields, size: Size) -> Size:
    return replace(size, **{name: fields.pop(name) for name in ("gpu", "preset", "image", "spot") if name in fields})


@extend_schema(request=serializers.TemplateRuleSerializer, responses=serializers.TemplateRuleSerializer)
@api_view(["GET", "PUT"])
def rule_of_group(request: Request, pk: str) -> Response:
    """Whether a group is held to its templates. Its admins can change that."""
    caller = cast(User, request.user)
    group = get_visible_or_404(request._request, Group.objects.visible_to(caller), pk)
    if request.method == "PUT":
        caller.check_administers(group)
        asked = serializers.TemplateRuleSerializer(data=request.data)
        asked.is_valid(raise_exception=True)
        templates.hold_to_templates(group, asked.validated_data["held_to_templates"], actor=caller)
    return Response({"held_to_templates": HeldGroup.objects.filter(group=group).exists()})
