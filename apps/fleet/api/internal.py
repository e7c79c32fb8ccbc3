"""The base of the views that a cluster's own programs call. `workers.common.control_plane` is the other end."""

import io
from datetime import datetime
from typing import Any, ClassVar, cast

from django.contrib.auth.models import AnonymousUser
from django.utils import timezone
from rest_framework import exceptions, serializers
from rest_framework.authentication import BaseAuthentication
from rest_framework.request import Request
from rest_framework.views import APIView

from apps.core.api.parsing import JSONParser
from apps.core.api.serializers import Strict
from apps.fleet.models import Cluster
from apps.fleet.services import operators
from apps.fleet.services.operators import Program
from apps.runtimes.admissions import SITE

# A route begins with this. It is wider than an id, so that a mistyped one is refused like any other wrong one.
CLUSTER_PATTERN = r"(?P<cluster_id>[\w-]{1,64})"


class Moment(serializers.DateTimeField):
    def enforce_timezone(self, value: datetime) -> datetime:
        if timezone.is_naive(value):
            raise serializers.ValidationError("Give the time's offset from UTC.")
        return super().enforce_timezone(value)


class ProgramAuthentication(BaseAuthentication):
    """A program is nobody's account, so `request.auth` is its cluster and `request.user` stays anonymous."""

    def __init__(self, program: Program) -> None:
        self._program = program

    def authenticate(self, request: Request) -> tuple[AnonymousUser, Cluster | None]:
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        cluster_id = (request.parser_context or {})["kwargs"]["cluster_id"]
        if self._program is Program.GATEWAY and cluster_id == SITE and operators.is_site_gateway(token):
            return AnonymousUser(), None
        if cluster := operators.authenticate(cluster_id, token if scheme.lower() == "bearer" else "", self._program):
            return AnonymousUser(), cluster
        raise exceptions.AuthenticationFailed(
            f"The cluster id or the {self._program}'s token is wrong, or the cluster has been deregistered. "
            f"`gshare cluster {self._program}-token NAME` issues a new token."
        )

    def authenticate_header(self, request: Request) -> str:
        return "Bearer"


class ProgramView(APIView):
    program: ClassVar[Program]
    permission_classes = []
    schema = None

    def get_authenticators(self) -> list[BaseAuthentication]:
        return [ProgramAuthentication(self.program)]

    @property
    def cluster(self) -> Cluster:
        return cast(Cluster, self.request.auth)

    def parse(self, serializer_class: type[Strict]) -> dict[str, Any]:
        # Not `request.data`, which stops at Django's one limit for all paths. `gshare_site.body_limit` sets ours.
        serializer = serializer_class(data=JSONParser().parse(self.request.stream or io.BytesIO()))
        serializer.is_valid(raise_exception=True)
        return dict(serializer.validated_data)


class OperatorView(ProgramView):
    program = Program.OPERATOR


class GatewayView(ProgramView):
    program = Program.GATEWAY

    @property
    def gateway(self) -> Cluster | None:
        """None is the control plane's own."""
        return cast(Cluster | None, self.request.auth)


class AgentView(ProgramView):
    """For the node agent and the device plugin, which hold the same token."""

    program = Program.AGENT
