"""Tickets to files, and what gateways ask about them. `workers.gateway.control_plane` is the other end."""

from dataclasses import asdict
from typing import cast

from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from apps.accounts.models import ApiToken, User
from apps.core.api.serializers import Strict
from apps.fleet.api.internal import GatewayView
from apps.sessions.models import Session
from apps.sessions.services.access import Visitor
from apps.sessions.workspaces.services import file_servers, file_tickets
from apps.storage.models import Volume

MAX_TICKET_LENGTH = 2000


class FileTicketSerializer(serializers.Serializer[file_tickets.Ticket]):
    url = serializers.URLField(help_text="Of the folder's top. Add a path to it.")
    ticket = serializers.CharField(help_text="Send it there as a bearer token.")
    writable = serializers.BooleanField()
    expires_at = serializers.DateTimeField(help_text="A request that is under way by then goes on.")


class ShownTicketSerializer(Strict):
    ticket = serializers.CharField(max_length=MAX_TICKET_LENGTH)


class TicketCheckSerializer(ShownTicketSerializer):
    is_under_way = serializers.BooleanField()


class OpeningSerializer(ShownTicketSerializer):
    adds = serializers.BooleanField()


def ticket_for(request: Request, row: Session | Volume) -> Response:
    visitor = Visitor(cast(User, request.user), token=cast(ApiToken, request.auth))
    return Response(FileTicketSerializer(file_tickets.issue(row, visitor)).data)


class CheckView(GatewayView):
    def post(self, request: Request, cluster_id: str) -> Response:
        return Response(asdict(file_tickets.check(self.gateway, **self.parse(TicketCheckSerializer))))


class OpenView(GatewayView):
    def post(self, request: Request, cluster_id: str) -> Response:
        try:
            return Response({"route": asdict(file_tickets.open_for(self.gateway, **self.parse(OpeningSerializer)))})
        except (file_servers.NotYet, file_servers.NoFilesYet) as news:  # Their statuses would pass for a proxy's.
            return Response({"refusal": {"message": news.message, "status": news.status, "code": news.code}})
