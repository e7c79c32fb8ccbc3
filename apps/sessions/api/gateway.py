"""What gateways call. `workers.gateway.control_plane` is the other end."""

from dataclasses import asdict

from django.conf import settings
from django.urls import reverse
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from apps.core.api.serializers import Strict
from apps.core.ids import ID_LENGTH
from apps.fleet.api.internal import GatewayView
from apps.fleet.services import operators
from apps.runtimes.origins import HIGHEST_PORT
from apps.sessions.services import visits

MAX_SECRET_LENGTH = 200
MAX_AUTHORITY_LENGTH = 300
MAX_TARGET_LENGTH = 8000
MAX_KNOWN_VISITS = 150_000


class SecretSerializer(Strict):
    secret = serializers.CharField(max_length=MAX_SECRET_LENGTH)
    authority = serializers.CharField(max_length=MAX_AUTHORITY_LENGTH)


class ProgramSerializer(SecretSerializer):
    path = serializers.CharField(max_length=MAX_TARGET_LENGTH)


class VisitSerializer(Strict):
    visit_id = serializers.CharField(max_length=ID_LENGTH)


class RunSerializer(Strict):
    run_id = serializers.CharField(max_length=ID_LENGTH)


class PortSerializer(VisitSerializer):
    port = serializers.IntegerField(min_value=1, max_value=HIGHEST_PORT)
    path = serializers.CharField(max_length=MAX_TARGET_LENGTH, allow_blank=True)


class KnownSerializer(Strict):
    # One text and not a list, whose every item would be validated every two seconds.
    known = serializers.CharField(max_length=MAX_KNOWN_VISITS * (ID_LENGTH + 1), allow_blank=True)


class EnterView(GatewayView):
    def post(self, request: Request, cluster_id: str) -> Response:
        fields = self.parse(SecretSerializer)
        admission, cookie = visits.enter(self.gateway, fields["secret"], fields["authority"])
        return Response({"admission": asdict(admission), "cookie": cookie})


class SshView(GatewayView):
    def post(self, request: Request, cluster_id: str) -> Response:
        fields = self.parse(SecretSerializer)
        admission, keys = visits.enter_by_ssh(self.gateway, fields["secret"], fields["authority"])
        return Response({"admission": asdict(admission), "keys": keys})


class SshEndedView(GatewayView):
    def post(self, request: Request, cluster_id: str) -> Response:
        visits.end_ssh(self.gateway, **self.parse(VisitSerializer))
        return Response({})


class WishView(GatewayView):
    def post(self, request: Request, cluster_id: str) -> Response:
        visits.hint_at_wish(self.gateway, **self.parse(RunSerializer))
        return Response({})


class ProgramView(GatewayView):
    def post(self, request: Request, cluster_id: str) -> Response:
        return Response({"admission": asdict(visits.admit_program(self.gateway, **self.parse(ProgramSerializer)))})


class PortView(GatewayView):
    def post(self, request: Request, cluster_id: str) -> Response:
        return Response({"url": visits.link_to_port(self.gateway, **self.parse(PortSerializer))})


class ChangesView(GatewayView):
    def post(self, request: Request, cluster_id: str) -> Response:
        ended, new = visits.changes(self.gateway, set(self.parse(KnownSerializer)["known"].split()))
        if self.gateway:
            operators.note_gateway_seen(self.gateway)
        console = {"console_url": settings.PUBLIC_URL, "open_path": reverse("open_address")}
        return Response({"ended": ended, "new": [asdict(each) for each in new], **console})
