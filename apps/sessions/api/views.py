from collections.abc import Callable
from dataclasses import replace
from typing import Any, cast

from drf_spectacular.utils import extend_schema
from rest_framework import status
from rest_framework.decorators import action, api_view
from rest_framework.request import Request
from rest_framework.response import Response

from apps.accounts.models import ApiToken, User
from apps.audit.api.base import NamedViewSet, idempotent
from apps.sessions import admission, visitors
from apps.sessions.api import names, serializers
from apps.sessions.api.parking import ParkingSerializer
from apps.sessions.api.samples import LiveUsageSerializer
from apps.sessions.api.sharing import (
    AddressQuerySerializer,
    PastVisitSerializer,
    SessionSharesMadeSerializer,
    SessionSharingSerializer,
    VisitorsSerializer,
)
from apps.sessions.api.usage import (
    DiskSerializer,
    GrowWorkspaceSerializer,
    IdlenessSerializer,
    SessionUsageSerializer,
    usage_answer,
)
from apps.sessions.capacity import Fleet
from apps.sessions.idle.outlook import outlook_of
from apps.sessions.idle.services import pauses
from apps.sessions.long_poll import waiters
from apps.sessions.models import Session
from apps.sessions.orders import Size, draft_session
from apps.sessions.parking.outlook import parking_of
from apps.sessions.parking.services.requests import park
from apps.sessions.prospects import prospects_of
from apps.sessions.services import access, lifecycle, logs, sharing
from apps.sessions.states import State
from apps.sessions.usage.services.live import feed_of
from apps.sessions.workspaces import overview
from apps.sessions.workspaces.api.files import FileTicketSerializer, ticket_for
from apps.sessions.workspaces.services import growth


