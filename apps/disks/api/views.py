from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from apps.core.api.views import ReadViewSet, idempotent
from apps.disks import overview
from apps.disks.api.serializers import DiskSerializer, GrowWorkspaceSerializer
from apps.disks.services import growth
from apps.sessions.models import Session


class DiskViewSet(ReadViewSet[Session]):
    queryset = Session.objects.with_runs()
    serializer_class = DiskSerializer

    def disk(self, request: Request, pk: str) -> Response:
        """How full its workspace and its volumes were when they were last measured."""
        return self._show_disks()

    @extend_schema(request=GrowWorkspaceSerializer, responses={200: DiskSerializer})
    @idempotent
    def grow(self, request: Request, pk: str) -> Response:
        """Grow its workspace. If the cluster then refuses, the size goes back and the owner is told."""
        growth.grow(self.get_object(), self.parse(GrowWorkspaceSerializer)["workspace_gib"], actor=self.caller)
        return self._show_disks()

    def _show_disks(self) -> Response:
        session = self.get_object()
        context = {
            "can_grow": growth.obstacle(session) is None,
            "volumes": overview.volumes_of(session, viewer=self.caller),
        }
        return Response(DiskSerializer(overview.workspace_of(session), context=context).data)