class SessionViewSet(NamedViewSet[Session]):
    queryset = Session.objects.for_api()
    serializer_class = serializers.SessionSerializer
    filterset_fields = ["state", "owner", "group", "cluster", "name"]
    naming = names.SESSIONS

    def filter_queryset(self, queryset: Any) -> Any:
        return super().filter_queryset(queryset.listed_for(self.caller))

    @extend_schema(parameters=[serializers.WaitSerializer])
    def retrieve(self, request: Request, *args: Any, **kwargs: Any) -> Response:
        query = serializers.WaitSerializer(data=request.query_params)
        query.is_valid(raise_exception=True)
        if seconds := query.validated_data.get("wait"):
            waiters.wait(self.find(Session.objects.visible_to(self.caller).only("state")), seconds)
        return super().retrieve(request, *args, **kwargs)

    @extend_schema(request=serializers.NewSessionSerializer, responses={201: serializers.SessionSerializer})
    @idempotent
    def create(self, request: Request) -> Response:
        """Start a session, or queue it if it only has to wait."""
        draft = draft_session(self.caller, **self.parse(serializers.NewSessionSerializer))
        return self.show(lifecycle.create(draft), status.HTTP_201_CREATED)

    @extend_schema(request=serializers.OrderSerializer, responses=serializers.QuoteSerializer)
    @action(detail=False, methods=["post"])
    def quote(self, request: Request) -> Response:
        """Say what a session would cost and whether it would start now, without creating it."""
        draft = draft_session(self.caller, **self.parse(serializers.OrderSerializer))
        return Response(serializers.QuoteSerializer(admission.quote(draft)).data)

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    @idempotent
    def pause(self, request: Request, pk: str) -> Response:
        """Stop the bill and free the hardware. Memory is lost; files are kept."""
        return self._ask(lifecycle.pause)

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    @idempotent
    def park(self, request: Request, pk: str) -> Response:
        """Free its cards and stop their bill. Memory is kept, and it stays open."""
        return self._ask(park)

    @extend_schema(responses=ParkingSerializer)
    @action(detail=True)
    def parking(self, request: Request, pk: str) -> Response:
        """Whether it can be parked or, if it is, how soon it can have its cards back."""
        return Response(ParkingSerializer(parking_of(self.get_object())).data)

    @extend_schema(request=serializers.ResumeSerializer)
    @action(detail=True, methods=["post"])
    @idempotent
    def resume(self, request: Request, pk: str) -> Response:
        """Give a parked one its cards back, or start a paused one, at another size if one is given.

        A queued one takes only a size that starts at once.
        """
        session = self.get_object()
        changes = self.parse(serializers.ResumeSerializer, kept_offerings=session.offerings)
        safe_mode = changes.pop("safe_mode")
        size = replace(Size.of(session), **changes) if changes else None
        lifecycle.resume(session, actor=self.caller, size=size, safe_mode=safe_mode)
        return self.show(session)

    @extend_schema(responses=serializers.ProspectsSerializer)
    @action(detail=True)
    def queue(self, request: Request, pk: str) -> Response:
        """Where a queued session stands, and what would start now instead."""
        session = self.get_object()
        if session.state != State.QUEUED:
            raise lifecycle.WrongState(session, "looked up in the queue")
        return Response(serializers.ProspectsSerializer(prospects_of(session, viewer=self.caller)).data)

    @extend_schema(request=serializers.SafeModeSerializer)
    @action(detail=True, methods=["post"])
    @idempotent
    def restart(self, request: Request, pk: str) -> Response:
        """Start afresh on the same cards."""
        session = self.get_object()
        lifecycle.restart(session, actor=self.caller, **self.parse(serializers.SafeModeSerializer))
        return self.show(session)

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    @idempotent
    def terminate(self, request: Request, pk: str) -> Response:
        """End it. Its files are deleted after `purge_due_at`."""
        return self._ask(lifecycle.terminate)

    @extend_schema(request=None)
    @action(detail=True, methods=["post"], naming=names.SESSIONS_TO_RESTORE)
    @idempotent
    def restore(self, request: Request, pk: str) -> Response:
        """Bring a terminated session back as a paused one, until `purge_due_at`."""
        return self._ask(lifecycle.restore)

    @extend_schema(request=serializers.VolumeChoiceSerializer)
    @action(detail=True, methods=["post"])
    @idempotent
    def volumes(self, request: Request, pk: str) -> Response:
        """Replace the volumes of a paused session."""
        session = self.get_object()
        lifecycle.choose_volumes(session, **self.parse(serializers.VolumeChoiceSerializer), actor=self.caller)
        return self.show(session)

    @extend_schema(request=serializers.ConnectSerializer, responses=serializers.LinkSerializer)
    @action(detail=True, methods=["post"])
    def connect(self, request: Request, pk: str) -> Response:
        """Get a secret link that opens it. It works once, within a minute."""
        session, choice = self._get_enterable(), self.parse(serializers.ConnectSerializer)
        link_to: Callable[..., str] = access.connect_to_port if "port" in choice else access.connect
        return Response({"url": link_to(session, self._visitor, **choice)})

    @extend_schema(request=None, responses=serializers.TunnelSerializer)
    @action(detail=True, methods=["post"])
    def ssh(self, request: Request, pk: str) -> Response:
        """Get a tunnel for one SSH connection. `gsharectl` does this as a ProxyCommand."""
        return Response(serializers.TunnelSerializer(access.open_tunnel(self._get_enterable(), self._visitor)).data)

    @extend_schema(request=None, responses=FileTicketSerializer)
    @action(detail=True, methods=["post"])
    def files(self, request: Request, pk: str) -> Response:
        """Get a ticket to the files of your workspace, whether or not it runs."""
        return ticket_for(request, self.get_object())

    @extend_schema(parameters=[AddressQuerySerializer], responses=serializers.LinkSerializer)
    @action(detail=True)
    def address(self, request: Request, pk: str) -> Response:
        """Get its plain address, or a port's. A browser signs in there, and a program sends its API token."""
        session, query = self._get_enterable(), AddressQuerySerializer(data=request.query_params.dict())
        query.is_valid(raise_exception=True)
        return Response({"url": access.address(session, self.caller, **query.validated_data)})

    @extend_schema(request=SessionSharingSerializer, responses=SessionSharesMadeSerializer)
    @action(detail=True, methods=["post"])
    @idempotent
    def share(self, request: Request, pk: str) -> Response:
        """Let members of its group into one port, or into all of it, which gives them your files and variables."""
        shares = sharing.share(self.get_object(), **self.parse(SessionSharingSerializer), actor=self.caller)
        return Response(SessionSharesMadeSerializer({"results": shares}).data)

    @extend_schema(responses=PastVisitSerializer(many=True), filters=False)
    @action(detail=True)
    def visits(self, request: Request, pk: str) -> Response:
        """Each time that someone other than its owner entered."""
        return self.show_page(visitors.history(self.get_object()), PastVisitSerializer)

    @extend_schema(responses=VisitorsSerializer)
    @action(detail=True)
    def visitors(self, request: Request, pk: str) -> Response:
        """Who is in it now, other than its owner."""
        return Response(VisitorsSerializer({"results": visitors.present(self.get_object())}).data)

    @extend_schema(responses=serializers.LogSerializer)
    @action(detail=True)
    def logs(self, request: Request, pk: str) -> Response:
        """The end of what its latest run has logged."""
        return Response({"text": logs.read_log(self.get_object(), actor=self.caller)})

    @extend_schema(responses=serializers.EventSerializer(many=True), filters=False)
    @action(detail=True)
    def timeline(self, request: Request, pk: str) -> Response:
        """Each change of its state, with the reason."""
        return self.show_page(self.get_object().timeline.all(), serializers.EventSerializer)

    @extend_schema(responses=serializers.RunSerializer(many=True), filters=False)
    @action(detail=True)
    def runs(self, request: Request, pk: str) -> Response:
        """Each stint that it has had on hardware."""
        runs = self.get_object().runs.select_related("node", "offering").prefetch_related("devices", "mounts")
        return self.show_page(runs, serializers.RunSerializer)

    @extend_schema(responses=IdlenessSerializer)
    @action(detail=True)
    def idleness(self, request: Request, pk: str) -> Response:
        """The evidence on a running session, and when it would be parked or paused."""
        session = self.get_object()
        if session.state != State.RUNNING:
            raise lifecycle.WrongState(session, "measured")
        return Response(IdlenessSerializer(outlook_of(session)).data)

    @extend_schema(request=None, responses=IdlenessSerializer)
    @action(detail=True, methods=["post"], url_path="keep-running")
    @idempotent
    def keep_running(self, request: Request, pk: str) -> Response:
        """Put off a park or a pause that has been announced."""
        pauses.keep_running(session := self.get_object(), actor=self.caller)
        return Response(IdlenessSerializer(outlook_of(session)).data)

    @extend_schema(responses=SessionUsageSerializer)
    @action(detail=True)
    def usage(self, request: Request, pk: str) -> Response:
        """What it has used over its life. GPU use is in percent of a whole card, and the mean of its cards."""
        return Response(SessionUsageSerializer(usage_answer(self.get_object())).data)

    @extend_schema(responses=LiveUsageSerializer)
    @action(detail=True)
    def live(self, request: Request, pk: str) -> Response:
        """What it has used in each second of the last minute."""
        return Response(LiveUsageSerializer(feed_of(self.get_object(), measure=True)).data)

    @extend_schema(responses=DiskSerializer)
    @action(detail=True)
    def disk(self, request: Request, pk: str) -> Response:
        """How full its workspace and its volumes were when they were last measured."""
        return self._show_disks()

    @extend_schema(request=GrowWorkspaceSerializer, responses={200: DiskSerializer})
    @disk.mapping.post
    @idempotent
    def grow(self, request: Request, pk: str) -> Response:
        """Grow its workspace. If the cluster then refuses, the size goes back and the owner is told."""
        growth.grow(self.get_object(), self.parse(GrowWorkspaceSerializer)["workspace_gib"], actor=self.caller)
        return self._show_disks()

    @property
    def _visitor(self) -> access.Visitor:
        return access.Visitor(self.caller, token=cast(ApiToken, self.request.auth))

    def _get_enterable(self) -> Session:
        self.naming = names.SESSIONS_TO_ENTER
        return self.find(Session.objects.enterable_by(self.caller))

    def _show_disks(self) -> Response:
        session = self.get_object()
        context = {
            "can_grow": growth.obstacle(session) is None,
            "volumes": overview.volumes_of(session, viewer=self.caller),
        }
        return Response(DiskSerializer(overview.workspace_of(session), context=context).data)

    def _ask(self, service: Callable[..., None]) -> Response:
        session = self.get_object()
        service(session, actor=self.caller)
        return self.show(session)


@extend_schema(responses=serializers.CapacitySerializer)
@api_view()
def capacity(request: Request) -> Response:
    """How much of each GPU model, and of the devices that presets ask for, is free where the caller may use it."""
    user, fleet = cast(User, request.user), Fleet.load()
    free = {"results": fleet.availability_for(user), "next": None, "resources": fleet.device_availability_for(user)}
    return Response(serializers.CapacitySerializer(free).data)
